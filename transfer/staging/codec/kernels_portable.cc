#include "transfer/staging/codec/kernels_impl.h"

namespace kvf::codec {
namespace {

struct Portable {
  template <uint32_t kPlanes>
  static void ToPlanes(const uint8_t* row, uint64_t* planes) {
    for (uint32_t bit = 0; bit < kPlanes; ++bit) {
      planes[bit] = 0;
      for (uint32_t at = 0; at < kRowElements; at += 8)
        planes[bit] |= uint64_t{PlaneOfDigits(Read<uint64_t>(row + at), bit)}
                       << at;
    }
  }

  template <uint32_t kPlanes>
  static void FromPlanes(const uint64_t* planes, uint8_t* row) {
    for (uint32_t at = 0; at < kRowElements; at += 8) {
      uint64_t digits = 0;
      for (uint32_t bit = 0; bit < kPlanes; ++bit)
        digits |= DigitsOfPlane(planes[bit] >> at, bit);
      Write(row + at, digits);
    }
  }

  static void Keep(const uint8_t* row, uint64_t mask, uint8_t* kept) {
    for (; mask != 0; mask &= mask - 1) *kept++ = row[__builtin_ctzll(mask)];
  }

  static void Place(const uint8_t* kept, uint64_t mask, uint8_t* row) {
    for (; mask != 0; mask &= mask - 1) row[__builtin_ctzll(mask)] = *kept++;
  }
};

}  // namespace

constinit const Kernels kPortableKernels =
    KernelsFor<Portable>::Named("portable");

}  // namespace kvf::codec
