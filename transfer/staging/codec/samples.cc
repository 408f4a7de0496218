#include "transfer/staging/codec/samples.h"

#include <algorithm>

#include "transfer/plan/chunk_stage.h"

namespace kvf::codec {

Bytes NormalValues(ElementType type, size_t length, std::mt19937_64& random,
                   float deviation) {
  std::vector<float> values(length / SizeOf(type) + 1);
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : values) value = normal(random);
  Bytes bytes(values.size() * SizeOf(type));
  BestKernels().convert(reinterpret_cast<const uint8_t*>(values.data()), {},
                        reinterpret_cast<uint8_t*>(bytes.data()), {type},
                        values.size());
  bytes.resize(length);
  return bytes;
}

Bytes MixedValues(size_t length, std::mt19937_64& random) {
  Bytes bytes;
  while (bytes.size() < length) {
    const size_t size =
        std::min<size_t>(4 * (1 + random() % 20'000), length - bytes.size());
    const size_t kind = random() % 8;
    Bytes stretch(size);
    if (kind < std::size(kElementTypeNames))
      stretch = NormalValues(static_cast<ElementType>(kind), size, random);
    for (size_t strays = kind == 7 ? 2 * size : random() % (size / 16 + 1);
         strays > 0; --strays)
      stretch[random() % size] = static_cast<std::byte>(random());
    bytes.insert(bytes.end(), stretch.begin(), stretch.end());
  }
  return bytes;
}

Bytes Compressed(std::span<const std::byte> plain, const Kernels& kernels) {
  Bytes chunk(plain.size() + kCompressionGrowth.Of(plain.size()));
  ChunkCompressor compressor(chunk.data(), plain.size(), kernels);
  for (size_t at = 0; at < plain.size(); at += kPieceBytes) {
    compressor.Add(at, plain.subspan(at, std::min<size_t>(kPieceBytes,
                                                          plain.size() - at)));
  }
  return {chunk.data(), chunk.data() + compressor.Finish()};
}

std::optional<Bytes> Expanded(std::span<const std::byte> chunk, size_t length,
                              const Kernels& kernels) {
  if (!IsPossibleLength(length, chunk.size())) return std::nullopt;
  Bytes plain;
  for (size_t at = 0; at < length; at += kPieceBytes) {
    Bytes room(std::min<size_t>(kPieceBytes, length - at));
    const std::byte* piece = ExpandPiece(chunk, at, room, kernels);
    if (piece == nullptr) return std::nullopt;
    plain.insert(plain.end(), piece, piece + room.size());
  }
  return plain;
}

}  // namespace kvf::codec
