// Converts one element. It has no branches, so that loops over it vectorise,
// and it needs the default rounding mode and subnormals.
#ifndef KVFERRY_TRANSFER_STAGING_CODEC_ROUNDING_H_
#define KVFERRY_TRANSFER_STAGING_CODEC_ROUNDING_H_

#include <cstdint>

#include "transfer/plan/element.h"
#include "transfer/staging/codec/shared.h"

namespace kvf::codec {

// Bits of a float32.
inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kInfinity = 0x7f800000;
inline constexpr uint32_t kQuietNan = 0x7fc00000;

KVF_SHARED float FloatOf(uint32_t bits) { return Read<float>(&bits); }
KVF_SHARED uint32_t BitsOf(float value) { return Read<uint32_t>(&value); }

// `kLargest` is the largest finite pattern, and `kNan` the one that is written.
template <typename Storage, uint32_t kExponent, uint32_t kLargest,
          uint32_t kNan>
struct Format {
  using Bits = Storage;

  // Both take or give the bits of a float32.

  KVF_SHARED static uint32_t Widen(uint32_t bits) {
    if constexpr (kExponent == 8) {
      return bits << kDropped;
    } else {
      const uint32_t size = bits & ~kSign;
      const uint32_t normal = (size << kDropped) + kRebias;
      const uint32_t subnormal =
          BitsOf(static_cast<float>(static_cast<int32_t>(size)) *
                 FloatOf(kRebias + (1 << 23) - (kMantissa << 23)));
      const uint32_t special =
          kHasInfinity && size == kLargest + 1 ? kInfinity : kQuietNan;
      const uint32_t finite = size >> kMantissa == 0 ? subnormal : normal;
      return (bits & kSign) << (32 - kWidth) |
             (size > kLargest ? special : finite);
    }
  }

  // To nearest even. FP8 saturates even an infinity, as GPUs do.
  KVF_SHARED static uint32_t Narrow(uint32_t bits) {
    if constexpr (kDropped == 0) {
      return bits;
    } else {
      const uint32_t size = bits & ~kSignBit;
      const uint32_t held = Least(size, (kLargest << kDropped) + kRebias);
      uint32_t narrow = (held - kRebias + (1 << (kDropped - 1)) - 1 +
                         (held >> kDropped & 1)) >>
                        kDropped;
      if constexpr (kExponent != 8) {
        // Its last bit is worth the smallest subnormal, so the sum rounds.
        constexpr uint32_t kPivot = kRebias + ((kDropped + 1) << 23);
        const uint32_t subnormal =
            BitsOf(FloatOf(held) + FloatOf(kPivot)) - kPivot;
        narrow = held < kRebias + (1 << 23) ? subnormal : narrow;
      }
      narrow = kWidth > 8 && size == kInfinity ? kLargest + 1 : narrow;
      return (bits & kSignBit) >> (32 - kWidth) |
             (size > kInfinity ? kNan : narrow);
    }
  }

 private:
  static constexpr uint32_t kWidth = 8 * sizeof(Storage);
  static constexpr uint32_t kSign = uint32_t{1} << (kWidth - 1);
  static constexpr uint32_t kMantissa = kWidth - 1 - kExponent;
  static constexpr uint32_t kDropped = 23 - kMantissa;
  static constexpr uint32_t kRebias = (128 - (1 << (kExponent - 1))) << 23;
  static constexpr bool kHasInfinity = kLargest + 1 != kNan;
};

// Calls `use` with a value of the type's Format.
template <typename Use>
KVF_SHARED auto WithFormat(ElementType type, Use use) {
  if (type == ElementType::kFloat32)
    return use(Format<uint32_t, 8, kInfinity - 1, kQuietNan>());
  if (type == ElementType::kBfloat16)
    return use(Format<uint16_t, 8, 0x7f7f, 0x7fc0>());
  if (type == ElementType::kFloat16)
    return use(Format<uint16_t, 5, 0x7bff, 0x7e00>());
  if (type == ElementType::kE4m3) return use(Format<uint8_t, 4, 0x7e, 0x7f>());
  return use(Format<uint8_t, 5, 0x7b, 0x7f>());
}

// An element at the scale `from`, at the scale `to`. What is finite stays so.
KVF_SHARED uint32_t Rescale(uint32_t bits, float from, float to) {
  const uint32_t size = bits & ~kSignBit;
  const uint32_t scaled =
      Least(BitsOf(FloatOf(size) * from / to), kInfinity - 1);
  return size >= kInfinity ? bits : (bits & kSignBit) | scaled;
}

}  // namespace kvf::codec

#endif  // KVFERRY_TRANSFER_STAGING_CODEC_ROUNDING_H_
