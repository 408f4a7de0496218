#ifndef KVFERRY_TRANSFER_PLAN_CHUNK_STAGE_H_
#define KVFERRY_TRANSFER_PLAN_CHUNK_STAGE_H_

#include <cstddef>
#include <cstdint>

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
};

// Work on one chunk in its staging, between the gather and the wire, and undone
// between the wire and the scatter. Its pieces may run in any order, and on any
// threads at once. It needs no heap.
class ChunkStage {
 public:
  virtual ~ChunkStage() = default;

  // Both take bytes [offset, offset + length) of the chunk that lies at
  // `chunk`. Those are whole pieces, the last of which may be short.
  virtual void Apply(std::byte* chunk, uint64_t offset,
                     uint64_t length) const = 0;
  // After false, nothing may be read from those bytes.
  [[nodiscard]] virtual bool Undo(std::byte* chunk, uint64_t offset,
                                  uint64_t length) const = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_CHUNK_STAGE_H_
