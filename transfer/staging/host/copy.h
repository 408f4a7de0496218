// Synchronous copies between a list of host memory and staging.
#ifndef KVFERRY_TRANSFER_STAGING_HOST_COPY_H_
#define KVFERRY_TRANSFER_STAGING_HOST_COPY_H_

#include <cstddef>
#include <cstdint>

#include "transfer/plan/copy_list.h"
#include "transfer/staging/host/kernels.h"

namespace kvf {

// Both move bytes [position, position + length) of the list, which has them.
// Streamed stores are fenced before they return.

// `hash`, if given, is of the bytes around these, and those before are there.
void Gather(const CopyList& list, uint64_t position, uint64_t length,
            std::byte* staging, Stores stores = Stores::kCached,
            HashState* hash = nullptr, const Kernels& kernels = BestKernels());

void Scatter(const CopyList& list, uint64_t position, uint64_t length,
             const std::byte* staging, Stores stores = Stores::kCached,
             const Kernels& kernels = BestKernels());

// XXH3-64.
uint64_t Checksum(const std::byte* bytes, size_t length);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_STAGING_HOST_COPY_H_
