#ifndef KVFERRY_ABI_OP_H_
#define KVFERRY_ABI_OP_H_

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "abi/handles.h"
#include "abi/node.h"
#include "orchestration/session/session.h"
#include "transfer/base/unique_fd.h"

namespace kvf {

// Finished ops, waiting to be polled. Thread-safe.
class Queue {
 public:
  static constexpr HandleKind kKind = HandleKind::kQueue;

  explicit Queue(UniqueFd eventfd)
      : eventfd_(std::move(eventfd)), fd_(eventfd_.get()) {}

  int fd() const { return fd_; }
  // The entry is made in advance, so that an outcome needs no heap to be told.
  void Push(std::list<uint64_t> entry) noexcept;
  size_t Poll(Time limit, std::span<kvf_op> ops);
  void Close();

 private:
  UniqueFd eventfd_;
  const int fd_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<uint64_t> ops_;
  bool closed_ = false;
};

inline bool Receives(OpKind kind) {
  return kind == OpKind::kReceive || kind == OpKind::kPull;
}

// The meeting place of a caller's threads and the work on the loop.
class Op final : public Node::Work {
 public:
  static constexpr HandleKind kKind = HandleKind::kOp;

  // How the loop reaches the work. They are dropped with the outcome.
  struct Controls {
    std::function<void(const absl::Status&)> cancel;
    std::function<void(Time)> extend;
    std::function<void(Slice)> add_slice;
  };

  // What only sessions have. Constant, but for the flag.
  struct SessionFacts {
    std::shared_ptr<const Cache> cache;
    uint64_t tokens = 0;
    size_t receivers = 0;
    bool has_blocks = true;  // If not, its slices bring them.

    std::atomic<bool> takes_slices = false;
  };

  Op(std::shared_ptr<Node> node, OpKind kind)
      : node_(std::move(node)), kind_(kind) {}

  // Runs `start` on the loop, and publishes the op. `start` gets the callback
  // for the outcome, and returns the controls. It fails if the agent has too
  // many ops already. A `brief` start may run on this thread.
  static absl::Status Launch(
      const std::shared_ptr<Op>& op,
      absl::AnyInvocable<Controls(OutcomeCallback)> start, kvf_op* handle,
      bool brief = false);
  // Runs `action` on the loop, unless the op is done by then.
  static void Control(const std::shared_ptr<Op>& op,
                      absl::AnyInvocable<void(Controls&)> action);

  // The op keeps the slice until the loop takes it, so that its event is let go
  // with the outcome even if the loop never does.
  static void AddSlice(const std::shared_ptr<Op>& op, Slice slice);

  Agent& agent() const { return node_->agent(); }
  OpKind kind() const { return kind_; }
  SessionFacts& session() { return session_; }
  bool done() const { return done_; }

  // Null if it is not done by `limit`. The outcome never changes.
  const Outcome* Wait(Time limit);
  bool WaitLayer(uint32_t layer, Time limit);
  void Watch(uint64_t handle, std::shared_ptr<Queue> queue);
  // For a receive that holds the layer.
  absl::Status CheckLayer(uint32_t layer) const;
  void WatchLayer(uint64_t handle, std::shared_ptr<Queue> queue,
                  uint32_t layer);
  void NoteLayers(std::span<const uint32_t> layers);
  // Once it is done.
  const char* message() const;

 private:
  struct Watcher {
    uint64_t handle;
    std::shared_ptr<Queue> queue;
    std::list<uint64_t> entry;
    std::optional<uint32_t> layer;  // Such a one goes once it has been told.
  };

  void Abandon(const absl::Status& cause) noexcept override {
    Show({.status = cause}, {});
  }
  bool HasLanded(uint32_t layer) const {
    return layer < landed_.size() && landed_[layer];
  }
  void Finish(Outcome outcome);
  void Show(Outcome outcome, std::string message) noexcept;

  std::shared_ptr<Node> node_;
  OpKind kind_;
  const Time began_ = Clock::now();
  SessionFacts session_;
  Controls controls_;  // Loop thread only.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> done_ = false;
  Outcome outcome_;
  std::string message_;
  std::vector<bool> landed_;
  int layer_waiters_ = 0;
  std::vector<Slice> slices_;
  std::vector<Watcher> watchers_;
};

}  // namespace kvf

#endif  // KVFERRY_ABI_OP_H_
