#include "abi/node.h"

#include <utility>

#include "abi/boundary.h"
#include "transfer/plan/limits.h"

namespace kvf {

// Lets the node look at its service's drain at each turn of the loop.
class Node::WatchedService final : public LoopService {
 public:
  WatchedService(Node& node, std::unique_ptr<NodeService> service)
      : node_(node), service_(std::move(service)) {}

  bool Poll() override {
    const bool moved = service_->Poll();
    node_.WatchDrain();
    return moved;
  }
  int wait_fd() const override { return service_->wait_fd(); }
  bool needs_poll() const override { return service_->needs_poll(); }
  void Shutdown(const absl::Status& cause) override {
    node_.closing_ = true;
    service_->Shutdown(cause);
  }
  bool flushed() override { return service_->flushed(); }

 private:
  Node& node_;
  std::unique_ptr<NodeService> service_;
};

absl::StatusOr<std::shared_ptr<Node>> Node::Open(const Options& options,
                                                 const OwnAddresses& addresses,
                                                 std::string name,
                                                 std::unique_ptr<Port> port) {
  auto node = std::make_shared<Node>();
  if (!options.metrics_listen.empty()) {
    KVF_ASSIGN_OR_RETURN(node->server_,
                         MetricsServer::Open(options.metrics_listen));
  }
  KVF_ASSIGN_OR_RETURN(
      node->agent_,
      Agent::Open(options, addresses, std::move(name), std::move(port)));
  return node;
}

absl::Status Node::Start(std::unique_ptr<NodeService> service) {
  service_ = service.get();
  KVF_RETURN_IF_ERROR(
      agent_->Start(std::make_unique<WatchedService>(*this, std::move(service)),
                    [this](const absl::Status& cause) { OnFailure(cause); }));
  if (server_) server_->Start(*this);
  return absl::OkStatus();
}

absl::Status Node::Drain(double wait, int32_t* drained) {
  KVF_RETURN_IF_ERROR(NotNull(drained, "drained"));
  KVF_ASSIGN_OR_RETURN(const Time limit, WaitLimit(wait));
  std::unique_lock lock(mutex_);
  draining_ = true;  // Readiness need not wait for the loop.
  lock.unlock();
  KVF_RETURN_IF_ERROR(agent_->Call([this] {
    service_->BeginDrain();
    watches_drain_ = true;
    WatchDrain();
    return absl::OkStatus();
  }));
  lock.lock();
  const auto over = [this] { return drained_ || closed_ || !failure_.ok(); };
  if (limit == kNever) {
    drain_changed_.wait(lock, over);
  } else {
    drain_changed_.wait_until(lock, limit, over);
  }
  KVF_RETURN_IF_ERROR(failure_);
  *drained = drained_ ? 1 : 0;
  return absl::OkStatus();
}

void Node::Close() {
  server_ = nullptr;
  agent_->Close();
  const std::lock_guard lock(mutex_);
  closed_ = true;
  drain_changed_.notify_all();
}

absl::Status Node::ReadStats(kvf_stats* out) const {
  KVF_RETURN_IF_ERROR(CheckOutput(out, "stats"));
  return agent_->Call([&] {
    WriteStruct(Stats(), out);
    return absl::OkStatus();
  });
}

absl::Status Node::ReadMetrics(char** out) const {
  KVF_RETURN_IF_ERROR(NotNull(out, "text"));
  MetricsServer::Snapshot snapshot;
  KVF_RETURN_IF_ERROR(agent_->Call([&] {
    snapshot = TakeSnapshot();
    return absl::OkStatus();
  }));
  *out = CopyText(snapshot());
  return absl::OkStatus();
}

absl::Status Node::AddWork(std::shared_ptr<Work> work) {
  const std::lock_guard lock(mutex_);
  if (work_.size() >= kMaxLiveOps) {
    return Error(KVF_RESOURCE_EXHAUSTED, work_.size(),
                 " ops are live here, and the fixed limit is ", kMaxLiveOps,
                 "; wait for some to end");
  }
  const Work* key = work.get();
  work_.emplace(key, std::move(work));
  return absl::OkStatus();
}

void Node::RemoveWork(const Work& work) noexcept {
  const std::lock_guard lock(mutex_);
  work_.erase(&work);
}

absl::Status Node::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

bool Node::draining() const {
  const std::lock_guard lock(mutex_);
  return draining_;
}

absl::Status Node::AskLoop(std::function<void(MetricsServer::Snapshot)> then) {
  return agent_->Post([this, then = std::move(then)] { then(TakeSnapshot()); });
}

kvf_stats Node::Stats() const {
  kvf_stats stats = service_->Stats();
  if (const Port* port = agent_->port()) {
    stats.strangers = port->strangers().size();
    stats.strangers_dropped = port->strangers().dropped();
  }
  return stats;
}

MetricsServer::Snapshot Node::TakeSnapshot() const {
  return [metrics = metrics_, stats = Stats(),
          peers = agent_->engine().peers().CountByTransport()] {
    return metrics.Text(stats, peers);
  };
}

// Work that a close has cancelled does not count as drained.
void Node::WatchDrain() {
  if (!watches_drain_ || closing_) return;
  const bool drained = service_->SettleDrain();
  if (drained == drained_) return;
  const std::lock_guard lock(mutex_);
  drained_ = drained;
  drain_changed_.notify_all();
}

void Node::OnFailure(const absl::Status& cause) noexcept {
  std::unique_lock lock(mutex_);
  failure_ = cause;
  drain_changed_.notify_all();
  const auto abandoned = std::exchange(work_, {});
  lock.unlock();
  for (const auto& [key, work] : abandoned) work->Abandon(cause);
}

}  // namespace kvf
