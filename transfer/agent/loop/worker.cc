#include "transfer/agent/loop/worker.h"

#include <exception>

#include "transfer/base/thread.h"

namespace kvf {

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
      work = nullptr;
      if (then != nullptr) mailbox_.Post(std::move(then));
    } catch (const std::exception&) {
      mailbox_.PostFault(std::current_exception());
    }
  }
}

}  // namespace kvf
