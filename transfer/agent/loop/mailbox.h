#ifndef KVFERRY_TRANSFER_AGENT_LOOP_MAILBOX_H_
#define KVFERRY_TRANSFER_AGENT_LOOP_MAILBOX_H_

#include <poll.h>

#include <atomic>
#include <exception>
#include <list>
#include <mutex>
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
  // Thread-safe, and needs no heap. RunPosted() will throw `fault`.
  void PostFault(std::exception_ptr fault) noexcept;

  // The rest is for the loop. Returns whether there was any task.
  bool RunPosted();
  // Has the next Wake() ring the doorbell. False if it has been woken already.
  bool Doze() {
    sleeping_ = true;
    return !woken_;
  }
  void Rouse() { sleeping_ = false; }
  // After Doze(). Sleeps until woken, until one of `fds` is readable, or until
  // `until`.
  void Sleep(std::vector<pollfd> fds, Time until);
  // Returns false if tasks are waiting, which must run first.
  bool TryClose();
  // Closes, and drops the tasks that are waiting.
  void Abandon();
  // Once it has closed, and no other thread is left to wake it.
  void ReleaseDescriptor() { doorbell_.Reset(); }

 private:
  UniqueFd doorbell_;
  std::atomic<bool> woken_ = false;
  std::atomic<bool> sleeping_ = false;
  std::mutex mutex_;
  std::list<Task> tasks_;
  std::exception_ptr fault_;
  bool closed_ = false;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LOOP_MAILBOX_H_
