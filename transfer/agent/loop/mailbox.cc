#include "transfer/agent/loop/mailbox.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

namespace kvf {

Mailbox::Mailbox() : doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

bool Mailbox::Post(Task task) {
  const std::lock_guard lock(mutex_);
  if (closed_) return false;
  tasks_.push_back(std::move(task));
  Wake();  // Under the lock, or the doorbell could be closed by then.
  return true;
}

// Each side sets its flag and then reads the other's, so one of them sees both.
void Mailbox::Wake() {
  woken_ = true;
  if (sleeping_.exchange(false)) eventfd_write(doorbell_.get(), 1);
}

void Mailbox::PostFault(std::exception_ptr fault) noexcept {
  const std::lock_guard lock(mutex_);
  if (closed_ || fault_) return;
  fault_ = std::move(fault);
  Wake();
}

bool Mailbox::RunPosted() {
  if (!woken_.exchange(false)) return false;
  // A flood of calls must not keep the loop from its peers.
  const Time stop = Clock::now() + std::chrono::milliseconds(1);
  while (true) {
    std::unique_lock lock(mutex_);
    if (fault_) std::rethrow_exception(fault_);
    if (tasks_.empty()) return true;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    if (Clock::now() >= stop) return woken_ = true;
  }
}

void Mailbox::Sleep(std::vector<pollfd> fds, Time until) {
  fds.push_back({doorbell_.get(), POLLIN, 0});
  const int64_t wait =
      std::clamp(until - Clock::now(), Duration::zero(), kLongestDuration)
          .count();
  const timespec timeout{wait / 1'000'000'000, wait % 1'000'000'000};
  ppoll(fds.data(), fds.size(), until == kNever ? nullptr : &timeout, nullptr);
  eventfd_t ignored = 0;
  if (fds.back().revents != 0) eventfd_read(doorbell_.get(), &ignored);
}

bool Mailbox::TryClose() {
  const std::lock_guard lock(mutex_);
  return closed_ = tasks_.empty();
}

void Mailbox::Abandon() {
  std::list<Task> dropped;  // Their destructors run without the lock.
  const std::lock_guard lock(mutex_);
  closed_ = true;
  dropped.swap(tasks_);
}

}  // namespace kvf
