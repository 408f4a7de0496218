#include "transfer/staging/codec/chunk.h"

#include <array>
#include <cstring>

#include "transfer/plan/chunk_stage.h"

namespace kvf::codec {
namespace {

static_assert(kCompressionGrowth.per_piece ==
                  kStagePieceBytes / kPieceBytes * sizeof(Entry) &&
              kCompressionGrowth.per_chunk == 3 * kAlignment);

constexpr uint64_t kPiecesPerChoice = 16;

const uint8_t* Unsigned(const std::byte* bytes) {
  return reinterpret_cast<const uint8_t*>(bytes);
}

}  // namespace

// Every gap is cleared, here and in Add, since staging holds earlier requests.
uint64_t FinishChunk(std::byte* chunk, uint64_t length, uint64_t end) {
  const uint64_t entries = PiecesIn(length) * sizeof(Entry);
  std::memset(chunk + entries, 0, DirectoryBytes(length) - entries);
  if (end != length) return end;
  std::memset(chunk + end, 0, kAlignment);
  return end + kAlignment;
}

bool IsPossibleLength(uint64_t length, uint64_t compressed_length) {
  return compressed_length > DirectoryBytes(length) &&
         compressed_length <= length + kCompressionGrowth.Of(length);
}

void ChunkCompressor::Add(uint64_t offset, std::span<const std::byte> plain,
                          Upcoming upcoming) {
  const uint8_t* bytes = Unsigned(plain.data());
  const uint64_t piece = offset / kPieceBytes;
  if (piece % kPiecesPerChoice == 0)
    mode_ = kernels_.choose_mode(bytes, plain.size());
  alignas(64) std::array<uint8_t, kPieceBytes> coded;
  Entry entry =
      kernels_.compress(bytes, plain.size(), mode_, coded.data(), upcoming);

  const uint32_t size = SectionsOf(entry, plain.size()).end;
  entry.offset = end_.fetch_add(Aligned(size));
  std::byte* to = chunk_ + entry.offset;
  std::memcpy(to, entry.mode == Mode::kRaw ? bytes : coded.data(), size);
  std::memset(to + size, 0, Aligned(size) - size);
  Write(chunk_ + piece * sizeof entry, entry);
}

const std::byte* ExpandPiece(std::span<const std::byte> chunk, uint64_t offset,
                             std::span<std::byte> room,
                             const Kernels& kernels) {
  const auto entry = Read<Entry>(&chunk[offset / kPieceBytes * sizeof(Entry)]);
  // A peer on this host could change it between the check and a second read.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (!IsSound(entry, room.size(), chunk.size())) return nullptr;
  const std::byte* coded = &chunk[entry.offset];
  if (entry.mode == Mode::kRaw) return coded;
  return kernels.expand(entry, Unsigned(coded), room.size(),
                        reinterpret_cast<uint8_t*>(room.data()))
             ? room.data()
             : nullptr;
}

}  // namespace kvf::codec
