#include "transfer/staging/host/stream.h"

#include <algorithm>
#include <array>
#include <cfenv>

#include "transfer/staging/host/bytes.h"
#include "transfer/staging/host/copy.h"
#include "transfer/staging/host/cursor.h"

namespace kvf {
namespace {

using codec::kPieceBytes;

struct alignas(kCacheLine) Bounce : std::array<std::byte, kPieceBytes> {};

// The host may have told this thread to flush subnormals, or to trap.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

// Part of one segment, whose elements as they are stored fit a bounce buffer.
struct Step {
  const Segment& segment;
  uint64_t offset;  // In the bytes that were asked for.
  uint64_t position;
  uint64_t length;  // This and `position` are in the list.

  size_t elements() const { return length / SizeOf(segment.stored.type); }
};

template <typename Take>
void ForEachStep(const CopyList& list, uint64_t begin, uint64_t length,
                 Take take) {
  const DefaultArithmetic arithmetic;
  const Segment* segment = list.SegmentAt(begin);
  for (uint64_t at = begin, end = 0; at < begin + length; at = end) {
    if (at == segment[1].stream_position) ++segment;
    const uint64_t most = uint64_t{kPieceBytes} / SizeOf(segment->stored.type) *
                          SizeOf(segment->sent.type);
    end = std::min({begin + length, segment[1].stream_position, at + most});
    const uint64_t position = segment->PositionOf(at);
    take(Step{*segment, at - begin, position,
              segment->PositionOf(end) - position});
  }
}

codec::Upcoming RunAt(const CopyList& list, uint64_t stream_position) {
  if (stream_position == list.stream_bytes()) return {};
  const uint64_t position = list.PositionOf(stream_position);
  Cursor cursor(list, position);
  if (cursor.at_plane()) return {};
  Extent run{};
  uint64_t budget = std::min<uint64_t>(kPieceBytes, list.bytes() - position);
  cursor.TakeRuns({&run, 1}, budget);
  return {BytesAt(run.address), run.length};
}

void Convert(const std::byte* from, Encoding from_encoding, std::byte* to,
             Encoding to_encoding, size_t elements) {
  codec::BestKernels().convert(reinterpret_cast<const uint8_t*>(from),
                               from_encoding, reinterpret_cast<uint8_t*>(to),
                               to_encoding, elements);
}

}  // namespace

void GatherStream(const CopyList& list, uint64_t position,
                  std::span<std::byte> staging) {
  if (!list.converts())
    return Gather(list, position, staging.size(), staging.data());
  Bounce stored;
  ForEachStep(list, position, staging.size(), [&](const Step& step) {
    const Segment& segment = step.segment;
    std::byte* sent = &staging[step.offset];
    if (!segment.converts())
      return Gather(list, step.position, step.length, sent);
    Gather(list, step.position, step.length, stored.data());
    Convert(stored.data(), segment.stored, sent, segment.sent, step.elements());
  });
}

void ScatterStream(const CopyList& list, uint64_t position,
                   std::span<const std::byte> staging, Stores stores) {
  if (!list.converts())
    return Scatter(list, position, staging.size(), staging.data(), stores);
  Bounce stored;
  ForEachStep(list, position, staging.size(), [&](const Step& step) {
    const Segment& segment = step.segment;
    const std::byte* sent = &staging[step.offset];
    if (!segment.converts())
      return Scatter(list, step.position, step.length, sent, stores);
    Convert(sent, segment.sent, stored.data(), segment.stored, step.elements());
    Scatter(list, step.position, step.length, stored.data(), stores);
  });
}

void GatherCompressed(const CopyList& list, uint64_t position, uint64_t offset,
                      uint64_t length, codec::ChunkCompressor& compressor) {
  Bounce bounce;
  for (uint64_t at = offset; at < offset + length; at += kPieceBytes) {
    const std::span plain(
        bounce.data(), std::min<uint64_t>(kPieceBytes, offset + length - at));
    GatherStream(list, position + at, plain);
    compressor.Add(at, plain, RunAt(list, position + at + plain.size()));
  }
}

bool ScatterCompressed(const CopyList& list, uint64_t position, uint64_t offset,
                       uint64_t length, std::span<const std::byte> chunk,
                       Stores stores, const codec::Kernels& kernels) {
  Bounce bounce;
  for (uint64_t at = offset; at < offset + length; at += kPieceBytes) {
    const std::span room(bounce.data(),
                         std::min<uint64_t>(kPieceBytes, offset + length - at));
    const std::byte* plain = codec::ExpandPiece(chunk, at, room, kernels);
    if (plain == nullptr) return false;
    ScatterStream(list, position + at, {plain, room.size()}, stores);
  }
  return true;
}

}  // namespace kvf
