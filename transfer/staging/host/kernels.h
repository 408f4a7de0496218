// The inner loops, built once for each instruction set.
#ifndef KVFERRY_TRANSFER_STAGING_HOST_KERNELS_H_
#define KVFERRY_TRANSFER_STAGING_HOST_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "transfer/plan/copy_list.h"

namespace kvf {

enum class Stores : uint8_t {
  kCached,
  // Cached too, but a long run is copied at four places at once.
  kInterleaved,
  // Past the cache. Others see them only after Kernels::fence.
  kStreaming,
};

// The running XXH3-64 of the `length` bytes that are, or will be, at `staged`.
struct HashState {
  alignas(64) uint64_t accumulators[8];
  const std::byte* staged;
  uint64_t length;
  uint64_t hashed;  // Whole cache lines.
};

struct Kernels {
  const char* name;
  void (*gather)(const Extent* runs, size_t count, std::byte* staging,
                 Stores stores);
  // It hashes each line as it passes, while the next are on their way. The
  // hash's bytes begin a cache line, and those before `staging` are there.
  void (*gather_hashed)(const Extent* runs, size_t count, std::byte* staging,
                        Stores stores, HashState& hash);
  void (*scatter)(const Extent* runs, size_t count, const std::byte* staging,
                  Stores stores);
  void (*fence)();
  void (*hash_start)(HashState& state, const std::byte* staged,
                     uint64_t length);
  // Takes in what it has not yet seen of the bytes before `end`.
  void (*hash_up_to)(HashState& state, const std::byte* end);
  // Once all the bytes are there.
  uint64_t (*hash_value)(HashState& state);
};

// Those that this processor can run, the fastest first.
std::span<const Kernels* const> SupportedKernels();

inline const Kernels& BestKernels() { return *SupportedKernels().front(); }

// Reach these through SupportedKernels. The last two exist only on x86-64.
extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_STAGING_HOST_KERNELS_H_
