#ifndef KVFERRY_CLI_PLAN_FORECAST_H_
#define KVFERRY_CLI_PLAN_FORECAST_H_

#include <cstdint>
#include <optional>

#include "cli/plan/network.h"
#include "cli/plan/staging.h"
#include "cli/plan/traffic.h"

namespace kvf::cli {

// The settings of a deployment that matter to its staging.
struct RankSettings {
  bool gpu = false;
  uint64_t chunk_size = 0;  // 0 means the library's default.
  uint32_t rdma_ports = 1;
  // How many groups of the other side a rank works with at once.
  uint32_t peer_groups = 1;
};

struct TransferTimes {
  double p50 = 0;
  double p99 = 0;
  double longest = 0;
};

// What to expect, either with compression or without.
struct Outlook {
  double mean_wire_bytes = 0;
  double requests_per_second = 0;
  // The rate at which the busiest link or rank would never be idle.
  double most_requests_per_second = 0;
  // The speed at which the busiest link would never be idle.
  double link_speed_needed = 0;
  double rank_speed_needed = 0;
  bool ranks_are_the_limit = false;
  // Empty if the load cannot be carried, since the queue then has no bound.
  std::optional<TransferTimes> times;
};

struct Forecast {
  // Of a request, summed over the decode ranks.
  double mean_bytes = 0;
  uint64_t largest_bytes = 0;
  // Whether requests keep arriving, however many are waiting.
  bool sustained = false;
  Staging prefill;
  Staging decode;
  Outlook plain;
  Outlook compressed;
};

// Throws UsageError if there is nothing to move, or too much to simulate.
Forecast MakeForecast(const Traffic& traffic, const Network& network,
                      const RankSettings& settings);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_FORECAST_H_
