// For tests and benchmarks: values to compress, and whole chunks in one call.
#ifndef KVFERRY_TRANSFER_STAGING_CODEC_SAMPLES_H_
#define KVFERRY_TRANSFER_STAGING_CODEC_SAMPLES_H_

#include <optional>
#include <random>
#include <span>
#include <vector>

#include "transfer/staging/codec/chunk.h"

namespace kvf::codec {

using Bytes = std::vector<std::byte>;

// Normally distributed elements, cut off after `length` bytes.
Bytes NormalValues(ElementType type, size_t length, std::mt19937_64& random,
                   float deviation = 1);
// Stretches of every type, of zeros and of noise, with stray bytes among them.
Bytes MixedValues(size_t length, std::mt19937_64& random);

Bytes Compressed(std::span<const std::byte> plain,
                 const Kernels& kernels = BestKernels());
// Nothing, if it is malformed.
std::optional<Bytes> Expanded(std::span<const std::byte> chunk, size_t length,
                              const Kernels& kernels = BestKernels());

}  // namespace kvf::codec

#endif  // KVFERRY_TRANSFER_STAGING_CODEC_SAMPLES_H_
