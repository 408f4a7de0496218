#ifndef KVFERRY_ABI_NODE_H_
#define KVFERRY_ABI_NODE_H_

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "transfer/agent/agent.h"
#include "transfer/agent/telemetry/metrics.h"
#include "transfer/agent/telemetry/metrics_server.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// What agents and transceivers have in common behind their handles. Their ops
// share it, and may outlive the close. Thread-safe, except where said.
class Node {
 public:
  // Work that a caller awaits the outcome of.
  class Work {
   public:
    virtual ~Work() = default;
    // The agent has failed and let go of all memory, so no outcome will come.
    virtual void Abandon(const absl::Status& cause) noexcept = 0;
  };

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

  // Keeps the work until it is removed. Fails if there is too much already.
  absl::Status AddWork(std::shared_ptr<Work> work);
  void RemoveWork(const Work& work) noexcept;
  // Loop thread only.
  void CountOutcome(OpKind kind, const Outcome& outcome) {
    metrics_.Count(kind, outcome);
  }

 private:
  absl::StatusOr<std::string> MetricsText() const;
  void AbandonAllWork(const absl::Status& cause) noexcept;

  std::mutex mutex_;
  HashMap<const Work*, std::shared_ptr<Work>> work_;
  Metrics metrics_;
  std::function<kvf_stats()> stats_;
  std::unique_ptr<Agent> agent_;
  std::unique_ptr<MetricsServer> server_;  // Optional.
};

}  // namespace kvf

#endif  // KVFERRY_ABI_NODE_H_
