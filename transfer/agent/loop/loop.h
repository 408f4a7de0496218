#ifndef KVFERRY_TRANSFER_AGENT_LOOP_LOOP_H_
#define KVFERRY_TRANSFER_AGENT_LOOP_LOOP_H_

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "transfer/agent/loop/mailbox.h"
#include "transfer/backends/poller.h"

namespace kvf {

// Decides when an agent's work is stepped, and on which thread. That is its own
// thread, except that a caller may borrow the loop while that thread sleeps, so
// that a short exchange needs no wake-up. "The loop thread" elsewhere means
// whichever thread has the loop.
class Loop {
 public:
  class Work {
   public:
    virtual ~Work() = default;
    // Returns whether there was anything to do. Unless `thorough`, it may leave
    // alone what is not in use.
    virtual bool Step(bool thorough) = 0;
    // Readies the watched descriptors to signal more work. Returns when the
    // next step is due at the latest, or nothing if that is now. Unless
    // `thorough`, only steps that were not thorough came since the last call.
    virtual std::optional<Time> PrepareToSleep(bool thorough,
                                               Duration idle_for) = 0;
    // Adds the descriptors whose work every step sees. Returns false if callers
    // may not borrow the loop.
    virtual bool ListInUse(std::vector<int>& descriptors) = 0;
  };

  Loop(Mailbox& mailbox, Work& work) : mailbox_(mailbox), work_(work) {}

  // These three come before the first run.
  absl::Status Open() { return watched_.Open(); }
  absl::Status Watch(int descriptor);
  // For one that cannot go in an epoll set, and so cannot be listed as in use.
  void WatchDirectly(int descriptor) { direct_.push_back(descriptor); }

  // For the loop's own thread. It throws what a step has thrown on any thread,
  // and no step may follow that.
  void RunUntil(const std::function<bool()>& finished, Time limit);
  // Once that thread has ended.
  void ReleaseDescriptor() { watched_ = {}; }

  // These two are for callers.
  // As Mailbox::Post. If the loop is free, the first steps are taken here.
  bool Begin(Task task);
  // Returns once `finished`, at `limit`, or when sleeping would be better.
  void HelpUntil(absl::FunctionRef<bool()> finished, Time limit);

 private:
  class Loan;

  bool IsWantedByCaller();
  void Sleep(std::unique_lock<std::mutex>& turn,
             const std::function<bool()>& goal, Time until);

  Mailbox& mailbox_;
  Work& work_;
  Poller watched_;
  std::vector<int> direct_;
  std::atomic<bool> owner_is_waiting_ = false;
  std::atomic<int> waiting_callers_ = 0;

  // Its holder has the loop, and with it all that follows.
  std::mutex turn_;
  // What the loop's own thread runs until. Null unless it is asleep.
  const std::function<bool()>* sleepers_goal_ = nullptr;
  Time sleeps_until_;
  std::vector<int> in_use_;
  std::vector<int> now_in_use_;
  std::exception_ptr fault_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LOOP_LOOP_H_
