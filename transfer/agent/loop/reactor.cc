#include "transfer/agent/loop/reactor.h"

namespace kvf {

Reactor::Timer::Timer(Reactor& reactor, std::function<void()> callback)
    : reactor_(reactor), callback_(std::move(callback)) {
  Timers one{{kNever, this}};
  unused_entry_ = one.extract(one.begin());
}

void Reactor::Timer::Set(Time due) noexcept {
  if (due == due_) return;
  if (due_ != kNever) unused_entry_ = reactor_.timers_.extract(entry_);
  due_ = due;
  if (due_ == kNever) return;
  unused_entry_.key() = due;
  entry_ = reactor_.timers_.insert(std::move(unused_entry_));
}

bool Reactor::RunDeferred() {
  const bool any = !deferred_.empty();
  while (!deferred_.empty()) {
    Task task = std::move(deferred_.front());
    deferred_.pop_front();
    task();
  }
  return any;
}

bool Reactor::RunTimers() {
  // A storm of deadlines must not keep the loop from its peers.
  constexpr int kMostAtOnce = 256;
  int ran = 0;
  for (;
       ran < kMostAtOnce && !timers_.empty() && timers_.begin()->first <= now_;
       ++ran) {
    Timer& timer = *timers_.begin()->second;
    timer.Set(kNever);
    const std::function<void()> callback = timer.callback_;
    callback();
  }
  return ran > 0;
}

Time Reactor::next_due() const {
  if (!deferred_.empty()) return now_;
  return timers_.empty() ? kNever : timers_.begin()->first;
}

}  // namespace kvf
