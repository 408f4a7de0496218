#ifndef KVFERRY_TRANSFER_AGENT_LOOP_REACTOR_H_
#define KVFERRY_TRANSFER_AGENT_LOOP_REACTOR_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "transfer/base/executor.h"
#include "transfer/base/time.h"

namespace kvf {

// The loop's time, timers and deferred calls. It reads no clock, so that the
// same code runs on a virtual one. Loop thread only.
class Reactor {
 public:
  class Timer;
  using Timers = std::multimap<Time, Timer*>;

  // Destroying a timer cancels it, even from its own callback. Setting one
  // needs no heap, so destructors may.
  class Timer {
   public:
    Timer(Reactor& reactor, std::function<void()> callback);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { Set(kNever); }

    void Set(Time due) noexcept;
    void SetNoLaterThan(Time due) noexcept {
      if (due < due_) Set(due);
    }

   private:
    friend class Reactor;

    Reactor& reactor_;
    std::function<void()> callback_;
    Time due_ = kNever;
    Timers::iterator entry_;  // While it is set.
    Timers::node_type unused_entry_;
  };

  Time now() const { return now_; }
  void AdvanceTo(Time now) { now_ = now; }

  // Runs `task` once the current call stack has unwound, in order. This is how
  // objects tell their owners things without being re-entered.
  void Defer(Task task) { deferred_.push_back(std::move(task)); }

  // Each returns whether it ran anything.
  bool RunDeferred();
  bool RunTimers();

  Time next_due() const;

 private:
  Time now_;
  Timers timers_;
  std::deque<Task> deferred_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LOOP_REACTOR_H_
