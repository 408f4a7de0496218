#include "transfer/staging/host/scheduler.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "transfer/staging/host/copy.h"
#include "transfer/staging/host/outcomes.h"
#include "transfer/staging/host/stream.h"

namespace kvf {
namespace {

constexpr uint64_t kPieceBytes = 256 << 10;
static_assert(kPieceBytes % kStagePieceBytes == 0 &&
              kPieceBytes % codec::kPieceBytes == 0);
constexpr uint64_t kTurnBytes = 16 * kPieceBytes;
// A smaller job stays in the cache, where its reader finds it sooner.
constexpr uint64_t kSmallestStreamedJob = 256 << 10;

bool IsSmall(const CopyJob& job) { return job.length <= kPieceBytes; }

bool IsLargeHandOver(const CopyJob& job) {
  return job.gathers() && job.staging_is_shared && !job.stage &&
         !job.transcodes() && job.length >= kSmallestStreamedJob;
}

Stores StoresFor(const CopyJob& job, StoreChooser& chooser) {
  if (IsLargeHandOver(job)) return chooser.Next();
  // A transport reads private staging from this same core, so it stays cached.
  return job.gathers() || job.length < kSmallestStreamedJob
             ? Stores::kCached
             : Stores::kStreaming;
}

// Returns false at the first piece that the stage refuses.
bool CopyThroughStage(const CopyJob& job, uint64_t offset, uint64_t length,
                      Stores stores) {
  const std::span chunk = job.staged();
  for (uint64_t at = offset; at < offset + length; at += kStagePieceBytes) {
    const std::span piece =
        chunk.subspan(at, std::min(kStagePieceBytes, offset + length - at));
    if (job.gathers()) {
      GatherStream(*job.list, job.position + at, piece);
      job.stage->Apply(chunk, at, piece.size());
    } else if (job.stage->Undo(chunk, at, piece.size())) {
      ScatterStream(*job.list, job.position + at, piece, stores);
    } else {
      return false;
    }
  }
  return true;
}

// The checksum or the stage shares the copy's pass where it can. Otherwise a
// gather's follows the copy, and a scatter's goes before it.
bool NeedsTwoPasses(const CopyJob& job) {
  if (job.stage) return job.compressed;
  return job.with_checksum && (!job.gathers() || job.transcodes());
}

}  // namespace

struct Scheduler::Task {
  // In this pass. A hash takes its bytes in order, so its pieces run one at a
  // time.
  bool hashes() const { return seals && job.with_checksum; }
  uint64_t pass_bytes() const {
    return copies ? job.length : job.staged().size();
  }

  void BeginPass(bool with_copy, bool with_seal) {
    copies = with_copy;
    seals = with_seal;
    claimed = completed = 0;
    if (hashes())
      BestKernels().hash_start(hash, job.staged().data(), job.staged().size());
  }

  void Seal(uint64_t offset, uint64_t length) {
    if (hashes()) {
      BestKernels().hash_up_to(hash, job.staged().data() + offset + length);
    } else if (job.gathers()) {
      job.stage->Apply(job.staged(), offset, length);
    } else if (!job.stage->Undo(job.staged(), offset, length)) {
      failure = &kStageRefused;
    }
  }

  void Copy(uint64_t offset, uint64_t length) {
    const CopyList& list = *job.list;
    if (compressor)
      return GatherCompressed(list, job.position, offset, length, *compressor);
    if (job.compressed) {
      if (!ScatterCompressed(list, job.position, offset, length, job.staged(),
                             stores))
        failure = &kMalformedChunk;
      return;
    }
    const std::span staged = job.staged().subspan(offset, length);
    if (job.stage) {
      if (!CopyThroughStage(job, offset, length, stores))
        failure = &kStageRefused;
    } else if (!job.gathers()) {
      ScatterStream(list, job.position + offset, staged, stores);
    } else if (list.converts()) {
      GatherStream(list, job.position + offset, staged);
    } else {
      Gather(list, job.position + offset, length, staged.data(), stores,
             hashes() ? &hash : nullptr);
    }
  }

  HashState hash;
  CopyJob job;
  Queue::iterator place;
  Time started;
  Stores stores = Stores::kCached;
  uint64_t claimed = 0;
  uint64_t completed = 0;
  bool copies = true;
  bool seals = false;  // It works on the checksum or the stage.
  bool has_second_pass = false;
  std::optional<codec::ChunkCompressor> compressor;
  std::atomic<const absl::Status*> failure = nullptr;
};

void Scheduler::Piece::Run() const {
  task_->copies ? task_->Copy(offset_, length_) : task_->Seal(offset_, length_);
}

Scheduler::Scheduler() = default;
Scheduler::~Scheduler() = default;

void Scheduler::Add(CopyJob job) {
  Queue& queue = IsSmall(job) ? small_ : large_;
  const auto task = queue.emplace(queue.end());
  task->place = task;
  if (job.compressed && job.gathers())
    task->compressor.emplace(job.staged().data(), job.length);
  const bool apart = task->has_second_pass = NeedsTwoPasses(job);
  const bool gathers = job.gathers();
  task->job = std::move(job);
  task->BeginPass(!apart || gathers, !apart || !gathers);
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
  piece.length_ = std::min(kPieceBytes, task.pass_bytes() - task.claimed);
  task.claimed += piece.length_;
  small_bytes_in_a_row_ =
      small && !large_.empty() ? small_bytes_in_a_row_ + piece.length_ : 0;
  if (!task.hashes() && task.claimed < task.pass_bytes()) Resume(task);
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
  if (task.completed < task.pass_bytes()) {
    if (task.hashes()) Resume(task);
    return std::nullopt;
  }

  CopyDone done{.ticket = task.job.ticket, .started = task.started};
  if (task.compressor && task.copies)
    task.job.compressed_length = task.compressor->Finish();
  if (task.hashes()) {
    done.checksum = BestKernels().hash_value(task.hash);
    if (!task.job.gathers() && done.checksum != task.job.checksum)
      task.failure = &kChecksumMismatch;
  }
  if (const absl::Status* failure = task.failure) {
    done.status = *failure;
  } else if (std::exchange(task.has_second_pass, false)) {
    task.BeginPass(task.seals, task.copies);
    Resume(task);
    return std::nullopt;
  }
  done.compressed_length = task.job.compressed_length;
  done.finished = Clock::now();
  if (IsLargeHandOver(task.job)) {
    chooser_.Record(task.stores, ToSeconds(done.finished - done.started) /
                                     static_cast<double>(task.job.length));
  }
  claimed_.erase(task.place);
  return done;
}

}  // namespace kvf
