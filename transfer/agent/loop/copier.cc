#include "transfer/agent/loop/copier.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "transfer/base/check.h"
#include "transfer/plan/resolve.h"

namespace kvf {

void Copier::Submit(CopyJob job, Callback callback) {
  const auto entry = std::ranges::find_if(engines_, [&](const Engine& one) {
    return SameMemory(one.memory, job.list->memory());
  });
  KVF_CHECK(entry != engines_.end());
  KVF_CHECK(job.length > 0 &&
            job.position + job.length <= job.list->stream_bytes());
  KVF_CHECK(job.staging_offset + job.staged().size() <= job.staging->size());
  const uint64_t ticket = job.ticket = ++last_ticket_;
  if (done_.capacity() <= jobs_.size()) done_.reserve(2 * jobs_.size() + 2);
  jobs_[ticket] = {std::move(callback), job.staging};
  absl::Cleanup never_began = [&] { jobs_.erase(ticket); };
  entry->engine->Submit(std::move(job));
  std::move(never_began).Cancel();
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
  const bool more = Collect();
  // By index, because a callback may submit, and so move the vector.
  for (size_t i = 0; i < done_.size(); ++i) {
    const CopyDone done = done_[i];
    Job job = TakeEntry(jobs_, done.ticket);
    if (job.then_forget) Forget(*job.staging);
    job.staging = nullptr;
    job.callback(done);
  }
  const bool any = !done_.empty();
  done_.clear();
  return more || any;
}

bool Copier::Drain() {
  for (bool more = true; more; more = Collect() || !done_.empty()) {
    for (const CopyDone& done : done_) jobs_.erase(done.ticket);
    done_.clear();
  }
  return jobs_.empty();
}

bool Copier::Collect() {
  bool more = false;
  for (const Engine& entry : engines_) more |= entry.engine->Poll(done_);
  return more;
}

}  // namespace kvf
