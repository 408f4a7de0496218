#include "transfer/plan/packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <vector>

#include "transfer/plan/overlap.h"

namespace kvf {
namespace {

constexpr uint64_t kStridedWeight = 6;
constexpr size_t kLongestVarint = 10;
// The top bit of each byte of a varint says that another follows.
constexpr uint64_t kMoreBits = 0x8080808080808080;
constexpr size_t kShortestPackedStrided = 5;

class Writer {
 public:
  explicit Writer(size_t likely_bytes) : bytes_(likely_bytes, '\0') {}

  void Put(uint64_t value) {
    char* out = Room();
    for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
    *out++ = static_cast<char>(value);
    used_ = out - bytes_.data();
  }

  // The same, with no branch on a length that the processor cannot predict.
  void PutErratic(uint64_t value) {
    if (value >> 56 != 0) return Put(value);
    const int length = (static_cast<int>(std::bit_width(value | 1)) + 6) / 7;
    value = (value & 0x000000000fffffff) | (value & 0x00fffffff0000000) << 4;
    value = (value & 0x00003fff00003fff) | (value & 0x0fffc0000fffc000) << 2;
    value = (value & 0x007f007f007f007f) | (value & 0x3f803f803f803f80) << 1;
    value |= kMoreBits & ((uint64_t{1} << 8 * (length - 1)) - 1);
    std::memcpy(Room(), &value, sizeof value);
    used_ += length;
  }

  std::string Finish() && {
    bytes_.resize(used_);
    return std::move(bytes_);
  }

 private:
  char* Room() {
    if (bytes_.size() - used_ < kLongestVarint) [[unlikely]]
      bytes_.resize(2 * bytes_.size() + 64);
    return bytes_.data() + used_;
  }

  std::string bytes_;
  size_t used_ = 0;
};

// After a fault it yields zeros, so callers need check only once.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}

  [[gnu::always_inline]] uint64_t Get() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes_.front());
      bytes_.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return Fail();
  }
  // The same, with no branch on a length that the processor cannot predict.
  [[gnu::always_inline]] uint64_t GetErratic() {
    uint64_t word = kMoreBits;
    if (bytes_.size() >= sizeof word)
      std::memcpy(&word, bytes_.data(), sizeof word);
    const uint64_t ends = ~word & kMoreBits;
    if (ends == 0) [[unlikely]]
      return Get();
    bytes_.remove_prefix(std::countr_zero(ends) / 8 + 1);
    word &= ends ^ (ends - 1);
    word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
    word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
    return (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
  }

  uint64_t GetAtMost(uint64_t limit) {
    const uint64_t value = Get();
    return value <= limit ? value : Fail();
  }
  uint64_t Fail() {
    failed_ = true;
    bytes_ = {};
    return 0;
  }
  std::string_view rest() const { return bytes_; }
  size_t left() const { return bytes_.size(); }
  bool failed() const { return failed_; }

 private:
  std::string_view bytes_;
  bool failed_ = false;
};

uint64_t PackStrided(std::span<const kvf_strided> list, Writer& out) {
  uint64_t weight = 0;
  out.Put(list.size());
  const kvf_strided* previous = nullptr;
  for (const kvf_strided& strided : list) {
    for (const uint64_t value : {strided.region, strided.base, strided.run,
                                 uint64_t{strided.dim_count}})
      out.Put(value);
    for (const kvf_dim& dim : std::span(strided.dims, strided.dim_count)) {
      out.Put(dim.count);
      out.Put(dim.stride);
    }
    if (previous != nullptr && previous->offsets == strided.offsets &&
        previous->offset_count == strided.offset_count) {
      out.Put(0);
    } else {
      out.Put(strided.offset_count + 1);
      for (const uint64_t offset :
           std::span(strided.offsets, strided.offset_count))
        out.Put(offset);
    }
    weight += kStridedWeight + strided.offset_count;
    previous = &strided;
  }
  return weight;
}

uint64_t PackSpans(std::span<const kvf_span> spans, Writer& out) {
  uint64_t weight = 0;
  uint64_t region = 0;
  for (size_t i = 0; i < spans.size(); ++weight) {
    kvf_span span = spans[i++];
    for (; i < spans.size() && spans[i].region == span.region &&
           spans[i].offset >= span.offset &&
           spans[i].offset - span.offset == span.length;
         ++i) {
      span.length += spans[i].length;
    }
    out.Put(span.length << 1 | static_cast<uint64_t>(span.region != region));
    if (span.region != region) out.Put(region = span.region);
    out.PutErratic(span.offset);
  }
  return weight;
}

// Reads as far as the descriptor's offsets.
kvf_strided ReadShape(Reader& in) {
  kvf_strided strided{.region = in.Get(),
                      .base = in.Get(),
                      .run = in.Get(),
                      .dim_count = in.GetAtMost(KVF_MAX_DIMS)};
  for (kvf_dim& dim : std::span(strided.dims, strided.dim_count))
    dim = {in.Get(), in.Get()};
  return strided;
}

// `region` is the previous span's.
[[gnu::always_inline]] inline kvf_span ReadSpan(Reader& in, uint64_t& region) {
  const uint64_t head = in.Get();
  if ((head & 1) != 0) region = in.Get();
  return {region, in.GetErratic(), head >> 1};
}

}  // namespace

uint64_t DecodedBytesBound(uint64_t packed_bytes, uint64_t weight) {
  // An extent or an offset, and its part of the overlap check. CopyList adds a
  // milestone of 8 bytes for every 64 items.
  constexpr uint64_t kPerDescriptor = sizeof(Extent) + kOverlapBytesPerEntry;
  // The two blocks that hold offsets: 40 bytes, and 24 of overhead for each.
  constexpr uint64_t kPerStrided =
      sizeof(Pattern) + 88 + kOverlapBytesPerPattern + 1;
  // Error messages, and the overhead of the few large blocks.
  constexpr uint64_t kPerList = 2 << 10;

  // Weight costs the most when it is spent on strided descriptors.
  static_assert(kPerStrided >= kStridedWeight * (kPerDescriptor + 1));
  const uint64_t strided =
      std::min({weight / kStridedWeight, packed_bytes / kShortestPackedStrided,
                kMaxStridedDescriptors});
  const uint64_t descriptors =
      std::min(weight - strided * kStridedWeight, kMaxDescriptors);
  return descriptors * kPerDescriptor + descriptors / 8 +
         strided * kPerStrided + (strided > 0 ? kOverlapSpareBytes : 0) +
         kPerList;
}

PackedList Pack(const kvf_list& list) {
  Writer out(8 * list.span_count + 2 * kLongestVarint);
  uint64_t weight = PackStrided({list.strided, list.strided_count}, out);
  weight += PackSpans({list.spans, list.span_count}, out);
  return {std::move(out).Finish(), weight};
}

bool HasStrided(std::string_view packed) { return Reader(packed).Get() != 0; }

absl::StatusOr<PackedView> PackedView::From(std::string_view packed,
                                            uint64_t max_weight) {
  Reader in(packed);
  PackedView list;
  ListSize& size = list.size_;
  size.strided =
      in.GetAtMost(std::min<uint64_t>(max_weight / kStridedWeight, in.left()));
  const uint64_t most_descriptors = max_weight - size.strided * kStridedWeight;
  list.strided_ = in.rest();
  uint64_t offset_count = 0;
  for (uint64_t i = 0; i < size.strided && !in.failed(); ++i) {
    kvf_strided strided = ReadShape(in);
    // Zero shares the previous descriptor's offsets.
    if (const uint64_t fresh = in.GetAtMost(in.left()); fresh > 0) {
      offset_count = fresh - 1;
      for (uint64_t left = offset_count; left > 0; --left) in.Get();
    } else if (i == 0) {
      in.Fail();
    }
    if (offset_count > most_descriptors - size.descriptors) in.Fail();
    strided.offset_count = offset_count;
    size.descriptors += offset_count;
    size.bytes = SaturatingAdd(size.bytes, BytesOf(strided));
  }

  list.spans_ = in.rest();
  for (uint64_t region = 0;
       in.left() > 0 && size.descriptors < most_descriptors;) {
    size.bytes = SaturatingAdd(size.bytes, ReadSpan(in, region).length);
    ++size.descriptors;
    ++list.span_count_;
  }
  if (in.failed() || in.left() > 0) {
    return Error(KVF_CORRUPTED,
                 "the descriptor list is malformed, or longer than announced");
  }
  return list;
}

absl::Status PackedView::ForSpans(
    absl::FunctionRef<absl::Status(std::span<const kvf_span>)> visit) const {
  std::array<kvf_span, 128> batch;
  Reader in(spans_);
  for (uint64_t region = 0; in.left() > 0;) {
    size_t count = 0;
    while (count < batch.size() && in.left() > 0)
      batch[count++] = ReadSpan(in, region);
    KVF_RETURN_IF_ERROR(visit({batch.data(), count}));
  }
  return absl::OkStatus();
}

absl::Status PackedView::ForStrided(
    absl::FunctionRef<absl::Status(const kvf_strided&, const SharedOffsets&)>
        visit) const {
  Reader in(strided_);
  SharedOffsets offsets;
  for (uint64_t i = 0; i < size_.strided; ++i) {
    kvf_strided strided = ReadShape(in);
    if (const uint64_t fresh = in.Get(); fresh > 0) {
      auto read = std::make_shared<std::vector<uint64_t>>(fresh - 1);
      for (uint64_t& offset : *read) offset = in.Get();
      offsets = std::move(read);
    }
    strided.offsets = offsets->data();
    strided.offset_count = offsets->size();
    KVF_RETURN_IF_ERROR(visit(strided, offsets));
  }
  return absl::OkStatus();
}

}  // namespace kvf
