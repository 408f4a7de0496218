#ifndef KVFERRY_TRANSFER_AGENT_LOOP_WORKER_H_
#define KVFERRY_TRANSFER_AGENT_LOOP_WORKER_H_

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "transfer/agent/loop/mailbox.h"
#include "transfer/base/executor.h"

namespace kvf {

// A thread for slow work. What the work throws is thrown again on the loop.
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

#endif  // KVFERRY_TRANSFER_AGENT_LOOP_WORKER_H_
