#ifndef KVFERRY_ABI_NODE_H_
#define KVFERRY_ABI_NODE_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "transfer/agent/agent.h"
#include "transfer/agent/telemetry/metrics.h"
#include "transfer/agent/telemetry/metrics_server.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// What an agent or a transceiver keeps on its loop. Loop thread only.
class NodeService : public LoopService {
 public:
  virtual kvf_stats Stats() const = 0;
  // Refuses new work from now on.
  virtual void BeginDrain() = 0;
  // As Drain::Settle: whether a close would now lose nothing.
  virtual bool SettleDrain() = 0;
};

// What agents and transceivers have in common behind their handles. Their ops
// share it, and may outlive the close. Thread-safe, except where said.
class Node final : public MetricsServer::Source {
 public:
  // Work that a caller awaits the outcome of.
  class Work {
   public:
    virtual ~Work() = default;
    // The agent has failed and let go of all memory, so no outcome will come.
    virtual void Abandon(const absl::Status& cause) noexcept = 0;
  };

  // As Agent::Open.
  static absl::StatusOr<std::shared_ptr<Node>> Open(
      const Options& options, const OwnAddresses& addresses, std::string name,
      std::unique_ptr<Port> port = nullptr);

  // Before the start.
  void set_position(RankPosition position) { metrics_.set_position(position); }
  absl::Status Start(std::unique_ptr<NodeService> service);
  // See kvf_transceiver_drain. A close ends the wait.
  absl::Status Drain(double wait, int32_t* drained);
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
  class WatchedService;

  absl::Status failure() const override;
  bool draining() const override;
  absl::Status AskLoop(
      std::function<void(MetricsServer::Snapshot)> then) override;

  // These three are for the loop.
  kvf_stats Stats() const;
  MetricsServer::Snapshot TakeSnapshot() const;
  void WatchDrain();
  void OnFailure(const absl::Status& cause) noexcept;

  mutable std::mutex mutex_;  // It guards the next six.
  HashMap<const Work*, std::shared_ptr<Work>> work_;
  std::condition_variable drain_changed_;
  bool draining_ = false;
  bool drained_ = false;  // Only the loop writes it.
  bool closed_ = false;
  absl::Status failure_;

  // These four are for the loop.
  Metrics metrics_;
  NodeService* service_ = nullptr;
  bool watches_drain_ = false;
  bool closing_ = false;

  std::unique_ptr<Agent> agent_;
  std::unique_ptr<MetricsServer> server_;  // Optional.
};

}  // namespace kvf

#endif  // KVFERRY_ABI_NODE_H_
