#include <immintrin.h>

#include "transfer/staging/codec/kernels_impl.h"

namespace kvf::codec {
namespace {

struct Avx512 {
  static __m512i Bit(uint32_t bit) {
    return _mm512_set1_epi8(static_cast<char>(1 << bit));
  }

  template <uint32_t kPlanes>
  static void ToPlanes(const uint8_t* row, uint64_t* planes) {
    const __m512i bytes = _mm512_load_si512(row);
    for (uint32_t bit = 0; bit < kPlanes; ++bit)
      planes[bit] = _mm512_test_epi8_mask(bytes, Bit(bit));
  }

  template <uint32_t kPlanes>
  static void FromPlanes(const uint64_t* planes, uint8_t* row) {
    __m512i bytes = _mm512_setzero_si512();
    for (uint32_t bit = 0; bit < kPlanes; ++bit)
      bytes = _mm512_mask_add_epi8(bytes, planes[bit], bytes, Bit(bit));
    _mm512_store_si512(row, bytes);
  }

  // The forms that go straight to memory are slow on AMD's processors.
  static void Keep(const uint8_t* row, uint64_t mask, uint8_t* kept) {
    const __m512i bytes = _mm512_load_si512(row);
    _mm512_storeu_si512(kept, _mm512_mask_compress_epi8(bytes, mask, bytes));
  }

  static void Place(const uint8_t* kept, uint64_t mask, uint8_t* row) {
    const __m512i bytes = _mm512_loadu_si512(kept);
    _mm512_store_si512(row, _mm512_mask_expand_epi8(bytes, mask, bytes));
  }
};

}  // namespace

constinit const Kernels kAvx512Kernels = KernelsFor<Avx512>::Named("avx512");

}  // namespace kvf::codec
