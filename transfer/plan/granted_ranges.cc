#include "transfer/plan/granted_ranges.h"

#include <algorithm>
#include <optional>

#include "transfer/plan/limits.h"
#include "transfer/plan/overlap.h"

namespace kvf {

absl::StatusOr<GrantedRanges> GrantedRanges::Create(
    std::span<const kvf_span> spans, const RegionTable& regions) {
  const kvf_list list{.spans = spans.data(), .span_count = spans.size()};
  KVF_RETURN_IF_ERROR(MeasureList(list).status());
  KVF_ASSIGN_OR_RETURN(const CopyList resolved,
                       Resolve(list, regions, KVF_INVALID_HANDLE));

  GrantedRanges ranges;
  ranges.memory_ = resolved.memory();
  for (const uint64_t id : RegionsOf(list))
    ranges.regions_[id] = regions.at(id);
  std::vector<Extent> sorted = resolved.extents();
  std::ranges::sort(sorted, {}, &Extent::address);
  for (const Extent& extent : sorted) {
    Extent* last = ranges.extents_.empty() ? nullptr : &ranges.extents_.back();
    if (last != nullptr && extent.address <= last->address + last->length) {
      last->length = std::max(last->length,
                              extent.address + extent.length - last->address);
    } else {
      ranges.extents_.push_back(extent);
    }
  }
  return ranges;
}

absl::StatusOr<CopyList> GrantedRanges::Admit(
    const kvf_list& destination) const {
  KVF_RETURN_IF_ERROR(MeasureList(destination).status());
  return AdmitResolved(Resolve(destination, regions_, KVF_NOT_GRANTED));
}

absl::StatusOr<CopyList> GrantedRanges::Admit(
    const PackedView& destination) const {
  KVF_RETURN_IF_ERROR(MeasureList(destination).status());
  return AdmitResolved(Resolve(destination, regions_, KVF_NOT_GRANTED));
}

absl::StatusOr<CopyList> GrantedRanges::AdmitSource(
    const PackedView& source) const {
  KVF_RETURN_IF_ERROR(MeasureList(source).status());
  KVF_ASSIGN_OR_RETURN(CopyList list,
                       Resolve(source, regions_, KVF_NOT_GRANTED));
  KVF_RETURN_IF_ERROR(CheckInside(list));
  return list;
}

absl::StatusOr<CopyList> GrantedRanges::AdmitResolved(
    absl::StatusOr<CopyList> list) const {
  KVF_RETURN_IF_ERROR(list.status());
  KVF_RETURN_IF_ERROR(CheckInside(*list));
  KVF_ASSIGN_OR_RETURN(const std::optional<uint64_t> overlap,
                       FindOverlap(*list));
  if (overlap)
    return Invalid("destinations overlap at ",
                   DescribeAddress(regions_, *overlap));
  return list;
}

bool GrantedRanges::Covers(uint64_t address, uint64_t length) const {
  const auto after =
      std::ranges::upper_bound(extents_, address, {}, &Extent::address);
  return after != extents_.begin() &&
         address + length <= after[-1].address + after[-1].length;
}

absl::Status GrantedRanges::CheckInside(const CopyList& list) const {
  const Extent first = extents_.empty() ? Extent() : extents_.front();
  for (const Extent& extent : list.extents()) {
    // Most grants are one piece, which needs no search.
    if (extent.address >= first.address &&
        extent.address + extent.length <= first.address + first.length)
      continue;
    if (!Covers(extent.address, extent.length))
      return NotCovered(extent.address, extent.length);
  }
  constexpr uint64_t kMostRunsChecked = 4 * kMaxDescriptors;
  uint64_t runs_left = kMostRunsChecked;
  for (const Pattern& pattern : list.patterns()) {
    const Shape& shape = pattern.shape;
    const uint64_t reach = shape.reach();
    for (const uint64_t offset : *pattern.offsets) {
      if (Covers(pattern.base + offset, reach)) continue;
      // The grant may have the same holes as the shape.
      for (uint64_t i = 0; i < shape.runs(); ++i) {
        const uint64_t address = pattern.base + offset + shape.RunOffset(i);
        if (!Covers(address, shape.run)) return NotCovered(address, shape.run);
        if (--runs_left == 0)
          return Error(KVF_RESOURCE_EXHAUSTED,
                       "strided descriptors that straddle the grant's gaps "
                       "reach the fixed limit of ",
                       kMostRunsChecked,
                       " runs; split the write, or grant the gaps too");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status GrantedRanges::NotCovered(uint64_t address,
                                       uint64_t length) const {
  return Error(KVF_NOT_GRANTED, length, " bytes at ",
               DescribeAddress(regions_, address), " lie outside the grant");
}

std::string DescribeAddress(const RegionTable& regions, uint64_t address) {
  for (const auto& [id, region] : regions) {
    if (address - region.address < region.length) {
      return absl::StrCat("offset ", address - region.address, " of region ",
                          id);
    }
  }
  return "an unknown place";
}

}  // namespace kvf
