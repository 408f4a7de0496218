#ifndef KVFERRY_CLI_PLAN_PLAN_H_
#define KVFERRY_CLI_PLAN_PLAN_H_

#include <cstdint>
#include <optional>

#include "cli/plan/forecast.h"
#include "cli/plan/network.h"
#include "cli/replay/replay.h"
#include "cli/support/report.h"

namespace kvf::cli {

struct PlanFlags {
  // The model, the shapes and the requests, as for a replay. With no trace,
  // every request has `tokens`.
  ReplayFlags load;
  std::optional<uint32_t> concurrency;
  std::optional<double> compression_ratio;
  Network network;
  RankSettings ranks;
};

Report Plan(const PlanFlags& flags);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_PLAN_H_
