#include "transfer/plan/resolve.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "transfer/base/hash_map.h"
#include "transfer/plan/measure.h"

namespace kvf {
namespace {

uint64_t ReachOf(const kvf_strided& strided) {
  uint64_t reach = strided.run;
  for (size_t i = 0; i < strided.dim_count; ++i) {
    reach = SaturatingAdd(reach, SaturatingMultiply(strided.dims[i].count - 1,
                                                    strided.dims[i].stride));
  }
  return reach;
}

// Looks regions up, remembering the last, and holds them to one kind of memory.
class RegionFinder {
 public:
  RegionFinder(const RegionTable& regions, kvf_code unknown)
      : regions_(regions), unknown_(unknown) {}

  bool At(uint64_t id) const { return region_ != nullptr && id == id_; }
  const Region& region() const { return *region_; }
  kvf_memory memory() const {
    return region_ == nullptr ? kvf_memory{} : region_->memory;
  }

  absl::Status MoveTo(uint64_t id) {
    const auto found = regions_.find(id);
    if (found == regions_.end()) {
      return Error(unknown_, "region ", id,
                   unknown_ == KVF_NOT_GRANTED
                       ? " is outside the grant"
                       : " is not registered with this agent");
    }
    if (region_ != nullptr &&
        !SameMemory(region_->memory, found->second.memory)) {
      return Invalid(
          "regions ", id_, " and ", id,
          " are in different memories, and one list cannot name both");
    }
    id_ = id;
    region_ = &found->second;
    return absl::OkStatus();
  }

 private:
  const RegionTable& regions_;
  kvf_code unknown_;
  uint64_t id_ = 0;
  const Region* region_ = nullptr;
};

absl::Status Outside(uint64_t offset, uint64_t length, const Region& region) {
  return Error(KVF_OUT_OF_RANGE, length, " bytes at offset ", offset,
               SaturatingAdd(offset, length) == UINT64_MAX
                   ? " overflow, and lie"
                   : " lie",
               " outside their region of ", region.length, " bytes");
}

// Builds a CopyList from a list's spans, and then its strided descriptors.
class Resolver {
 public:
  Resolver(const RegionTable& regions, kvf_code unknown, size_t spans,
           size_t strided)
      : finder_(regions, unknown), extents_(spans) {
    patterns_.reserve(strided);
  }

  absl::Status AddSpans(std::span<const kvf_span> spans) {
    size_t i = spans_added_;
    for (const kvf_span& span : spans) {
      if (!finder_.At(span.region))
        KVF_RETURN_IF_ERROR(Annotate(finder_.MoveTo(span.region), "span ", i));
      const Region& region = finder_.region();
      if (SaturatingAdd(span.offset, span.length) > region.length)
        return Annotate(Outside(span.offset, span.length, region), "span ", i);
      extents_[i++] = {region.address + span.offset, span.length};
    }
    spans_added_ = i;
    return absl::OkStatus();
  }

  // `offsets` holds the descriptor's offsets, unless it names no bytes.
  absl::Status AddStrided(const kvf_strided& strided,
                          const SharedOffsets& offsets) {
    const size_t i = strided_added_++;
    KVF_RETURN_IF_ERROR(
        Annotate(finder_.MoveTo(strided.region), "strided descriptor ", i));
    if (BytesOf(strided) == 0) return absl::OkStatus();
    if (patterns_.empty() || patterns_.back().offsets != offsets)
      furthest_offset_ = std::ranges::max(*offsets);
    const Region& region = finder_.region();
    const uint64_t last = SaturatingAdd(strided.base, furthest_offset_);
    if (SaturatingAdd(last, ReachOf(strided)) > region.length) {
      return Annotate(Outside(last, ReachOf(strided), region),
                      "strided descriptor ", i);
    }
    Shape shape{.run = strided.run,
                .rank = static_cast<uint32_t>(strided.dim_count)};
    std::copy_n(strided.dims, strided.dim_count, shape.dims.begin());
    patterns_.push_back({region.address + strided.base, shape, offsets});
    return absl::OkStatus();
  }

  CopyList Finish() && {
    return {finder_.memory(), std::move(extents_), std::move(patterns_)};
  }

 private:
  RegionFinder finder_;
  std::vector<Extent> extents_;
  std::vector<Pattern> patterns_;
  size_t spans_added_ = 0;
  size_t strided_added_ = 0;
  uint64_t furthest_offset_ = 0;
};

}  // namespace

absl::StatusOr<uint64_t> MeasureList(const kvf_list& list) {
  if ((list.span_count > 0 && list.spans == nullptr) ||
      (list.strided_count > 0 && list.strided == nullptr)) {
    return Invalid("a list has a count but a null array");
  }
  // Each count is checked before the array that it counts is read.
  ListSize size{.strided = list.strided_count};
  KVF_RETURN_IF_ERROR(CheckLimits(size));
  size.descriptors = list.span_count;
  for (size_t i = 0; i < list.strided_count; ++i) {
    const kvf_strided& strided = list.strided[i];
    if (strided.dim_count > KVF_MAX_DIMS) {
      return Invalid("strided descriptor ", i, " has ", strided.dim_count,
                     " dims, and the fixed limit is ", KVF_MAX_DIMS);
    }
    if (strided.offset_count > 0 && strided.offsets == nullptr) {
      return Invalid("strided descriptor ", i, " has null offsets");
    }
    size.descriptors = SaturatingAdd(size.descriptors, strided.offset_count);
    size.bytes = SaturatingAdd(size.bytes, BytesOf(strided));
  }
  KVF_RETURN_IF_ERROR(CheckLimits(size));
  for (const kvf_span& span : std::span(list.spans, list.span_count))
    size.bytes = SaturatingAdd(size.bytes, span.length);
  KVF_RETURN_IF_ERROR(CheckLimits(size));
  return size.bytes;
}

absl::StatusOr<uint64_t> MeasureList(const PackedView& list) {
  KVF_RETURN_IF_ERROR(CheckLimits(list.size()));
  return list.size().bytes;
}

std::vector<uint64_t> RegionsOf(const kvf_list& list) {
  std::vector<uint64_t> regions;
  HashSet<uint64_t> seen;
  std::optional<uint64_t> last;
  const auto note = [&](uint64_t region) {
    if (region != last && seen.insert(region).second) regions.push_back(region);
    last = region;
  };
  for (const kvf_span& span : std::span(list.spans, list.span_count))
    note(span.region);
  for (const kvf_strided& strided : std::span(list.strided, list.strided_count))
    note(strided.region);
  return regions;
}

absl::StatusOr<CopyList> Resolve(const kvf_list& list,
                                 const RegionTable& regions,
                                 kvf_code unknown_region) {
  Resolver resolver(regions, unknown_region, list.span_count,
                    list.strided_count);
  KVF_RETURN_IF_ERROR(resolver.AddSpans({list.spans, list.span_count}));
  const uint64_t* copied_from = nullptr;
  SharedOffsets offsets;
  for (const kvf_strided& strided :
       std::span(list.strided, list.strided_count)) {
    if (BytesOf(strided) > 0 && (strided.offsets != copied_from ||
                                 strided.offset_count != offsets->size())) {
      copied_from = strided.offsets;
      offsets = std::make_shared<std::vector<uint64_t>>(
          copied_from, copied_from + strided.offset_count);
    }
    KVF_RETURN_IF_ERROR(resolver.AddStrided(strided, offsets));
  }
  return std::move(resolver).Finish();
}

absl::StatusOr<CopyList> Resolve(const PackedView& list,
                                 const RegionTable& regions,
                                 kvf_code unknown_region) {
  Resolver resolver(regions, unknown_region, list.span_count(),
                    list.size().strided);
  KVF_RETURN_IF_ERROR(list.ForSpans([&](std::span<const kvf_span> spans) {
    return resolver.AddSpans(spans);
  }));
  KVF_RETURN_IF_ERROR(list.ForStrided(
      [&](const kvf_strided& strided, const SharedOffsets& offsets) {
        return resolver.AddStrided(strided, offsets);
      }));
  return std::move(resolver).Finish();
}

}  // namespace kvf
