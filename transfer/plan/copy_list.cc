#include "transfer/plan/copy_list.h"

#include <algorithm>
#include <utility>

namespace kvf {
namespace {

constexpr size_t kItemsPerMilestone = 64;

void JoinAdjacent(std::vector<Extent>& extents) {
  size_t kept = 0;
  for (const Extent& extent : extents) {
    if (extent.length == 0) continue;
    if (kept > 0 && extents[kept - 1].address + extents[kept - 1].length ==
                        extent.address) {
      extents[kept - 1].length += extent.length;
    } else {
      extents[kept++] = extent;
    }
  }
  extents.resize(kept);
}

}  // namespace

uint64_t Shape::runs() const {
  uint64_t product = 1;
  for (uint32_t i = 0; i < rank; ++i) product *= dims[i].count;
  return product;
}

uint64_t Shape::reach() const {
  uint64_t end = run;
  for (uint32_t i = 0; i < rank; ++i)
    end += (dims[i].count - 1) * dims[i].stride;
  return end;
}

uint64_t Shape::RunOffset(uint64_t index) const {
  uint64_t offset = 0;
  for (uint32_t i = rank; i-- > 0;) {
    offset += index % dims[i].count * dims[i].stride;
    index /= dims[i].count;
  }
  return offset;
}

Shape Shape::Simplified() const {
  Shape simple{.run = run};
  for (uint32_t i = rank; i-- > 0;) {
    const kvf_dim dim = dims[i];
    if (dim.count == 1) continue;
    kvf_dim* inner = simple.rank > 0 ? &simple.dims[simple.rank - 1] : nullptr;
    if (inner == nullptr && dim.stride == simple.run) {
      simple.run *= dim.count;
    } else if (inner != nullptr && dim.stride == inner->count * inner->stride) {
      inner->count *= dim.count;
    } else {
      simple.dims[simple.rank++] = dim;
    }
  }
  std::reverse(simple.dims.begin(), simple.dims.begin() + simple.rank);
  return simple;
}

CopyList::CopyList(kvf_memory memory, std::vector<Extent> extents,
                   std::vector<Pattern> patterns, std::vector<Segment> segments)
    : memory_(memory),
      extents_(std::move(extents)),
      patterns_(std::move(patterns)),
      segments_(std::move(segments)) {
  JoinAdjacent(extents_);
  std::erase_if(patterns_,
                [](const Pattern& pattern) { return pattern.bytes() == 0; });
  for (Pattern& pattern : patterns_) pattern.shape = pattern.shape.Simplified();
  const size_t items = extents_.size() + patterns_.size();
  milestones_.reserve((items + kItemsPerMilestone - 1) / kItemsPerMilestone);
  for (size_t i = 0; i < items; ++i) {
    if (i % kItemsPerMilestone == 0) milestones_.push_back(bytes_);
    bytes_ += ItemBytes(i);
  }
}

const Segment* CopyList::SegmentAt(uint64_t stream_position) const {
  return &std::ranges::upper_bound(segments_, stream_position, {},
                                   &Segment::stream_position)[-1];
}

uint64_t CopyList::PositionOf(uint64_t stream_position) const {
  return converts() ? SegmentAt(stream_position)->PositionOf(stream_position)
                    : stream_position;
}

CopyList::Place CopyList::Locate(uint64_t position) const {
  const auto milestone = std::ranges::upper_bound(milestones_, position) - 1;
  Place place{
      static_cast<size_t>(milestone - milestones_.begin()) * kItemsPerMilestone,
      position - *milestone};
  while (place.skip >= ItemBytes(place.index))
    place.skip -= ItemBytes(place.index++);
  return place;
}

uint64_t CopyList::ItemBytes(size_t index) const {
  return index < extents_.size() ? extents_[index].length
                                 : patterns_[index - extents_.size()].bytes();
}

}  // namespace kvf
