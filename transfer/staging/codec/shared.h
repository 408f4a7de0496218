#ifndef KVFERRY_TRANSFER_STAGING_CODEC_SHARED_H_
#define KVFERRY_TRANSFER_STAGING_CODEC_SHARED_H_

#include <cstring>

// For code that the host's kernels and the device's share. It is always
// inlined: a file built for a wider instruction set must not leave a copy that
// the linker could give to others.
#ifdef __CUDACC__
#define KVF_SHARED __host__ __device__ __forceinline__
#else
#define KVF_SHARED [[gnu::always_inline]] inline
#endif

namespace kvf::codec {

template <typename Value>
KVF_SHARED Value Read(const void* at) {
  Value value;
  memcpy(&value, at, sizeof value);
  return value;
}

template <typename Value>
KVF_SHARED void Write(void* at, Value value) {
  memcpy(at, &value, sizeof value);
}

template <typename Value>
KVF_SHARED Value Least(Value a, Value b) {
  return a < b ? a : b;
}

}  // namespace kvf::codec

#endif  // KVFERRY_TRANSFER_STAGING_CODEC_SHARED_H_
