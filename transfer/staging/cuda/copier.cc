#include "transfer/staging/cuda/copier.h"

#include <utility>

namespace kvf::cuda {
namespace {

bool Fits(uint64_t offset, uint64_t length, uint64_t size) {
  return length > 0 && offset <= size && length <= size - offset;
}

}  // namespace

Copier::Copier(Device device, std::vector<Lane> lanes, Finish finish)
    : device_(device), finish_(std::move(finish)) {
  for (size_t i = 0; i < lanes.size(); ++i) {
    (i % 2 == 0 ? gathers_ : scatters_).slots.push_back({std::move(lanes[i])});
  }
}

absl::StatusOr<uint64_t> Copier::Prepare(const CopyJob& job) {
  const kvf_memory memory = job.list->memory();
  uint64_t staged = job.compressed ? job.compressed_length : job.length;
  if (job.compressed && job.gathers())
    staged = job.length + kCompressionGrowth.Of(job.length);
  if (memory.kind != KVF_MEMORY_CUDA || memory.device != device_.ordinal ||
      !Fits(job.position, job.length, job.list->stream_bytes()) ||
      !Fits(job.staging_offset, staged, job.staging->size())) {
    return Error(KVF_INTERNAL, "a copy for CUDA device ", device_.ordinal,
                 " lies outside its memory");
  }
  return pins_.at(job.staging.get())->view();
}

void Copier::AddPin(const StagingMemory* staging, std::unique_ptr<Pin> pin) {
  pins_.try_emplace(staging, std::move(pin));
}

void Copier::Add(std::unique_ptr<PendingJob> pending) {
  const absl::StatusOr<uint64_t> view = Prepare(pending->job());
  if (!view.ok()) return finish_(std::move(pending), view.status());
  Direction& direction = pending->job().direction == CopyJob::Direction::kGather
                             ? gathers_
                             : scatters_;
  direction.waiting.push_back(
      std::make_shared<Active>(Active{std::move(pending), *view}));
}

std::unique_ptr<Pin> Copier::TakePin(const StagingMemory* staging) {
  auto node = pins_.extract(staging);
  return node.empty() ? nullptr : std::move(node.mapped());
}

bool Copier::Reap(Direction& direction, Slot& slot) {
  if (slot.active == nullptr) return false;
  const std::optional<absl::StatusOr<uint64_t>> ended = slot.lane.Poll();
  if (!ended) return false;

  const std::shared_ptr<Active> active = std::move(slot.active);
  const uint64_t length = active->pending->job().length;
  if (ended->ok()) {
    active->pending->NoteCompressedLength(**ended);
  } else {
    active->status.Update(ended->status());
    active->queued = length;
    direction.waiting.remove(active);
  }
  if (--active->rounds == 0 && active->queued == length)
    finish_(std::move(active->pending), std::move(active->status));
  return true;
}

bool Copier::Refill(Direction& direction, Slot& slot) {
  auto& waiting = direction.waiting;
  if (slot.active != nullptr || waiting.empty()) return false;
  slot.active = waiting.front();
  Active& active = *slot.active;
  const CopyJob& job = active.pending->job();
  ++active.rounds;
  active.queued += slot.lane.Start(job, active.queued, active.view);
  if (active.queued < job.length) {
    waiting.splice(waiting.end(), waiting, waiting.begin());
  } else {
    waiting.pop_front();
  }
  return true;
}

Worker::Watch Copier::Advance() {
  bool progressed = false;
  bool busy = false;
  for (Direction* direction : {&gathers_, &scatters_}) {
    for (Slot& slot : direction->slots) {
      progressed |= Reap(*direction, slot);
      progressed |= Refill(*direction, slot);
      busy |= slot.active != nullptr;
    }
  }
  if (progressed) return Worker::Watch::kProgressed;
  return busy ? Worker::Watch::kWaiting : Worker::Watch::kNothing;
}

}  // namespace kvf::cuda
