// A compressed chunk. docs/compression.md explains it.
//
// The chunk is cut into pieces, each coded alone. A directory comes first, with
// an entry for each, and then the pieces in any order.
#ifndef KVFERRY_TRANSFER_STAGING_CODEC_FORMAT_H_
#define KVFERRY_TRANSFER_STAGING_CODEC_FORMAT_H_

#include <cstdint>

#include "transfer/staging/codec/shared.h"

namespace kvf::codec {

inline constexpr uint32_t kPieceBytes = 16 << 10;
inline constexpr uint32_t kAlignment = 16;
// A row's elements have one 64-bit word for each bit of their digits.
inline constexpr uint32_t kRowElements = 64;

// What a piece's elements are taken for. Any bytes survive any mode.
enum class Mode : uint8_t { kRaw, kBfloat16, kFloat32, kFloat16, kE4m3, kE5m2 };
inline constexpr uint32_t kModes = 6;

KVF_SHARED constexpr uint32_t WidthOf(Mode mode) {
  if (mode == Mode::kFloat32) return 4;
  return mode == Mode::kBfloat16 || mode == Mode::kFloat16 ? 2 : 1;
}

// How many of a key's bits lie below its exponent.
KVF_SHARED constexpr uint32_t ShiftOf(Mode mode) {
  if (mode == Mode::kE4m3) return 4;
  return mode == Mode::kFloat16 || mode == Mode::kE5m2 ? 3 : 0;
}

// An element's key is the eight bits after its sign, and its rest is the sign
// and the next seven. Both come from its last two bytes. A one-byte element is
// all key.
KVF_SHARED uint8_t KeyOf(uint16_t high) { return high >> 7; }
KVF_SHARED uint8_t RestOf(uint16_t high) {
  return (high >> 8 & 0x80) | (high & 0x7f);
}
KVF_SHARED uint16_t Joined(uint8_t key, uint8_t rest) {
  return (rest & 0x80) << 8 | key << 7 | (rest & 0x7f);
}
KVF_SHARED uint8_t KeyOfByte(uint8_t byte) { return byte << 1 | byte >> 7; }
KVF_SHARED uint8_t ByteOfKey(uint8_t key) { return key >> 1 | key << 7; }
KVF_SHARED uint8_t KeyAt(const uint8_t* element, uint32_t width) {
  return width == 1 ? KeyOfByte(*element)
                    : KeyOf(Read<uint16_t>(element + width - 2));
}

// An exponent is coded by its distance below the piece's `top`. Seven distances
// have a code of three bits. The others escape to a nibble, and those that have
// no nibble escape again, to a byte.
inline constexpr uint32_t kCodeBits = 3;
inline constexpr uint8_t kFirstCoded = 4;
inline constexpr uint8_t kEscape = 7;
inline constexpr uint8_t kFarEscape = 15;
inline constexpr uint8_t kNearDistances = kEscape + kFarEscape;

KVF_SHARED uint8_t DistanceOf(uint8_t key, uint32_t shift, uint8_t top) {
  return top - (key >> shift);
}
// The code, and above it the key's bits that are no part of the exponent.
KVF_SHARED uint8_t DigitOf(uint8_t key, uint32_t shift, uint8_t distance) {
  return Least<uint8_t>(distance - kFirstCoded, kEscape) |
         (key & ((1 << shift) - 1)) << kCodeBits;
}
KVF_SHARED uint8_t NibbleOf(uint8_t distance) {
  const uint8_t beyond = Least<uint8_t>(distance - kEscape, kFarEscape);
  return distance < kFirstCoded ? distance : beyond;
}
KVF_SHARED uint8_t DistanceOfNibble(uint8_t nibble) {
  return nibble < kFirstCoded ? nibble : nibble + kEscape;
}
// `escaped` is the distance, if the digit has none.
KVF_SHARED uint8_t KeyOfDigit(uint8_t digit, uint8_t escaped, uint32_t shift,
                              uint8_t top) {
  const uint8_t code = digit & kEscape;
  const uint8_t distance = code == kEscape ? escaped : code + kFirstCoded;
  return static_cast<uint8_t>(top - distance) << shift | digit >> kCodeBits;
}

// Between eight digits, one to a byte, and their byte of one plane.
KVF_SHARED uint8_t PlaneOfDigits(uint64_t digits, uint32_t bit) {
  return (digits >> bit & 0x0101010101010101) * 0x0102040810204080 >> 56;
}
KVF_SHARED uint64_t DigitsOfPlane(uint8_t plane, uint32_t bit) {
  const uint64_t apart =
      plane * uint64_t{0x0101010101010101} & 0x8040201008040201;
  return ((apart + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101) << bit;
}

struct Entry {
  uint32_t offset;  // Of the piece, in the chunk.
  uint16_t escapes;
  uint16_t far_escapes;
  Mode mode;
  uint8_t top;
  uint16_t zero;
};
static_assert(sizeof(Entry) == 12);

// Where the parts of a coded piece begin. The rests are at 0.
struct Sections {
  uint32_t elements;  // Whole rows.
  uint32_t planes_in_row;
  uint32_t low_halves;  // Of four-byte elements, as they are.
  uint32_t planes;
  uint32_t nibbles;
  uint32_t far_bytes;
  uint32_t tail;  // The bytes after the last row, as they are.
  uint32_t end;
};

// For a piece that is `length` bytes when plain.
KVF_SHARED Sections SectionsOf(const Entry& entry, uint32_t length) {
  const uint32_t width = WidthOf(entry.mode);
  Sections at{};
  if (entry.mode != Mode::kRaw)
    at.elements = length / width / kRowElements * kRowElements;
  at.planes_in_row = kCodeBits + ShiftOf(entry.mode);
  at.low_halves = at.elements;
  at.planes = at.elements * (width - 1);
  at.nibbles = at.planes + at.elements / 8 * at.planes_in_row;
  at.far_bytes = at.nibbles + (entry.escapes + 1) / 2;
  at.tail = at.far_bytes + entry.far_escapes;
  at.end = at.tail + length - at.elements * width;
  return at;
}

KVF_SHARED constexpr uint64_t Aligned(uint64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}
KVF_SHARED constexpr uint64_t PiecesIn(uint64_t length) {
  return (length + kPieceBytes - 1) / kPieceBytes;
}
KVF_SHARED constexpr uint64_t DirectoryBytes(uint64_t length) {
  return Aligned(PiecesIn(length) * sizeof(Entry));
}

// Whether a peer's entry describes a piece that lies inside its chunk, and is
// no longer than it would be plain.
KVF_SHARED bool IsSound(const Entry& entry, uint32_t length,
                        uint64_t compressed_length) {
  if (static_cast<uint32_t>(entry.mode) >= kModes || entry.zero != 0 ||
      entry.offset % kAlignment != 0)
    return false;
  const Sections at = SectionsOf(entry, length);
  return entry.escapes <= at.elements && entry.far_escapes <= entry.escapes &&
         at.end <= length &&
         entry.offset + Aligned(at.end) <= compressed_length;
}

// An encoder chooses the mode and the top from these elements of a piece. The
// step is odd, so that they lie at all places in a head.
inline constexpr uint32_t kSamples = 64;
KVF_SHARED uint32_t SampleAt(uint32_t sample, uint32_t elements) {
  const uint32_t step = ((elements / kSamples) - 1) | 1;
  return sample * step;
}

// The bits that 4 * kSamples bytes would take, if so many samples have a code,
// and so many a code or a nibble.
KVF_SHARED uint32_t CostOf(Mode mode, uint32_t coded, uint32_t near) {
  const uint32_t width = WidthOf(mode);
  const uint32_t fixed = 8 * (width - 1) + kCodeBits + ShiftOf(mode);
  return (kSamples * fixed + 4 * (kSamples - coded) + 8 * (kSamples - near)) *
         (4 / width);
}
inline constexpr uint32_t kRawCost = 32 * kSamples;

}  // namespace kvf::codec

#endif  // KVFERRY_TRANSFER_STAGING_CODEC_FORMAT_H_
