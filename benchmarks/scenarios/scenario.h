#ifndef KVFERRY_BENCHMARKS_SCENARIOS_SCENARIO_H_
#define KVFERRY_BENCHMARKS_SCENARIOS_SCENARIO_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/process/team.h"
#include "cli/workload/allocator.h"
#include "cli/workload/paged_cache.h"
#include "kvferry.hpp"

// Measurements of sessions between two processes: rank 0 sends, and rank 1
// receives. They check each outcome and byte count; `kvferry replay` and
// `kvferry bench` are what check the bytes.
namespace kvf::cli {

struct Scenario {
  std::string name;
  kvferry::Options options;
  uint64_t sessions = 1000;
  uint64_t live = 1;
  uint64_t tokens = 0;
  uint64_t peers = 1;
};

using Figures = std::vector<std::pair<std::string, double>>;

// `sessions` of `tokens` each, `live` at a time, to `peers` receivers in turn.
Figures MeasureSessions(Team& team, const Scenario& scenario);
// Memory and descriptors part of the way through such a run, and at its end.
Figures MeasureFootprint(Team& team, const Scenario& scenario);
Figures MeasureIdle(Team& team, const Scenario& scenario);
// Small sessions alone, and beside one of 1 GiB.
Figures MeasureFairness(Team& team, const Scenario& scenario);
// A send sliced by layer, from a prefill that is slower than the wire.
Figures MeasureStreaming(Team& team, const Scenario& scenario);

// The goodput between one rank and half of its `peers`: alone, and then from
// the moment that the other half freezes. It starts its own processes.
Figures MeasureFrozenPeers(const Scenario& scenario, bool sends);
inline constexpr std::string_view kHalfOfFleet = "half-of-fleet";
int ServeHalfOfFleet();

// One process's end of a scenario. All receivers share one process and cache.
class Endpoint {
 public:
  Endpoint(Team& team, const Scenario& scenario, const Model& model,
           uint64_t cache_tokens);

  bool sends() const { return sends_; }
  std::vector<int64_t> Allocate(uint64_t tokens);

  // Both ends must start their sessions in the same order. `args` is for a
  // send, and is completed here.
  kvferry::Op Start(const std::vector<int64_t>& blocks, uint64_t tokens,
                    kvf_send_args args = KVF_INIT(kvf_send_args));
  // Throws unless all of the session moved.
  kvferry::Result Finish(const kvferry::Op& op, uint64_t tokens) const;

 private:
  bool sends_;
  uint64_t bytes_per_token_;
  PagedCache cache_;
  BlockAllocator allocator_;
  std::vector<kvferry::Transceiver> nodes_;
  std::vector<std::string> sender_;
  uint64_t started_ = 0;
};

// 4 KiB a token.
inline Model SmallModel() { return Model::Dense("small", 4, 2, 128); }

}  // namespace kvf::cli

#endif  // KVFERRY_BENCHMARKS_SCENARIOS_SCENARIO_H_
