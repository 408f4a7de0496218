#include "transfer/staging/cuda/transcoder.h"

#include <algorithm>
#include <utility>

#include "transfer/staging/codec/chunk.h"
#include "transfer/staging/cuda/seam/transcode.h"
#include "transfer/staging/host/outcomes.h"

namespace kvf::cuda {
namespace {

constexpr uint64_t kScratchBytes = 4 << 20;
// Enough for one piece, whatever its segments, and the mark of the end.
constexpr ptrdiff_t kMostStretches = codec::kPieceBytes + 1;

}  // namespace

absl::Status Transcoder::Open(void* stream) {
  KVF_ASSIGN_OR_RETURN(scratch_, device_.Allocate(kScratchBytes));
  KVF_RETURN_IF_ERROR(Allocate(stretches_, kMostStretches * sizeof(Stretch)));
  KVF_RETURN_IF_ERROR(Allocate(tally_, sizeof(Tally)));
  window_ = {.blocks = 1, .stretches = AddressOf(stretches_.device.get())};
  KVF_RETURN_IF_ERROR(Launch(stream));
  window_.gathers = 1;
  return Launch(stream);
}

absl::Status Transcoder::Allocate(Mirror& mirror, size_t size) const {
  KVF_ASSIGN_OR_RETURN(mirror.host, device_.AllocatePinned(size));
  KVF_ASSIGN_OR_RETURN(mirror.device, device_.Allocate(size));
  return absl::OkStatus();
}

void Transcoder::Begin(const CopyJob& job, uint64_t view) {
  job_ = &job;
  done_ = begin_ = end_ = copied_ = 0;
  window_ = {.gathers = job.gathers() ? 1 : 0,
             .compressed = job.compressed ? 1 : 0,
             .compressed_length = static_cast<uint32_t>(job.compressed_length),
             .stretches = AddressOf(stretches_.device.get()),
             .tally = AddressOf(tally_.device.get()),
             .scratch = AddressOf(scratch_.get()),
             .chunk = view + job.staging_offset};
  *static_cast<Tally*>(tally_.host.get()) = {
      static_cast<uint32_t>(codec::DirectoryBytes(job.length)), 0};
}

absl::Status Transcoder::QueueStep(void* stream, CopyRound copy) {
  if (copied_ == end_) {
    ChooseWindow();
    if (done_ == 0 && job_->compressed)
      KVF_RETURN_IF_ERROR(
          Copy(tally_.device, tally_.host, sizeof(Tally), stream));
    if (job_->list->converts()) {
      ListStretches();
      KVF_RETURN_IF_ERROR(Copy(stretches_.device, stretches_.host,
                               window_.stretch_count * sizeof(Stretch),
                               stream));
    }
    if (!job_->gathers()) KVF_RETURN_IF_ERROR(Launch(stream));
  }
  KVF_ASSIGN_OR_RETURN(
      const uint64_t taken,
      copy(copied_, end_ - copied_, window_.scratch + copied_ - begin_));
  if ((copied_ += taken) < end_) return absl::OkStatus();
  if (job_->gathers()) KVF_RETURN_IF_ERROR(Launch(stream));
  done_ += window_.length;
  return has_step() || !job_->compressed
             ? absl::OkStatus()
             : Copy(tally_.host, tally_.device, sizeof(Tally), stream);
}

absl::StatusOr<uint64_t> Transcoder::Finish() {
  const CopyJob& job = *std::exchange(job_, nullptr);
  const Tally& tally = *static_cast<const Tally*>(tally_.host.get());
  if (tally.malformed != 0) return kMalformedChunk;
  if (!job.compressed || !job.gathers()) return job.compressed_length;
  return codec::FinishChunk(job.staged().data(), job.length, tally.end);
}

void Transcoder::ChooseWindow() {
  const CopyList& list = *job_->list;
  const uint64_t first = job_->position + done_;
  copied_ = begin_ = list.PositionOf(first);
  for (uint64_t most = kScratchBytes;; most /= 2) {
    const uint64_t length = std::min(most, job_->length - done_);
    end_ = list.PositionOf(first + length);
    if (end_ - begin_ > kScratchBytes ||
        (list.converts() &&
         list.SegmentAt(first + length - 1) - list.SegmentAt(first) + 2 >
             kMostStretches))
      continue;
    window_.offset = done_;
    window_.length = length;
    window_.blocks = std::min<uint64_t>(blocks_, codec::PiecesIn(length));
    return;
  }
}

void Transcoder::ListStretches() {
  const uint64_t first = job_->position + done_;
  auto* const table = static_cast<Stretch*>(stretches_.host.get());
  Stretch* next = table;
  for (const Segment* segment = job_->list->SegmentAt(first);
       segment->stream_position < first + window_.length; ++segment) {
    const uint64_t begin = std::max(segment->stream_position, first);
    const auto size = [&](Encoding encoding) -> uint16_t {
      return segment->converts() ? SizeOf(encoding.type) : 1;
    };
    *next++ = {static_cast<uint32_t>(segment->PositionOf(begin) - begin_),
               static_cast<uint32_t>(begin - first),
               segment->stored,
               segment->sent,
               size(segment->stored),
               size(segment->sent),
               segment->converts()};
  }
  *next++ = {.window_offset = window_.length};
  window_.stretch_count = next - table;
}

absl::Status Transcoder::Copy(const Handle& to, const Handle& from, size_t size,
                              void* stream) const {
  return device_.Check(
      device_.runtime->copy(AddressOf(to.get()), AddressOf(from.get()), size,
                            stream),
      "copying a transcoding kernel's table");
}

absl::Status Transcoder::Launch(void* stream) const {
  return device_.Check(device_.runtime->transcode(&window_, stream),
                       "launching a transcoding kernel");
}

}  // namespace kvf::cuda
