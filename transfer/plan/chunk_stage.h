#ifndef KVFERRY_TRANSFER_PLAN_CHUNK_STAGE_H_
#define KVFERRY_TRANSFER_PLAN_CHUNK_STAGE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace kvf {

// A stage takes a chunk this much at a time, so that each piece is still in the
// cache from the copy before it, or for the copy after.
inline constexpr uint64_t kStagePieceBytes = 64 << 10;

// What a stage appends to a chunk.
struct Growth {
  uint64_t per_chunk = 0;
  uint64_t per_piece = 0;

  constexpr uint64_t Of(uint64_t length) const {
    return per_chunk +
           per_piece * ((length + kStagePieceBytes - 1) / kStagePieceBytes);
  }
  // The length that grows to `grown`, if there is one.
  constexpr std::optional<uint64_t> Before(uint64_t grown) const {
    if (grown <= per_chunk + per_piece) return std::nullopt;
    const uint64_t step = kStagePieceBytes + per_piece;
    const uint64_t rest = grown - per_chunk;
    const uint64_t length = rest - per_piece * ((rest + step - 1) / step);
    return length + Of(length) == grown ? std::optional(length) : std::nullopt;
  }
  // At least what this and then `next` add, while both are small.
  constexpr Growth Then(Growth next) const {
    if (per_chunk + per_piece == 0) return next;
    return {per_chunk + next.per_chunk + next.per_piece,
            per_piece + next.per_piece + (next.per_piece > 0 ? 1 : 0)};
  }
};

// The most that compression adds, to bytes that it cannot shorten.
inline constexpr Growth kCompressionGrowth = {.per_chunk = 48, .per_piece = 48};

// Work on one chunk in its staging, between the gather and the wire, and undone
// between the wire and the scatter. Its pieces may run in any order, and on any
// threads at once. It needs no heap.
class ChunkStage {
 public:
  virtual ~ChunkStage() = default;

  // Both take bytes [offset, offset + length) of `chunk`, which has room after
  // it for what the stage appends. Those are whole pieces, the last of which
  // may be short.
  virtual void Apply(std::span<std::byte> chunk, uint64_t offset,
                     uint64_t length) const = 0;
  // After false, nothing may be read from those bytes.
  [[nodiscard]] virtual bool Undo(std::span<std::byte> chunk, uint64_t offset,
                                  uint64_t length) const = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_CHUNK_STAGE_H_
