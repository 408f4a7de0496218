// The body of each kernels_<instruction set>.cc. The arithmetic is in plain
// loops, which the compiler vectorises. The `Isa`, in an unnamed namespace,
// supplies what it cannot, each for a row of 64 bytes:
//
//   ToPlanes<N>(row, planes)    Bit b of byte i is bit i of planes[b].
//   FromPlanes<N>(planes, row)  The reverse.
//   Keep(row, mask, kept)       Copies the bytes of the mask, closed up. It may
//                               write 64.
//   Place(kept, mask, row)      The reverse. It may read and write 64.
//
// No library template is used, as in host/kernels_impl.h.
#ifndef KVFERRY_TRANSFER_STAGING_CODEC_KERNELS_IMPL_H_
#define KVFERRY_TRANSFER_STAGING_CODEC_KERNELS_IMPL_H_

#include "transfer/staging/codec/kernels.h"
#include "transfer/staging/codec/rounding.h"

namespace kvf::codec {

// NOLINTBEGIN(modernize-avoid-c-arrays)
template <typename Isa>
class KernelsFor {
 public:
  static constexpr Kernels Named(const char* name) {
    return {name, ChooseMode, Compress, Expand, Convert};
  }

 private:
  // So many elements at a time keep every pass in the nearest cache.
  static constexpr uint32_t kTile = 1024;
  static constexpr uint32_t kMostEscapes = kPieceBytes + 2 * kRowElements;

  template <Mode kValue>
  struct Known {
    static constexpr uint32_t kWidth = WidthOf(kValue);
    static constexpr uint32_t kShift = ShiftOf(kValue);
    static constexpr uint32_t kPlanes = kCodeBits + kShift;
  };

  template <typename Use>
  static auto WithMode(Mode mode, Use use) {
    if (mode == Mode::kBfloat16) return use(Known<Mode::kBfloat16>());
    if (mode == Mode::kFloat32) return use(Known<Mode::kFloat32>());
    if (mode == Mode::kFloat16) return use(Known<Mode::kFloat16>());
    if (mode == Mode::kE4m3) return use(Known<Mode::kE4m3>());
    return use(Known<Mode::kE5m2>());
  }

  struct Estimate {
    uint8_t top;
    uint32_t cost;
  };

  static Estimate Sample(const uint8_t* plain, uint32_t length, Mode mode) {
    const uint32_t width = WidthOf(mode);
    if (length < kRowElements * width) return {0, kRawCost};
    // Exponent e is counted at e + kBelow, so that no window leaves the array.
    constexpr uint32_t kBelow = 32;
    alignas(64) uint8_t counts[kBelow + 256 + kBelow] = {};
    for (uint32_t i = 0; i < kSamples; ++i) {
      const uint8_t* element = plain + SampleAt(i, length / width) * width;
      ++counts[kBelow + (KeyAt(element, width) >> ShiftOf(mode))];
    }
    uint16_t best = 0;
    for (uint16_t highest = 0; highest < 256; ++highest) {
      uint8_t coded = 0;
      for (uint32_t i = 0; i < kEscape; ++i)
        coded += counts[kBelow + highest - i];
      const uint16_t score = coded << 8 | highest;
      best = score > best ? score : best;
    }
    const uint32_t top = (best & 0xff) + kFirstCoded;
    uint32_t near = 0;
    for (uint32_t i = 0; i < kNearDistances; ++i)
      near += counts[kBelow + top - i];
    return {static_cast<uint8_t>(top), CostOf(mode, best >> 8, near)};
  }

  static Mode ChooseMode(const uint8_t* plain, uint32_t length) {
    Mode best = Mode::kRaw;
    uint32_t least = kRawCost;
    for (uint32_t number = 1; number < kModes; ++number) {
      const auto mode = static_cast<Mode>(number);
      const uint32_t cost = Sample(plain, length, mode).cost;
      if (cost < least) best = mode;
      least = Least(least, cost);
    }
    return best;
  }

  template <typename M>
  static void Split(const uint8_t* __restrict plain, uint32_t count,
                    uint8_t top, uint8_t* __restrict rests,
                    uint8_t* __restrict low_halves, uint8_t* __restrict digits,
                    uint8_t* __restrict distances) {
    for (size_t i = 0; i < count; ++i) {
      uint8_t key = 0;
      if constexpr (M::kWidth == 1) {
        key = KeyOfByte(plain[i]);
      } else {
        const auto high = Read<uint16_t>(plain + (i + 1) * M::kWidth - 2);
        key = KeyOf(high);
        rests[i] = RestOf(high);
      }
      if constexpr (M::kWidth == 4)
        Write(low_halves + 2 * i, Read<uint16_t>(plain + 4 * i));
      distances[i] = DistanceOf(key, M::kShift, top);
      digits[i] = DigitOf(key, M::kShift, distances[i]);
    }
  }

  template <typename M>
  static void Join(const uint8_t* __restrict rests,
                   const uint8_t* __restrict low_halves,
                   const uint8_t* __restrict digits,
                   const uint8_t* __restrict distances, uint32_t count,
                   uint8_t top, uint8_t* __restrict plain) {
    for (size_t i = 0; i < count; ++i) {
      const uint8_t key = KeyOfDigit(digits[i], distances[i], M::kShift, top);
      if constexpr (M::kWidth == 1) {
        plain[i] = ByteOfKey(key);
      } else {
        Write(plain + (i + 1) * M::kWidth - 2, Joined(key, rests[i]));
      }
      if constexpr (M::kWidth == 4)
        Write(plain + 4 * i, Read<uint16_t>(low_halves + 2 * i));
    }
  }

  // Writes the rests and the planes. Returns how many distances escaped.
  template <typename M>
  static uint32_t CompressRows(const uint8_t* plain, const Sections& at,
                               uint8_t top, uint8_t* coded, uint8_t* escaped,
                               Upcoming upcoming) {
    alignas(64) uint8_t digits[kTile];
    alignas(64) uint8_t distances[kTile];
    uint8_t* next_planes = coded + at.planes;
    uint32_t escapes = 0;
    for (size_t first = 0; first < at.elements; first += kTile) {
      const uint32_t count = Least<uint32_t>(kTile, at.elements - first);
      Split<M>(plain + first * M::kWidth, count, top, coded + first,
               coded + (M::kWidth == 4 ? at.low_halves + 2 * first : 0), digits,
               distances);
      for (uint32_t row = 0; row < count; row += kRowElements) {
        const size_t ahead = (first + row) * M::kWidth;
        if (ahead < upcoming.length) {
          for (size_t line = 0; line < M::kWidth; ++line)
            __builtin_prefetch(upcoming.bytes + ahead + line * kRowElements, 0,
                               2);
        }
        uint64_t planes[M::kPlanes];
        Isa::template ToPlanes<M::kPlanes>(digits + row, planes);
        for (const uint64_t plane : planes) {
          Write(next_planes, plane);
          next_planes += sizeof plane;
        }
        const uint64_t mask = planes[0] & planes[1] & planes[2];
        Isa::Keep(distances + row, mask, escaped + escapes);
        escapes += __builtin_popcountll(mask);
      }
    }
    return escapes;
  }

  template <typename M>
  static bool ExpandRows(const uint8_t* coded, const Entry& entry,
                         const Sections& at, const uint8_t* escaped,
                         uint8_t* plain) {
    alignas(64) uint8_t digits[kTile];
    alignas(64) uint8_t distances[kTile] = {};
    const uint8_t* next_planes = coded + at.planes;
    uint32_t escapes = 0;
    for (size_t first = 0; first < at.elements; first += kTile) {
      const uint32_t count = Least<uint32_t>(kTile, at.elements - first);
      for (uint32_t row = 0; row < count; row += kRowElements) {
        uint64_t planes[M::kPlanes];
        for (uint64_t& plane : planes) {
          plane = Read<uint64_t>(next_planes);
          next_planes += sizeof plane;
        }
        Isa::template FromPlanes<M::kPlanes>(planes, digits + row);
        const uint64_t mask = planes[0] & planes[1] & planes[2];
        Isa::Place(escaped + escapes, mask, distances + row);
        escapes += __builtin_popcountll(mask);
        if (escapes > entry.escapes) return false;
      }
      Join<M>(coded + first,
              coded + (M::kWidth == 4 ? at.low_halves + 2 * first : 0), digits,
              distances, count, entry.top, plain + first * M::kWidth);
    }
    return escapes == entry.escapes;
  }

  static uint32_t CountFar(const uint8_t* escaped, uint32_t escapes) {
    uint16_t far = 0;
    for (uint32_t i = 0; i < escapes; ++i)
      far += escaped[i] >= kNearDistances ? 1 : 0;
    return far;
  }

  static void PackNibbles(const uint8_t* __restrict escaped, size_t bytes,
                          uint8_t* __restrict nibbles) {
    for (size_t i = 0; i < bytes; ++i)
      nibbles[i] = NibbleOf(escaped[2 * i]) | NibbleOf(escaped[2 * i + 1]) << 4;
  }

  static void UnpackNibbles(const uint8_t* __restrict nibbles, size_t bytes,
                            uint8_t* __restrict escaped) {
    for (size_t i = 0; i < bytes; ++i) {
      escaped[2 * i] = DistanceOfNibble(nibbles[i] & 15);
      escaped[2 * i + 1] = DistanceOfNibble(nibbles[i] >> 4);
    }
  }

  static Entry Compress(const uint8_t* plain, uint32_t length, Mode mode,
                        uint8_t* coded, Upcoming upcoming) {
    if (mode == Mode::kRaw) return {};
    Entry entry{.mode = mode, .top = Sample(plain, length, mode).top};
    Sections at = SectionsOf(entry, length);
    alignas(64) uint8_t escaped[kMostEscapes];
    entry.escapes = WithMode(mode, [&]<typename M>(M) {
      return CompressRows<M>(plain, at, entry.top, coded, escaped, upcoming);
    });
    entry.far_escapes = CountFar(escaped, entry.escapes);
    at = SectionsOf(entry, length);
    if (at.end >= length) return {};

    escaped[entry.escapes] = 0;
    PackNibbles(escaped, at.far_bytes - at.nibbles, coded + at.nibbles);
    for (uint32_t i = 0, next = at.far_bytes; next < at.tail; ++i) {
      coded[next] = escaped[i];
      next += escaped[i] >= kNearDistances ? 1 : 0;
    }
    const uint32_t tail = at.end - at.tail;
    memcpy(coded + at.tail, plain + length - tail, tail);
    return entry;
  }

  static bool Expand(const Entry& entry, const uint8_t* coded, uint32_t length,
                     uint8_t* plain) {
    const Sections at = SectionsOf(entry, length);
    alignas(64) uint8_t escaped[kMostEscapes];
    UnpackNibbles(coded + at.nibbles, at.far_bytes - at.nibbles, escaped);
    memset(escaped + entry.escapes, 0, kRowElements);
    if (CountFar(escaped, entry.escapes) != entry.far_escapes) return false;
    for (uint32_t i = 0, next = at.far_bytes; next < at.tail; ++i) {
      if (escaped[i] >= kNearDistances) escaped[i] = coded[next++];
    }
    const uint32_t tail = at.end - at.tail;
    memcpy(plain + length - tail, coded + at.tail, tail);
    return WithMode(entry.mode, [&]<typename M>(M) {
      return ExpandRows<M>(coded, entry, at, escaped, plain);
    });
  }

  template <typename Format>
  static void Widen(const uint8_t* __restrict from, size_t count,
                    uint32_t* __restrict values) {
    using Bits = Format::Bits;
    for (size_t i = 0; i < count; ++i)
      values[i] = Format::Widen(Read<Bits>(from + i * sizeof(Bits)));
  }

  template <typename Format>
  static void Narrow(const uint32_t* __restrict values, size_t count,
                     uint8_t* __restrict to) {
    using Bits = Format::Bits;
    for (size_t i = 0; i < count; ++i)
      Write<Bits>(to + i * sizeof(Bits), Format::Narrow(values[i]));
  }

  static void Convert(const uint8_t* from, Encoding from_encoding, uint8_t* to,
                      Encoding to_encoding, size_t elements) {
    alignas(64) uint32_t values[kTile];
    for (size_t first = 0; first < elements; first += kTile) {
      const size_t count = Least<size_t>(kTile, elements - first);
      WithFormat(from_encoding.type, [&]<typename F>(F) {
        Widen<F>(from + first * sizeof(typename F::Bits), count, values);
      });
      if (from_encoding.scale != 1 || to_encoding.scale != 1) {
        for (size_t i = 0; i < count; ++i)
          values[i] =
              Rescale(values[i], from_encoding.scale, to_encoding.scale);
      }
      WithFormat(to_encoding.type, [&]<typename F>(F) {
        Narrow<F>(values, count, to + first * sizeof(typename F::Bits));
      });
    }
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace kvf::codec

#endif  // KVFERRY_TRANSFER_STAGING_CODEC_KERNELS_IMPL_H_
