// A descriptor list's size, and the limits on it.
#ifndef KVFERRY_TRANSFER_PLAN_MEASURE_H_
#define KVFERRY_TRANSFER_PLAN_MEASURE_H_

#include <cstdint>

#include "transfer/base/status.h"
#include "transfer/plan/limits.h"

namespace kvf {

// Arithmetic that sticks at a value beyond every limit instead of wrapping.
inline uint64_t SaturatingAdd(uint64_t a, uint64_t b) {
  return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

inline uint64_t SaturatingMultiply(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

inline uint64_t BytesOf(const kvf_strided& strided) {
  uint64_t bytes = SaturatingMultiply(strided.run, strided.offset_count);
  for (size_t i = 0; i < strided.dim_count; ++i)
    bytes = SaturatingMultiply(bytes, strided.dims[i].count);
  return bytes;
}

struct ListSize {
  uint64_t strided = 0;
  uint64_t descriptors = 0;  // Spans, and each offset of each strided one.
  uint64_t bytes = 0;
};

inline absl::Status CheckLimits(const ListSize& size) {
  const auto too_many = [](uint64_t count, uint64_t limit, const char* what) {
    return Error(KVF_RESOURCE_EXHAUSTED, count, what,
                 " are over the fixed limit of ", limit, " a write; split it");
  };
  if (size.strided > kMaxStridedDescriptors)
    return too_many(size.strided, kMaxStridedDescriptors,
                    " strided descriptors");
  if (size.descriptors > kMaxDescriptors)
    return too_many(size.descriptors, kMaxDescriptors, " descriptors");
  if (size.bytes > kMaxWriteBytes)
    return Error(KVF_OUT_OF_RANGE, "the lengths in the list overflow");
  return absl::OkStatus();
}

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_MEASURE_H_
