#include "transfer/plan/byte_model.h"

#include <algorithm>
#include <span>

namespace kvf {
namespace {

using Wide = unsigned __int128;  // So that nothing wraps.

void AppendShape(Wide start, uint64_t run, std::span<const kvf_dim> dims,
                 std::vector<Wide>& out) {
  if (dims.empty()) {
    for (uint64_t i = 0; i < run; ++i) out.push_back(start + i);
    return;
  }
  for (uint64_t i = 0; i < dims[0].count; ++i)
    AppendShape(start + Wide{i} * dims[0].stride, run, dims.subspan(1), out);
}

std::vector<Wide> OffsetsOf(const kvf_strided& strided) {
  const std::span dims(strided.dims, strided.dim_count);
  if (strided.run == 0 || std::ranges::count(dims, 0U, &kvf_dim::count) > 0)
    return {};
  std::vector<Wide> offsets;
  for (const uint64_t offset : std::span(strided.offsets, strided.offset_count))
    AppendShape(Wide{strided.base} + offset, strided.run, dims, offsets);
  return offsets;
}

}  // namespace

std::optional<Addresses> AddressesOf(const kvf_list& list,
                                     const RegionTable& regions) {
  Addresses addresses;
  for (const kvf_span& span : std::span(list.spans, list.span_count)) {
    const auto found = regions.find(span.region);
    if (found == regions.end() ||
        Wide{span.offset} + span.length > found->second.length)
      return std::nullopt;
    for (uint64_t i = 0; i < span.length; ++i)
      addresses.push_back(found->second.address + span.offset + i);
  }
  for (const kvf_strided& one : std::span(list.strided, list.strided_count)) {
    const auto found = regions.find(one.region);
    if (found == regions.end()) return std::nullopt;
    for (const Wide offset : OffsetsOf(one)) {
      if (offset >= found->second.length) return std::nullopt;
      addresses.push_back(found->second.address + offset);
    }
  }
  return addresses;
}

Addresses AddressesOf(const CopyList& list) {
  std::vector<Wide> addresses;
  for (const Extent& extent : list.extents())
    AppendShape(extent.address, extent.length, {}, addresses);
  for (const auto& [base, shape, offsets] : list.patterns()) {
    for (const uint64_t offset : *offsets)
      AppendShape(base + offset, shape.run, {shape.dims.data(), shape.rank},
                  addresses);
  }
  return {addresses.begin(), addresses.end()};
}

DecodedList::DecodedList(const PackedView& packed) {
  const auto keep_spans = [&](std::span<const kvf_span> spans) {
    spans_.insert(spans_.end(), spans.begin(), spans.end());
    return absl::OkStatus();
  };
  const auto keep_strided = [&](const kvf_strided& strided,
                                const SharedOffsets& offsets) {
    strided_.push_back(strided);
    offsets_.push_back(offsets);
    return absl::OkStatus();
  };
  packed.ForSpans(keep_spans).IgnoreError();
  packed.ForStrided(keep_strided).IgnoreError();
}

bool HasRepeat(Addresses addresses) {
  std::ranges::sort(addresses);
  return std::ranges::adjacent_find(addresses) != addresses.end();
}

bool AllAmong(const Addresses& addresses, Addresses allowed) {
  std::ranges::sort(allowed);
  return std::ranges::all_of(addresses, [&](uint64_t address) {
    return std::ranges::binary_search(allowed, address);
  });
}

}  // namespace kvf
