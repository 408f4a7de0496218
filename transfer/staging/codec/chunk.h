#ifndef KVFERRY_TRANSFER_STAGING_CODEC_CHUNK_H_
#define KVFERRY_TRANSFER_STAGING_CODEC_CHUNK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "transfer/staging/codec/kernels.h"

namespace kvf::codec {

// Ends a chunk of `length` plain bytes whose pieces reach as far as `end`.
// Returns its compressed length. That is never `length`, which is how a
// receiver tells the two apart.
uint64_t FinishChunk(std::byte* chunk, uint64_t length, uint64_t end);

// Whether a chunk of `length` plain bytes can have that compressed length.
bool IsPossibleLength(uint64_t length, uint64_t compressed_length);

// Builds a compressed chunk from its pieces, in any order, on any threads.
class ChunkCompressor {
 public:
  // `chunk` has room for `length` bytes and their kCompressionGrowth.
  ChunkCompressor(std::byte* chunk, uint64_t length,
                  const Kernels& kernels = BestKernels())
      : kernels_(kernels),
        chunk_(chunk),
        length_(length),
        end_(DirectoryBytes(length)) {}

  // `plain` is the piece that begins `offset` bytes into the plain chunk.
  void Add(uint64_t offset, std::span<const std::byte> plain,
           Upcoming upcoming = {});
  // As FinishChunk, once every piece has been added.
  uint64_t Finish() { return FinishChunk(chunk_, length_, end_); }

 private:
  const Kernels& kernels_;
  std::byte* chunk_;
  uint64_t length_;
  std::atomic<uint64_t> end_;
  std::atomic<Mode> mode_ = Mode::kRaw;  // Neighbours mostly share one.
};

// The piece of `room.size()` bytes that begins `offset` bytes into the plain
// chunk: in `room`, or where it lies. Null if it is malformed. The chunk's
// length is a possible one, and its bytes may be anything.
const std::byte* ExpandPiece(std::span<const std::byte> chunk, uint64_t offset,
                             std::span<std::byte> room,
                             const Kernels& kernels = BestKernels());

}  // namespace kvf::codec

#endif  // KVFERRY_TRANSFER_STAGING_CODEC_CHUNK_H_
