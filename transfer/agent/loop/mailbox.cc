#include "transfer/agent/loop/mailbox.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

#include "transfer/base/thread.h"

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

bool Mailbox::RunPosted() {
  if (!woken_.exchange(false)) return false;
  // A flood of calls must not keep the loop from its peers.
  const Time stop = Clock::now() + std::chrono::milliseconds(1);
  while (true) {
    std::unique_lock lock(mutex_);
    if (tasks_.empty()) return true;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    if (Clock::now() >= stop) return woken_ = true;
  }
}

void Mailbox::Sleep(std::vector<pollfd> fds, Time until) {
  sleeping_ = true;
  if (!woken_) {
    fds.push_back({doorbell_.get(), POLLIN, 0});
    const int64_t wait =
        std::clamp(until - Clock::now(), Duration::zero(), kLongestDuration)
            .count();
    const timespec timeout{wait / 1'000'000'000, wait % 1'000'000'000};
    ppoll(fds.data(), fds.size(), until == kNever ? nullptr : &timeout,
          nullptr);
    eventfd_t ignored = 0;
    if (fds.back().revents != 0) eventfd_read(doorbell_.get(), &ignored);
  }
  sleeping_ = false;
}

bool Mailbox::TryClose() {
  const std::lock_guard lock(mutex_);
  return closed_ = tasks_.empty();
}

Worker::Worker(const char* name, Mailbox& mailbox)
    : mailbox_(mailbox), thread_(StartThread(name, [this] { Run(); })) {}

void Worker::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Worker::Offload(Task work, Task then) {
  const std::lock_guard lock(mutex_);

  jobs_.emplace_back(std::move(work), std::move(then));
  changed_.notify_one();
}

void Worker::Run() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    auto [work, then] = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    try {
      work();
    } catch (
        const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): `then` finds
                                  // its result unset, which is a failure.
    }
    work = nullptr;
    if (then != nullptr) mailbox_.Post(std::move(then));
  }
}

}  // namespace kvf
