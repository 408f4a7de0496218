#ifndef KVFERRY_ABI_NODE_H_
#define KVFERRY_ABI_NODE_H_

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "transfer/agent/agent.h"
#include "transfer/agent/telemetry/metrics.h"
#include "transfer/agent/telemetry/metrics_server.h"

namespace kvf {

// What agents and transceivers have in common behind their handles. Their ops
// share it, and may outlive the close. Thread-safe, except where said.
class Node {
 public:
  // As Agent::Open.
  static absl::StatusOr<std::shared_ptr<Node>> Open(const Options& options,
                                                    const std::string& host,
                                                    std::string name);

  // Before the start.
  void set_position(RankPosition position) { metrics_.set_position(position); }
  // `stats` is called on the loop.
  void Start(std::unique_ptr<LoopService> service,
             std::function<kvf_stats()> stats);
  void Close();

  Agent& agent() const { return *agent_; }
  absl::Status ReadStats(kvf_stats* out) const;
  absl::Status ReadMetrics(char** out) const;

  size_t live_ops() const { return live_ops_; }
  void CountStart() { ++live_ops_; }
  // Loop thread only.
  void CountOutcome(OpKind kind, const Outcome& outcome) {
    --live_ops_;
    metrics_.Count(kind, outcome);
  }

 private:
  absl::StatusOr<std::string> MetricsText() const;

  std::atomic<size_t> live_ops_ = 0;
  Metrics metrics_;
  std::function<kvf_stats()> stats_;
  std::unique_ptr<Agent> agent_;
  std::unique_ptr<MetricsServer> server_;  // Optional.
};

}  // namespace kvf

#endif  // KVFERRY_ABI_NODE_H_
