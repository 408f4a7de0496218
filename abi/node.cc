#include "abi/node.h"

#include <utility>

#include "abi/boundary.h"
#include "transfer/plan/limits.h"

namespace kvf {

absl::StatusOr<std::shared_ptr<Node>> Node::Open(const Options& options,
                                                 const std::string& host,
                                                 std::string name) {
  auto node = std::make_shared<Node>();
  if (!options.metrics_listen.empty()) {
    KVF_ASSIGN_OR_RETURN(node->server_,
                         MetricsServer::Open(options.metrics_listen));
  }
  KVF_ASSIGN_OR_RETURN(node->agent_,
                       Agent::Open(options, host, std::move(name)));
  return node;
}

void Node::Start(std::unique_ptr<LoopService> service,
                 std::function<kvf_stats()> stats) {
  stats_ = std::move(stats);
  agent_->Start(std::move(service),
                [this](const absl::Status& cause) { AbandonAllWork(cause); });
  if (server_) server_->Start([this] { return MetricsText(); });
}

void Node::Close() {
  server_ = nullptr;
  agent_->Close();
}

absl::Status Node::ReadStats(kvf_stats* out) const {
  KVF_RETURN_IF_ERROR(CheckOutput(out, "stats"));
  return agent_->Call([&] {
    WriteStruct(stats_(), out);
    return absl::OkStatus();
  });
}

absl::Status Node::ReadMetrics(char** out) const {
  KVF_RETURN_IF_ERROR(NotNull(out, "text"));
  KVF_ASSIGN_OR_RETURN(const std::string text, MetricsText());
  *out = CopyText(text);
  return absl::OkStatus();
}

absl::Status Node::AddWork(std::shared_ptr<Work> work) {
  const std::lock_guard lock(mutex_);
  if (work_.size() >= kMaxLiveOps) {
    return Error(KVF_RESOURCE_EXHAUSTED, "the limit of ", kMaxLiveOps,
                 " live sessions and writes is reached");
  }
  const Work* key = work.get();
  work_.emplace(key, std::move(work));
  return absl::OkStatus();
}

void Node::RemoveWork(const Work& work) noexcept {
  const std::lock_guard lock(mutex_);
  work_.erase(&work);
}

void Node::AbandonAllWork(const absl::Status& cause) noexcept {
  std::unique_lock lock(mutex_);
  const auto abandoned = std::exchange(work_, {});
  lock.unlock();
  for (const auto& [key, work] : abandoned) work->Abandon(cause);
}

absl::StatusOr<std::string> Node::MetricsText() const {
  Metrics metrics;
  kvf_stats stats{};
  std::map<std::string, uint64_t> peers;
  KVF_RETURN_IF_ERROR(agent_->Call([&] {
    metrics = metrics_;
    stats = stats_();
    peers = agent_->engine().peers().CountByTransport();
    return absl::OkStatus();
  }));
  return metrics.Text(stats, peers);
}

}  // namespace kvf
