#include <immintrin.h>

#include "transfer/staging/codec/kernels_impl.h"

namespace kvf::codec {
namespace {

// The byte shuffles for each mask of eight.
struct Shuffles {
  uint64_t keep[256];   // NOLINT(modernize-avoid-c-arrays)
  uint64_t place[256];  // NOLINT(modernize-avoid-c-arrays)
};

constexpr Shuffles kShuffles = [] {
  Shuffles all{};
  for (uint64_t mask = 0; mask < 256; ++mask) {
    for (uint64_t byte = 0, kept = 0; byte < 8; ++byte) {
      if ((mask >> byte & 1) == 0) continue;
      all.keep[mask] |= byte << 8 * kept;
      all.place[mask] |= kept++ << 8 * byte;
    }
  }
  return all;
}();

struct Avx2 {
  template <uint32_t kPlanes>
  static void ToPlanes(const uint8_t* row, uint64_t* planes) {
    const auto plane_of = [row](int half, int bit) -> uint64_t {
      const __m256i bytes =
          _mm256_load_si256(reinterpret_cast<const __m256i*>(row) + half);
      return static_cast<uint32_t>(
          _mm256_movemask_epi8(_mm256_slli_epi16(bytes, 7 - bit)));
    };
    for (uint32_t bit = 0; bit < kPlanes; ++bit)
      planes[bit] = plane_of(0, bit) | plane_of(1, bit) << 32;
  }

  template <uint32_t kPlanes>
  static void FromPlanes(const uint64_t* planes, uint8_t* row) {
    constexpr int64_t kOnes = 0x0101010101010101;
    const __m256i own_bit =
        _mm256_set1_epi64x(static_cast<int64_t>(0x8040201008040201));
    for (int64_t half = 0; half < 2; ++half) {
      const int64_t first = 4 * half * kOnes;
      const __m256i own_byte = _mm256_setr_epi64x(
          first, first + kOnes, first + 2 * kOnes, first + 3 * kOnes);
      __m256i bytes = _mm256_setzero_si256();
      for (uint32_t bit = kPlanes; bit-- > 0;) {
        const __m256i spread = _mm256_shuffle_epi8(
            _mm256_set1_epi64x(static_cast<int64_t>(planes[bit])), own_byte);
        const __m256i set =
            _mm256_cmpeq_epi8(_mm256_and_si256(spread, own_bit), own_bit);
        bytes = _mm256_sub_epi8(_mm256_add_epi8(bytes, bytes), set);
      }
      _mm256_store_si256(reinterpret_cast<__m256i*>(row) + half, bytes);
    }
  }

  static void ShuffleEight(const uint8_t* from, const uint64_t& shuffle,
                           uint8_t* to) {
    _mm_storeu_si64(
        to, _mm_shuffle_epi8(_mm_loadu_si64(from), _mm_loadu_si64(&shuffle)));
  }

  static void Keep(const uint8_t* row, uint64_t mask, uint8_t* kept) {
    for (uint32_t at = 0; at < kRowElements; at += 8) {
      const uint8_t eight = mask >> at;
      ShuffleEight(row + at, kShuffles.keep[eight], kept);
      kept += __builtin_popcount(eight);
    }
  }

  static void Place(const uint8_t* kept, uint64_t mask, uint8_t* row) {
    for (uint32_t at = 0; at < kRowElements; at += 8) {
      const uint8_t eight = mask >> at;
      ShuffleEight(kept, kShuffles.place[eight], row + at);
      kept += __builtin_popcount(eight);
    }
  }
};

}  // namespace

constinit const Kernels kAvx2Kernels = KernelsFor<Avx2>::Named("avx2");

}  // namespace kvf::codec
