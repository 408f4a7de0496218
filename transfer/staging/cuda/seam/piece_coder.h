// A block compresses or expands one piece in shared memory, in the format of
// codec/format.h. transcode.h says what a `Block` is.
#ifndef KVFERRY_TRANSFER_STAGING_CUDA_SEAM_PIECE_CODER_H_
#define KVFERRY_TRANSFER_STAGING_CUDA_SEAM_PIECE_CODER_H_

#include "transfer/staging/codec/format.h"

namespace kvf::cuda {

inline constexpr uint32_t kCoderThreads = 128;

// NOLINTBEGIN(modernize-avoid-c-arrays)
struct Workspace {
  alignas(16) uint8_t plain[codec::kPieceBytes];
  alignas(16) uint8_t coded[codec::kPieceBytes];
  uint32_t exponents[codec::kModes - 1][256];  // How many samples have each.
  uint32_t cheapest;  // A cost, a mode and a top, in that order.
  // In each thread's rows.
  uint32_t escapes[kCoderThreads];
  uint32_t far_escapes[kCoderThreads];
  codec::Entry entry;
};
// NOLINTEND(modernize-avoid-c-arrays)

// Threads take turns at eight elements, which make a byte of each plane. The
// escapes are in order, so for those each thread has rows of its own.
template <typename Block>
class PieceCoder {
 public:
  KVF_SHARED PieceCoder(Block& block, Workspace& shared, uint32_t length)
      : block_(block), shared_(shared), length_(length) {}

  // From `plain` to `coded`, unless the entry is raw. Whichever holds the piece
  // is padded with zeros.
  KVF_SHARED codec::Entry Compress() {
    Use(Choose());
    if (entry_.mode == codec::Mode::kRaw) return entry_;
    block_.Each([&](uint32_t thread) {
      for (uint32_t first = 8 * thread; first < at_.elements;
           first += 8 * kCoderThreads)
        SplitEight(first);
    });
    block_.Each([&](uint32_t thread) {
      shared_.escapes[thread] = shared_.far_escapes[thread] = 0;
      ForEachEscape(thread, [&](uint32_t element) {
        ++shared_.escapes[thread];
        if (DistanceAt(element) >= codec::kNearDistances)
          ++shared_.far_escapes[thread];
      });
    });
    entry_.escapes = Before(shared_.escapes, kCoderThreads);
    entry_.far_escapes = Before(shared_.far_escapes, kCoderThreads);
    Use(entry_);
    if (at_.end >= length_) return {};
    WriteEscapesAndTail();
    return entry_;
  }

  // From `coded` to `plain`. As Kernels::expand.
  KVF_SHARED bool Expand(const codec::Entry& entry) {
    Use(entry);
    block_.Each([&](uint32_t thread) {
      shared_.escapes[thread] = 0;
      ForEachEscape(thread, [&](uint32_t) { ++shared_.escapes[thread]; });
    });
    if (Before(shared_.escapes, kCoderThreads) != entry.escapes) return false;
    block_.Each([&](uint32_t thread) {
      const uint32_t first = Before(shared_.escapes, thread);
      shared_.far_escapes[thread] = 0;
      for (uint32_t i = 0; i < shared_.escapes[thread]; ++i)
        if (NibbleAt(first + i) == codec::kFarEscape)
          ++shared_.far_escapes[thread];
    });
    if (Before(shared_.far_escapes, kCoderThreads) != entry.far_escapes)
      return false;
    // Each distance waits in its element's place.
    block_.Each([&](uint32_t thread) {
      uint32_t next = Before(shared_.escapes, thread);
      uint32_t next_far = at_.far_bytes + Before(shared_.far_escapes, thread);
      ForEachEscape(thread, [&](uint32_t element) {
        const uint8_t nibble = NibbleAt(next++);
        *ElementAt(element) = nibble == codec::kFarEscape
                                  ? shared_.coded[next_far++]
                                  : codec::DistanceOfNibble(nibble);
      });
    });
    block_.Each([&](uint32_t thread) {
      for (uint32_t first = 8 * thread; first < at_.elements;
           first += 8 * kCoderThreads)
        JoinEight(first);
      for (uint32_t i = thread; at_.tail + i < at_.end; i += kCoderThreads)
        ElementAt(at_.elements)[i] = shared_.coded[at_.tail + i];
    });
    return true;
  }

 private:
  static constexpr uint32_t kRowsEach =
      codec::kPieceBytes / codec::kRowElements / kCoderThreads;

  KVF_SHARED void Use(const codec::Entry& entry) {
    entry_ = entry;
    at_ = codec::SectionsOf(entry, length_);
    width_ = codec::WidthOf(entry.mode);
    shift_ = codec::ShiftOf(entry.mode);
  }

  KVF_SHARED codec::Entry Choose() {
    constexpr uint32_t kCandidates = (codec::kModes - 1) * 256;
    block_.Each([&](uint32_t thread) {
      for (uint32_t i = thread; i < kCandidates; i += kCoderThreads)
        shared_.exponents[i / 256][i % 256] = 0;
      if (length_ + thread < codec::Aligned(length_))
        shared_.plain[length_ + thread] = 0;
      if (thread == 0) shared_.cheapest = codec::kRawCost << 16;
    });
    block_.Each([&](uint32_t thread) {
      for (uint32_t i = thread; i < (codec::kModes - 1) * codec::kSamples;
           i += kCoderThreads)
        CountSample(i / codec::kSamples, i % codec::kSamples);
    });
    block_.Each([&](uint32_t thread) {
      for (uint32_t i = thread; i < kCandidates; i += kCoderThreads)
        Consider(i / 256, i % 256);
    });
    codec::Entry entry{};
    entry.mode = static_cast<codec::Mode>(shared_.cheapest >> 8 & 0xff);
    entry.top = shared_.cheapest & 0xff;
    return entry;
  }

  // In these two, `kind` is one less than a mode.
  KVF_SHARED void CountSample(uint32_t kind, uint32_t sample) {
    const auto mode = static_cast<codec::Mode>(kind + 1);
    const uint32_t width = codec::WidthOf(mode);
    if (length_ < codec::kRowElements * width) return;
    const uint8_t key = codec::KeyAt(
        shared_.plain + codec::SampleAt(sample, length_ / width) * width,
        width);
    block_.Add(shared_.exponents[kind][key >> codec::ShiftOf(mode)], 1);
  }

  // `highest` is the highest exponent that would have a code.
  KVF_SHARED void Consider(uint32_t kind, uint32_t highest) {
    if (shared_.exponents[kind][highest] == 0) return;
    const uint8_t top = highest + codec::kFirstCoded;
    uint32_t coded = 0;
    uint32_t near = 0;
    for (uint8_t distance = 0; distance < codec::kNearDistances; ++distance) {
      const uint32_t count = shared_.exponents[kind][(top - distance) & 0xff];
      near += count;
      if (codec::DigitOf(0, 0, distance) != codec::kEscape) coded += count;
    }
    const uint32_t cost =
        codec::CostOf(static_cast<codec::Mode>(kind + 1), coded, near);
    block_.Min(shared_.cheapest, cost << 16 | (kind + 1) << 8 | top);
  }

  KVF_SHARED uint8_t* ElementAt(uint32_t element) const {
    return shared_.plain + element * width_;
  }
  KVF_SHARED uint8_t DistanceAt(uint32_t element) const {
    return codec::DistanceOf(codec::KeyAt(ElementAt(element), width_), shift_,
                             entry_.top);
  }
  // The byte of a plane that holds this element's bit.
  KVF_SHARED uint8_t& PlaneByte(uint32_t element, uint32_t bit) const {
    const uint32_t row = element / codec::kRowElements;
    return shared_.coded[at_.planes + (row * at_.planes_in_row + bit) * 8 +
                         element / 8 % 8];
  }
  KVF_SHARED uint8_t NibbleAt(uint32_t escape) const {
    return shared_.coded[at_.nibbles + escape / 2] >> escape % 2 * 4 & 15;
  }
  KVF_SHARED static uint32_t Before(const uint32_t* counts, uint32_t thread) {
    uint32_t sum = 0;
    for (uint32_t i = 0; i < thread; ++i) sum += counts[i];
    return sum;
  }

  template <typename Visit>
  KVF_SHARED void ForEachEscape(uint32_t thread, Visit visit) const {
    constexpr uint32_t kElements = kRowsEach * codec::kRowElements;
    const uint32_t end = codec::Least(at_.elements, (thread + 1) * kElements);
    for (uint32_t first = thread * kElements; first < end; first += 8) {
      uint32_t mask =
          PlaneByte(first, 0) & PlaneByte(first, 1) & PlaneByte(first, 2);
      for (uint32_t element = first; mask != 0; mask >>= 1, ++element)
        if ((mask & 1) != 0) visit(element);
    }
  }

  KVF_SHARED void SplitEight(uint32_t first) {
    uint64_t digits = 0;
    for (uint32_t i = first; i < first + 8; ++i) {
      const uint8_t* element = ElementAt(i);
      const uint8_t digit =
          codec::DigitOf(codec::KeyAt(element, width_), shift_, DistanceAt(i));
      digits |= uint64_t{digit} << 8 * (i - first);
      if (width_ > 1)
        shared_.coded[i] =
            codec::RestOf(codec::Read<uint16_t>(element + width_ - 2));
      if (width_ == 4)
        codec::Write(shared_.coded + at_.low_halves + 2 * i,
                     codec::Read<uint16_t>(element));
    }
    for (uint32_t bit = 0; bit < at_.planes_in_row; ++bit)
      PlaneByte(first, bit) = codec::PlaneOfDigits(digits, bit);
  }

  KVF_SHARED void JoinEight(uint32_t first) {
    uint64_t digits = 0;
    for (uint32_t bit = 0; bit < at_.planes_in_row; ++bit)
      digits |= codec::DigitsOfPlane(PlaneByte(first, bit), bit);
    for (uint32_t i = first; i < first + 8; ++i, digits >>= 8) {
      uint8_t* element = ElementAt(i);
      const uint8_t key =
          codec::KeyOfDigit(digits, *element, shift_, entry_.top);
      if (width_ == 1) {
        *element = codec::ByteOfKey(key);
      } else {
        codec::Write(element + width_ - 2,
                     codec::Joined(key, shared_.coded[i]));
      }
      if (width_ == 4)
        codec::Write(element, codec::Read<uint16_t>(shared_.coded +
                                                    at_.low_halves + 2 * i));
    }
  }

  // Neighbouring threads share words here, so each part is or-ed into zeros.
  KVF_SHARED void WriteEscapesAndTail() {
    auto* words = reinterpret_cast<uint32_t*>(shared_.coded);
    const auto merge = [&](uint32_t at, uint32_t byte) {
      block_.Or(words[at / 4], byte << at % 4 * 8);
    };
    block_.Each([&](uint32_t thread) {
      for (uint32_t at = at_.nibbles + thread; at < codec::Aligned(at_.end);
           at += kCoderThreads)
        shared_.coded[at] = 0;
    });
    block_.Each([&](uint32_t thread) {
      uint32_t next = Before(shared_.escapes, thread);
      uint32_t next_far = at_.far_bytes + Before(shared_.far_escapes, thread);
      ForEachEscape(thread, [&](uint32_t element) {
        const uint8_t distance = DistanceAt(element);
        merge(at_.nibbles + next / 2, codec::NibbleOf(distance)
                                          << next % 2 * 4);
        ++next;
        if (distance >= codec::kNearDistances) merge(next_far++, distance);
      });
      for (uint32_t i = thread; at_.tail + i < at_.end; i += kCoderThreads)
        merge(at_.tail + i, ElementAt(at_.elements)[i]);
    });
  }

  Block& block_;
  Workspace& shared_;
  uint32_t length_;
  codec::Entry entry_{};
  codec::Sections at_{};
  uint32_t width_ = 0;
  uint32_t shift_ = 0;
};

}  // namespace kvf::cuda

#endif  // KVFERRY_TRANSFER_STAGING_CUDA_SEAM_PIECE_CODER_H_
