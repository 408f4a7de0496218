// Copies between a list and its stream, which may be converted and compressed.
// Each piece is coded while it is in the nearest caches from its copy.
#ifndef KVFERRY_TRANSFER_STAGING_HOST_STREAM_H_
#define KVFERRY_TRANSFER_STAGING_HOST_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "transfer/plan/copy_list.h"
#include "transfer/staging/codec/chunk.h"
#include "transfer/staging/host/kernels.h"

namespace kvf {

// These two take whole elements of the stream, from `position` on.
void GatherStream(const CopyList& list, uint64_t position,
                  std::span<std::byte> staging);
void ScatterStream(const CopyList& list, uint64_t position,
                   std::span<const std::byte> staging, Stores stores);

// These two take bytes [offset, offset + length) of the chunk that begins at
// `position` in the stream. Those are whole pieces, the last perhaps short.
void GatherCompressed(const CopyList& list, uint64_t position, uint64_t offset,
                      uint64_t length, codec::ChunkCompressor& compressor);
// Returns false at the first piece that is malformed.
[[nodiscard]] bool ScatterCompressed(
    const CopyList& list, uint64_t position, uint64_t offset, uint64_t length,
    std::span<const std::byte> chunk, Stores stores,
    const codec::Kernels& kernels = codec::BestKernels());

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_STAGING_HOST_STREAM_H_
