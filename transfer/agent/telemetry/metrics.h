#ifndef KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_H_
#define KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "transfer/agent/telemetry/outcome.h"

namespace kvf {

enum class OpKind : uint8_t {
  kSend,
  kReceive,
  kOffer,
  kPull,
  kWrite,
  kRead,
  kArrival,
  kProbe
};

struct RankPosition {
  uint32_t tp_rank = 0;
  uint32_t pp_rank = 0;
  std::optional<uint32_t> cp_rank;  // Only under context parallelism.
};

// What an agent's finished ops add up to. A plain value, so that the loop pays
// little to count, and a scrape formats a copy on another thread.
class Metrics {
 public:
  // Tells the ranks of one host apart. An agent has none.
  void set_position(RankPosition position) { position_ = position; }
  void Count(OpKind kind, const Outcome& outcome);
  // In Prometheus's text format; docs/operating.md lists them.
  std::string Text(
      const kvf_stats& stats,
      const std::map<std::string, uint64_t>& peers_by_transport) const;

 private:
  static constexpr size_t kStages = 7;
  // Doubling from 1/16,384 s to 64 s, and then the rest.
  static constexpr size_t kBuckets = 22;

  struct Histogram {
    std::array<uint64_t, kBuckets> counts{};
    Duration sum{};
  };

  struct Tally {
    std::map<kvf_code, uint64_t> outcomes;
    std::map<std::string, uint64_t> bytes_by_transport;
    std::array<Histogram, kStages> stages;  // Of successes.
  };

  std::array<Tally, 8> tallies_;  // By kind.
  std::optional<RankPosition> position_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_H_
