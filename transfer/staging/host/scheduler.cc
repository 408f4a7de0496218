#include "transfer/staging/host/scheduler.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "transfer/staging/host/copy.h"
#include "transfer/staging/host/outcomes.h"

namespace kvf {
namespace {

constexpr uint64_t kPieceBytes = 256 << 10;
static_assert(kPieceBytes % kStagePieceBytes == 0);
constexpr uint64_t kTurnBytes = 16 * kPieceBytes;
// A smaller job stays in the cache, where its reader finds it sooner.
constexpr uint64_t kSmallestStreamedJob = 256 << 10;

bool IsSmall(const CopyJob& job) { return job.length <= kPieceBytes; }
bool Gathers(const CopyJob& job) {
  return job.direction == CopyJob::Direction::kGather;
}

bool IsLargeHandOver(const CopyJob& job) {
  return Gathers(job) && job.staging_is_shared && !job.stage &&
         job.length >= kSmallestStreamedJob;
}

Stores StoresFor(const CopyJob& job, StoreChooser& chooser) {
  if (IsLargeHandOver(job)) return chooser.Next();
  // A transport reads private staging from this same core, so it stays cached.
  return Gathers(job) || job.length < kSmallestStreamedJob ? Stores::kCached
                                                           : Stores::kStreaming;
}

// Returns false at the first piece that the stage refuses.
bool CopyThroughStage(const CopyJob& job, uint64_t offset, uint64_t length,
                      Stores stores) {
  std::byte* chunk = job.staging->data() + job.staging_offset;
  for (uint64_t at = offset; at < offset + length; at += kStagePieceBytes) {
    const uint64_t piece = std::min(kStagePieceBytes, offset + length - at);
    if (Gathers(job)) {
      Gather(*job.list, job.position + at, piece, chunk + at);
      job.stage->Apply(chunk, at, piece);
    } else if (job.stage->Undo(chunk, at, piece)) {
      Scatter(*job.list, job.position + at, piece, chunk + at, stores);
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

// A scatter with a checksum makes two passes: it hashes, then it copies.
struct Scheduler::Task {
  HashState hash;
  CopyJob job;
  Queue::iterator place;
  Time started;
  Stores stores = Stores::kCached;
  uint64_t claimed = 0;
  uint64_t completed = 0;
  // A hash takes its bytes in order, so its pieces run one at a time.
  bool hashing = false;
  std::atomic<bool> refused = false;  // By its stage.
};

void Scheduler::Piece::Run() const {
  const CopyJob& job = task_->job;
  std::byte* staging = job.staging->data() + job.staging_offset + offset_;
  if (job.stage) {
    if (!CopyThroughStage(job, offset_, length_, task_->stores))
      task_->refused = true;
  } else if (Gathers(job)) {
    Gather(*job.list, job.position + offset_, length_, staging, task_->stores,
           task_->hashing ? &task_->hash : nullptr);
  } else if (task_->hashing) {
    BestKernels().hash_up_to(task_->hash, staging + length_);
  } else {
    Scatter(*job.list, job.position + offset_, length_, staging, task_->stores);
  }
}

Scheduler::Scheduler() = default;
Scheduler::~Scheduler() = default;

void Scheduler::Add(CopyJob job) {
  Queue& queue = IsSmall(job) ? small_ : large_;
  const auto task = queue.emplace(queue.end());
  task->place = task;
  task->hashing = job.with_checksum;
  if (task->hashing)
    BestKernels().hash_start(
        task->hash, job.staging->data() + job.staging_offset, job.length);
  task->job = std::move(job);
}

Scheduler::Piece Scheduler::Claim() {
  const bool small = has_small_job() &&
                     (large_.empty() || small_bytes_in_a_row_ < kPieceBytes);
  Queue& queue = small ? small_ : large_;
  Task& task = queue.front();
  claimed_.splice(claimed_.end(), queue, task.place);

  Piece piece;
  piece.task_ = &task;
  if (task.started == Time()) {
    task.started = Clock::now();
    task.stores = StoresFor(task.job, chooser_);
  }
  piece.offset_ = task.claimed;
  piece.length_ = std::min(kPieceBytes, task.job.length - task.claimed);
  task.claimed += piece.length_;
  small_bytes_in_a_row_ =
      small && !large_.empty() ? small_bytes_in_a_row_ + piece.length_ : 0;
  if (!task.hashing && task.claimed < task.job.length) Resume(task);
  return piece;
}

void Scheduler::Resume(Task& task) {
  Queue& queue = IsSmall(task.job) ? small_ : large_;
  const bool yields = task.claimed > 0 && task.claimed % kTurnBytes == 0;
  queue.splice(yields ? queue.end() : queue.begin(), claimed_, task.place);
}

std::optional<CopyDone> Scheduler::Complete(const Piece& piece) {
  Task& task = *piece.task_;
  task.completed += piece.length_;
  if (task.completed < task.job.length) {
    if (task.hashing) Resume(task);
    return std::nullopt;
  }

  CopyDone done{.ticket = task.job.ticket, .started = task.started};
  if (task.hashing) done.checksum = BestKernels().hash_value(task.hash);
  if (task.hashing && !Gathers(task.job)) {
    if (done.checksum == task.job.checksum) {
      task.hashing = false;
      task.claimed = task.completed = 0;
      Resume(task);
      return std::nullopt;
    }
    done.status = kChecksumMismatch;
  }
  if (task.refused) done.status = kStageRefused;
  done.finished = Clock::now();
  if (IsLargeHandOver(task.job)) {
    chooser_.Record(task.stores, ToSeconds(done.finished - done.started) /
                                     static_cast<double>(task.job.length));
  }
  claimed_.erase(task.place);
  return done;
}

}  // namespace kvf
