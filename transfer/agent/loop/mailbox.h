#ifndef KVFERRY_TRANSFER_AGENT_LOOP_MAILBOX_H_
#define KVFERRY_TRANSFER_AGENT_LOOP_MAILBOX_H_

#include <poll.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "transfer/base/executor.h"
#include "transfer/base/status.h"
#include "transfer/base/time.h"
#include "transfer/base/unique_fd.h"

namespace kvf {

// The way into the loop thread, and its way to sleep.
class Mailbox {
 public:
  Mailbox();

  bool valid() const { return doorbell_.valid(); }

  // Thread-safe. Returns false, and drops the task, once the mailbox has
  // closed.
  bool Post(Task task);
  // Thread-safe.
  void Wake();

  // The rest is for the loop. Returns whether there was any task.
  bool RunPosted();
  // Sleeps until woken, until one of `fds` is readable, or until `until`.
  void Sleep(std::vector<pollfd> fds, Time until);
  // Returns false if tasks are waiting, which must run first.
  bool TryClose();
  // Once it has closed, and no other thread is left to wake it.
  void ReleaseDescriptor() { doorbell_.Reset(); }

 private:
  UniqueFd doorbell_;
  std::atomic<bool> woken_ = false;
  std::atomic<bool> sleeping_ = false;
  std::mutex mutex_;
  std::deque<Task> tasks_;
  bool closed_ = false;
};

// A thread for slow work.
class Worker final : public Executor {
 public:
  Worker(const char* name, Mailbox& mailbox);
  ~Worker() override { Stop(); }

  // Finishes the work that is queued, and ends the thread.
  void Stop();

  void Offload(Task work, Task then) override;

 private:
  void Run();

  Mailbox& mailbox_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<Task, Task>> jobs_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LOOP_MAILBOX_H_
