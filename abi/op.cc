#include "abi/op.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

#include "transfer/agent/loop/spinner.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"

namespace kvf {
namespace {

// A small write is over sooner than a thread can sleep and wake.
constexpr Duration kSpin = std::chrono::microseconds(250);

template <typename Condition>
bool WaitUntil(std::condition_variable& changed,
               std::unique_lock<std::mutex>& lock, Time limit, Condition met) {
  if (limit != kNever)
    return met() ||
           (limit > Clock::now() && changed.wait_until(lock, limit, met));
  changed.wait(lock, met);
  return true;
}

}  // namespace

void Queue::Push(uint64_t op) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  ops_.push_back(op);
  if (ops_.size() > 1) return;
  eventfd_write(eventfd_.get(), 1);
  changed_.notify_all();
}

size_t Queue::Poll(Time limit, std::span<kvf_op> ops) {
  std::unique_lock lock(mutex_);
  WaitUntil(changed_, lock, limit, [this] { return closed_ || !ops_.empty(); });
  size_t count = 0;
  for (; count < ops.size() && !ops_.empty(); ops_.pop_front())
    ops[count++] = {ops_.front()};
  eventfd_t ignored = 0;
  if (count > 0 && ops_.empty()) eventfd_read(eventfd_.get(), &ignored);
  return count;
}

void Queue::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  ops_.clear();
  // Ops that were watched may keep the queue itself for long.
  eventfd_.Reset();
  changed_.notify_all();
}

absl::StatusOr<std::shared_ptr<Op>> Op::Create(std::shared_ptr<Node> node,
                                               OpKind kind) {
  if (node->live_ops() >= kMaxLiveOps)
    return Error(KVF_RESOURCE_EXHAUSTED, "the limit of ", kMaxLiveOps,
                 " live sessions and writes is reached");
  auto op = std::make_shared<Op>();
  op->node_ = std::move(node);
  op->kind_ = kind;
  return op;
}

absl::Status Op::Launch(const std::shared_ptr<Op>& op,
                        absl::AnyInvocable<Controls(OutcomeCallback)> start,
                        kvf_op* handle) {
  const uint64_t id = Publish(op);
  op->node_->CountStart();
  const bool posted =
      op->agent().Post([op, start = std::move(start)]() mutable {
        Controls controls =
            start([op](Outcome outcome) { op->Finish(std::move(outcome)); });
        if (!op->done_) op->controls_ = std::move(controls);
      });
  if (!posted) {
    Withdraw<Op>(id).IgnoreError();
    return Agent::Closed();
  }
  handle->id = id;
  return absl::OkStatus();
}

void Op::Control(const std::shared_ptr<Op>& op,
                 absl::AnyInvocable<void(Controls&)> action) {
  if (op->done_) return;
  op->agent().Post([op, action = std::move(action)]() mutable {
    Controls controls = op->controls_;  // The action may finish the op.
    if (!op->done_) action(controls);
  });
}

void Op::AddSlice(const std::shared_ptr<Op>& op, Slice slice) {
  {
    const std::lock_guard lock(op->mutex_);
    if (op->done_) return;
    op->slices_.push_back(std::move(slice));
  }
  Control(op, [op](Controls& controls) {
    std::unique_lock lock(op->mutex_);
    std::deque<Slice> slices = std::exchange(op->slices_, {});
    lock.unlock();
    for (Slice& next : slices) controls.add_slice(std::move(next));
  });
}

const Outcome* Op::Wait(Time limit) {
  Time now = Clock::now();
  for (const Time until = std::min(limit, now + kSpin);
       !done_ && now < until && SpinOnce(now);)
    now = Clock::now();
  if (done_) return &outcome_;
  std::unique_lock lock(mutex_);
  return WaitUntil(changed_, lock, limit, [this] { return done_.load(); })
             ? &outcome_
             : nullptr;
}

bool Op::WaitLayer(uint32_t layer, Time limit) {
  std::unique_lock lock(mutex_);
  const auto landed = [&] {
    return (layer < landed_.size() && landed_[layer]) ||
           (done_ && outcome_.status.ok());
  };
  ++layer_waiters_;
  WaitUntil(changed_, lock, limit, [&] { return done_ || landed(); });
  --layer_waiters_;
  return landed();
}

void Op::Watch(uint64_t handle, std::shared_ptr<Queue> queue) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(watchers_, std::pair(handle, queue)) > 0) return;
  if (done_) queue->Push(handle);
  watchers_.emplace_back(handle, std::move(queue));
}

void Op::NoteLayers(std::span<const uint32_t> layers) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t layer : layers) {
    if (layer >= landed_.size()) landed_.resize(layer + 1);
    landed_[layer] = true;
  }
  if (layer_waiters_ > 0) changed_.notify_all();
}

void Op::Finish(Outcome outcome) {
  controls_ = {};
  node_->CountOutcome(kind_, outcome);
  const std::lock_guard lock(mutex_);
  message_ = Printable(outcome.status.message(), 4096);
  slices_.clear();
  outcome_ = std::move(outcome);
  done_ = true;
  changed_.notify_all();
  for (const auto& [handle, queue] : watchers_) queue->Push(handle);
}

}  // namespace kvf
