#include "transfer/plan/packing.h"

#include <algorithm>
#include <span>

#include "transfer/plan/limits.h"

namespace kvf {
namespace {

constexpr uint64_t kStridedWeight = 6;
constexpr size_t kLongestVarint = 10;

class Writer {
 public:
  void Put(uint64_t value) {
    if (bytes_.size() - used_ < kLongestVarint)
      bytes_.resize(2 * bytes_.size() + 64);
    char* out = bytes_.data() + used_;
    for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
    *out++ = static_cast<char>(value);
    used_ = out - bytes_.data();
  }
  std::string Finish() && {
    bytes_.resize(used_);
    return std::move(bytes_);
  }

 private:
  std::string bytes_;
  size_t used_ = 0;
};

// After a fault it yields zeros, so callers need check only once.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}

  uint64_t Get() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes_.front());
      bytes_.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return Fail();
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
    out.Put(span.offset);
  }
  return weight;
}

}  // namespace

uint64_t DecodedBytesBound(uint64_t packed_bytes, uint64_t weight) {
  const uint64_t descriptors = std::min(weight, kMaxDescriptors);
  const uint64_t strided = std::min(
      {weight / kStridedWeight, packed_bytes / 5, kMaxStridedDescriptors});
  return 64 * descriptors + 384 * strided + (68 << 10);
}

PackedList Pack(const kvf_list& list) {
  Writer out;
  uint64_t weight = PackStrided({list.strided, list.strided_count}, out);
  weight += PackSpans({list.spans, list.span_count}, out);
  return {std::move(out).Finish(), weight};
}

bool HasStrided(std::string_view packed) { return Reader(packed).Get() != 0; }

absl::StatusOr<UnpackedList> UnpackedList::From(std::string_view packed,
                                                uint64_t max_weight) {
  Reader in(packed);
  UnpackedList list;
  const uint64_t strided_count =
      in.GetAtMost(std::min<uint64_t>(max_weight / kStridedWeight, in.left()));
  uint64_t weight_left = max_weight - strided_count * kStridedWeight;
  while (list.strided_.size() < strided_count && !in.failed()) {
    kvf_strided strided{.region = in.Get(),
                        .base = in.Get(),
                        .run = in.Get(),
                        .dim_count = in.GetAtMost(KVF_MAX_DIMS)};
    for (kvf_dim& dim : std::span(strided.dims, strided.dim_count))
      dim = {in.Get(), in.Get()};
    if (const uint64_t fresh =
            in.GetAtMost(std::min<uint64_t>(weight_left, in.left()) + 1);
        fresh > 0) {
      for (uint64_t& offset : list.offsets_.emplace_back(fresh - 1))
        offset = in.Get();
    }
    if (list.offsets_.empty() || list.offsets_.back().size() > weight_left) {
      in.Fail();
      break;
    }
    strided.offsets = list.offsets_.back().data();
    strided.offset_count = list.offsets_.back().size();
    weight_left -= strided.offset_count;
    list.strided_.push_back(strided);
  }

  list.spans_.reserve(std::min<uint64_t>(weight_left, in.left() / 2));
  for (uint64_t region = 0;
       in.left() > 0 && list.spans_.size() < weight_left;) {
    const uint64_t head = in.Get();
    if ((head & 1) != 0) region = in.Get();
    list.spans_.push_back({region, in.Get(), head >> 1});
  }
  if (in.failed() || in.left() > 0) {
    return Error(KVF_CORRUPTED,
                 "the descriptor list is malformed, or longer than announced");
  }
  return list;
}

}  // namespace kvf
