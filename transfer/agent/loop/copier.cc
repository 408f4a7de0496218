#include "transfer/agent/loop/copier.h"

#include <algorithm>
#include <utility>

#include "transfer/plan/resolve.h"

namespace kvf {

void Copier::Submit(CopyJob job, Callback callback) {
  job.ticket = ++last_ticket_;
  jobs_[job.ticket] = {std::move(callback), job.staging};
  const auto serves = [&](const Engine& entry) {
    return SameMemory(entry.memory, job.list->memory());
  };
  std::ranges::find_if(engines_, serves)->engine->Submit(std::move(job));
}

void Copier::Forget(const StagingMemory& staging) {
  for (auto& [ticket, job] : jobs_) {
    if (job.staging.get() != &staging) continue;
    job.then_forget = true;
    return;
  }
  for (const Engine& entry : engines_) entry.engine->Forget(staging);
}

bool Copier::Poll() {
  if (jobs_.empty()) return false;
  bool more = false;
  done_.clear();
  for (const Engine& entry : engines_) more |= entry.engine->Poll(done_);
  for (const CopyDone& done : done_) {
    Job job = std::move(jobs_.extract(done.ticket).mapped());
    if (job.then_forget) Forget(*job.staging);
    job.staging = nullptr;
    job.callback(done);
  }
  return more || !done_.empty();
}

}  // namespace kvf
