#include "abi/op.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"

namespace kvf {
namespace {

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

void Queue::Push(std::list<uint64_t> entry) noexcept {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  ops_.splice(ops_.end(), entry);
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

absl::Status Op::Launch(const std::shared_ptr<Op>& op,
                        absl::AnyInvocable<Controls(OutcomeCallback)> start,
                        kvf_op* handle, bool brief) {
  KVF_RETURN_IF_ERROR(op->node_->AddWork(op));
  uint64_t id = 0;
  absl::Cleanup undo = [&] {
    op->node_->RemoveWork(*op);
    if (id != 0) Withdraw<Op>(id).IgnoreError();
  };
  id = Publish(op);
  Task task = [op, start = std::move(start)]() mutable {
    Controls controls =
        start([op](Outcome outcome) { op->Finish(std::move(outcome)); });
    if (!op->done_) op->controls_ = std::move(controls);
  };
  KVF_RETURN_IF_ERROR(brief ? op->agent().Begin(std::move(task))
                            : op->agent().Post(std::move(task)));
  std::move(undo).Cancel();
  handle->id = id;
  return absl::OkStatus();
}

void Op::Control(const std::shared_ptr<Op>& op,
                 absl::AnyInvocable<void(Controls&)> action) {
  if (op->done_) return;
  // An agent that takes no more tasks ends its ops itself.
  op->agent()
      .Post([op, action = std::move(action)]() mutable {
        Controls controls = op->controls_;  // The action may finish the op.
        if (!op->done_) action(controls);
      })
      .IgnoreError();
}

void Op::AddSlice(const std::shared_ptr<Op>& op, Slice slice) {
  {
    const std::lock_guard lock(op->mutex_);
    if (op->done_) return;
    op->slices_.push_back(std::move(slice));
  }
  Control(op, [op](Controls& controls) {
    std::unique_lock lock(op->mutex_);
    std::vector<Slice> slices = std::exchange(op->slices_, {});
    lock.unlock();
    for (Slice& next : slices) controls.add_slice(std::move(next));
  });
}

const Outcome* Op::Wait(Time limit) {
  if (!done_) agent().HelpUntil([this] { return done_.load(); }, limit);
  if (done_) return &outcome_;
  std::unique_lock lock(mutex_);
  return WaitUntil(changed_, lock, limit, [this] { return done_.load(); })
             ? &outcome_
             : nullptr;
}

bool Op::WaitLayer(uint32_t layer, Time limit) {
  std::unique_lock lock(mutex_);
  const auto landed = [&] {
    return HasLanded(layer) || (done_ && outcome_.status.ok());
  };
  ++layer_waiters_;
  WaitUntil(changed_, lock, limit, [&] { return done_ || landed(); });
  --layer_waiters_;
  return landed();
}

void Op::Watch(uint64_t handle, std::shared_ptr<Queue> queue) {
  const std::lock_guard lock(mutex_);
  const auto same = [&](const Watcher& watcher) {
    return watcher.handle == handle && watcher.queue == queue && !watcher.layer;
  };
  if (std::ranges::any_of(watchers_, same)) return;
  watchers_.push_back({handle, std::move(queue), {handle}});
  Watcher& added = watchers_.back();
  if (done_) added.queue->Push(std::move(added.entry));
}

absl::Status Op::CheckLayer(uint32_t layer) const {
  if (!Receives(kind_)) return Invalid("the op is not a receive");
  if (session_.cache->HasLayer(layer)) return absl::OkStatus();
  return Error(KVF_OUT_OF_RANGE, "this rank does not hold layer ", layer);
}

void Op::WatchLayer(uint64_t handle, std::shared_ptr<Queue> queue,
                    uint32_t layer) {
  const std::lock_guard lock(mutex_);
  if (done_ || HasLanded(layer)) return queue->Push({handle});
  const auto same = [&](const Watcher& watcher) {
    return watcher.queue == queue && watcher.layer == layer;
  };
  if (std::ranges::none_of(watchers_, same))
    watchers_.push_back({handle, std::move(queue), {handle}, layer});
}

void Op::NoteLayers(std::span<const uint32_t> layers) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t layer : layers) {
    if (layer >= landed_.size()) landed_.resize(layer + 1);
    landed_[layer] = true;
  }
  const auto due = [this](const Watcher& watcher) {
    return watcher.layer && HasLanded(*watcher.layer);
  };
  for (Watcher& watcher : watchers_) {
    if (due(watcher)) watcher.queue->Push(std::move(watcher.entry));
  }
  std::erase_if(watchers_, due);
  if (layer_waiters_ > 0) changed_.notify_all();
}

const char* Op::message() const {
  return message_.empty() ? absl::StatusMessageAsCStr(outcome_.status)
                          : message_.c_str();
}

// What may throw comes first: the op is then still there to be abandoned.
void Op::Finish(Outcome outcome) {
  std::string message = Printable(outcome.status.message(), 4096);
  if (CodeOf(outcome.status) == KVF_DEADLINE_EXCEEDED &&
      kind_ != OpKind::kOffer) {
    absl::StrAppend(&message, "; this side had waited ",
                    absl::StrFormat("%.3f", ToSeconds(Clock::now() - began_)),
                    "s, and each side's limit is its call's timeout, or else "
                    "its option timeout");
  }
  for (DeliveryOutcome& delivery : outcome.deliveries) {
    delivery.instance = Printable(delivery.instance, kMaxIdBytes);
    delivery.peer = Printable(delivery.peer, kMaxIdBytes);
    if (delivery.status.ok()) continue;
    const absl::Status plain = Error(
        CodeOf(delivery.status), Printable(delivery.status.message(), 4096));
    delivery.status =
        IsMarkedRetryable(delivery.status) ? Retryable(plain) : plain;
  }
  node_->CountOutcome(kind_, outcome);
  node_->RemoveWork(*this);
  Show(std::move(outcome), std::move(message));
}

void Op::Show(Outcome outcome, std::string message) noexcept {
  controls_ = {};
  const std::lock_guard lock(mutex_);
  message_ = std::move(message);
  slices_.clear();
  outcome_ = std::move(outcome);
  done_ = true;
  changed_.notify_all();
  for (Watcher& watcher : watchers_)
    watcher.queue->Push(std::move(watcher.entry));
}

}  // namespace kvf
