#include "transfer/plan/overlap.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "transfer/plan/limits.h"

namespace kvf {
namespace {

static_assert(sizeof(Extent) <= kOverlapBytesPerEntry);
constexpr uint64_t kBitsPerExtent = 8 * kOverlapBytesPerEntry;

// Marks the units of 2^shift bytes, counted from `low`, that each extent
// covers.
std::optional<uint64_t> ByBitmap(std::span<const Extent> extents, uint64_t low,
                                 uint64_t units, int shift) {
  std::vector<uint64_t> bitmap(units / 64 + 1);
  for (const Extent& extent : extents) {
    uint64_t unit = (extent.address - low) >> shift;
    const uint64_t end = unit + (extent.length >> shift);
    while (unit < end) {
      const uint64_t count = std::min(64 - unit % 64, end - unit);
      const uint64_t mask = (UINT64_MAX >> (64 - count)) << unit % 64;
      uint64_t& word = bitmap[unit / 64];
      if ((word & mask) != 0)
        return low +
               ((unit / 64 * 64 + std::countr_zero(word & mask)) << shift);
      word |= mask;
      unit += count;
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> BySorting(std::span<const Extent> extents) {
  std::vector<Extent> sorted(extents.begin(), extents.end());
  std::ranges::sort(sorted, {}, &Extent::address);
  for (size_t i = 1; i < sorted.size(); ++i) {
    if (sorted[i].address < sorted[i - 1].address + sorted[i - 1].length)
      return sorted[i].address;
  }
  return std::nullopt;
}

// Pages of one pool are aligned and dense, which a bitmap checks in linear
// time.
std::optional<uint64_t> AmongExtents(std::span<const Extent> extents) {
  if (extents.size() < 2) return std::nullopt;
  uint64_t low = UINT64_MAX;
  uint64_t high = 0;
  uint64_t bits = 0;
  for (const Extent& extent : extents) {
    low = std::min(low, extent.address);
    high = std::max(high, extent.address + extent.length);
    bits |= (extent.address ^ extents[0].address) | extent.length;
  }
  const int shift = std::countr_zero(bits);
  const uint64_t units = (high - low) >> shift;
  if (units <= kBitsPerExtent * extents.size())
    return ByBitmap(extents, low, units, shift);
  return BySorting(extents);
}

// How to visit a shape's runs in order of address. The first `nested` of `dims`
// make a sequence of runs that only ascends. A shape whose own dims interleave
// has one such sequence for each index of the remaining dims.
struct RunOrder {
  std::array<uint8_t, KVF_MAX_DIMS> dims{};  // The fastest first.
  uint8_t nested = 0;
};
static_assert(sizeof(RunOrder) <= kOverlapBytesPerPattern);

// Chooses the order with the fewest sequences.
RunOrder OrderOf(const Shape& shape) {
  std::array<uint8_t, KVF_MAX_DIMS> by_stride{};
  std::iota(by_stride.begin(), by_stride.end(), 0);
  std::ranges::sort(by_stride, {}, [&](uint8_t dim) {
    return std::pair(dim >= shape.rank, shape.dims[dim].stride);
  });
  RunOrder best;
  uint64_t longest = 0;
  for (uint32_t left_out = 0;
       left_out < 1U << shape.rank && longest < shape.runs(); ++left_out) {
    RunOrder order;
    uint64_t reach = shape.run;
    uint64_t runs = 1;
    for (uint32_t i = 0, back = shape.rank; i < shape.rank; ++i) {
      const kvf_dim& dim = shape.dims[by_stride[i]];
      if ((left_out >> i & 1) != 0 || dim.stride < reach) {
        order.dims[--back] = by_stride[i];
        continue;
      }
      order.dims[order.nested++] = by_stride[i];
      reach += (dim.count - 1) * dim.stride;
      runs *= dim.count;
    }
    if (runs > longest) std::tie(best, longest) = std::pair(order, runs);
  }
  return best;
}

// Visits a list's runs in order of address, by merging ascending sequences.
class RunMerge {
 public:
  using Overlap = absl::StatusOr<std::optional<uint64_t>>;

  // `spare_cursors` are for shapes whose own dims interleave.
  RunMerge(const CopyList& list, size_t spare_cursors)
      : extents_(list.extents()), patterns_(list.patterns()) {
    size_t entries = extents_.size();
    orders_.reserve(patterns_.size());
    for (const Pattern& pattern : patterns_) {
      entries += pattern.offsets->size();
      if (orders_.emplace_back(OrderOf(pattern.shape)).nested <
          pattern.shape.rank)
        next_ = spare_cursors;
    }
    cursors_.reserve(next_ + entries);
    cursors_.resize(next_);
    uint32_t item = 0;
    for (const Extent& extent : extents_)
      cursors_.push_back({extent.address, item++});
    for (const Pattern& pattern : patterns_) {
      for (const uint64_t offset : *pattern.offsets)
        cursors_.push_back({pattern.base + offset, item});
      ++item;
    }
    std::ranges::sort(std::span(cursors_).subspan(next_), {}, &Cursor::address);
  }

  Overlap Find() {
    uint64_t end = 0;  // Of the last run that was visited.
    while (active_ > 0 || next_ < cursors_.size()) {
      const bool begins =
          next_ < cursors_.size() &&
          (active_ == 0 || cursors_[next_].address <= cursors_[0].address);
      const Cursor cursor = cursors_[begins ? next_++ : 0];
      if (cursor.address < end) return cursor.address;
      if (cursor.item < extents_.size()) {
        end = cursor.address + extents_[cursor.item].length;
      } else if (!begins) {
        end = cursor.address + ShapeOf(cursor).run;
        AdvanceLowest();
      } else if (Overlap overlap = Begin(cursor); !overlap.ok() || *overlap) {
        return overlap;
      }
    }
    return std::nullopt;
  }

  // If so, Find() has failed, and more spare cursors would get further.
  bool lacked_cursors() const { return lacked_cursors_; }

 private:
  // The next run of an extent, or of a sequence of one entry of a pattern.
  struct Cursor {
    uint64_t address = 0;
    uint32_t item = 0;  // Counting extents and then patterns.
    uint32_t runs_visited = 0;
  };
  static_assert(sizeof(Cursor) <= kOverlapBytesPerEntry);

  const Shape& ShapeOf(const Cursor& cursor) const {
    return patterns_[cursor.item - extents_.size()].shape;
  }

  // Adds the sequences of a pattern's entry to the merge, if it needs them.
  Overlap Begin(const Cursor& entry) {
    const Shape& shape = ShapeOf(entry);
    const RunOrder& order = orders_[entry.item - extents_.size()];
    const bool alone = active_ == 0 && (next_ == cursors_.size() ||
                                        cursors_[next_].address >=
                                            entry.address + shape.reach());
    if (alone && order.nested == shape.rank) return std::nullopt;

    if (shape.runs() > runs_left_) {
      return Error(KVF_RESOURCE_EXHAUSTED,
                   "strided descriptors interleave in at least ",
                   kMaxDescriptors - runs_left_ + shape.runs(),
                   " runs, and the fixed limit of the check for overlap is ",
                   kMaxDescriptors,
                   "; describe what "
                   "interleaves as one shape");
    }
    runs_left_ -= shape.runs();
    Shape starts;
    for (uint32_t i = order.nested; i < shape.rank; ++i) {
      const kvf_dim& dim = starts.dims[starts.rank++] =
          shape.dims[order.dims[i]];
      if (dim.stride < shape.run) return entry.address + dim.stride;
    }
    if (starts.runs() > next_ - active_) {
      lacked_cursors_ = true;
      return Error(KVF_INTERNAL, "too few cursors to check for overlap");
    }
    for (uint64_t i = 0; i < starts.runs(); ++i)
      Push({entry.address + starts.RunOffset(i), entry.item});
    return std::nullopt;
  }

  void Push(const Cursor& cursor) {
    cursors_[active_++] = cursor;
    std::ranges::push_heap(std::span(cursors_).first(active_), std::greater(),
                           &Cursor::address);
  }

  void AdvanceLowest() {
    std::ranges::pop_heap(std::span(cursors_).first(active_), std::greater(),
                          &Cursor::address);
    Cursor cursor = cursors_[--active_];
    const Shape& shape = ShapeOf(cursor);
    const RunOrder& order = orders_[cursor.item - extents_.size()];
    uint32_t index = ++cursor.runs_visited;
    for (uint32_t i = 0; i < order.nested; ++i) {
      const kvf_dim& dim = shape.dims[order.dims[i]];
      const auto count = static_cast<uint32_t>(dim.count);
      if (index % count != 0) {
        cursor.address += dim.stride;
        return Push(cursor);
      }
      cursor.address -= (count - 1) * dim.stride;
      index /= count;
    }
  }

  std::span<const Extent> extents_;
  std::span<const Pattern> patterns_;
  std::vector<RunOrder> orders_;
  // The first `active_` are a heap of the sequences that have begun. Those from
  // `next_` are the entries that have not, sorted. The heap grows into the room
  // that they leave.
  std::vector<Cursor> cursors_;
  size_t active_ = 0;
  size_t next_ = 0;
  uint64_t runs_left_ = kMaxDescriptors;
  bool lacked_cursors_ = false;
};

}  // namespace

bool IsNested(uint64_t run, std::span<const kvf_dim> dims) {
  std::vector<kvf_dim> sorted(dims.begin(), dims.end());
  std::ranges::sort(sorted, {}, &kvf_dim::stride);
  uint64_t reach = run;
  for (const kvf_dim& dim : sorted) {
    if (dim.count > 1 && dim.stride < reach) return false;
    reach += (dim.count - 1) * dim.stride;
  }
  return true;
}

absl::StatusOr<std::optional<uint64_t>> FindOverlap(const CopyList& list) {
  if (list.patterns().empty()) return AmongExtents(list.extents());
  // A sequence has two runs or more, so no list can need more cursors.
  constexpr size_t kMostSpare = kMaxDescriptors / 2;
  for (size_t spare = kOverlapSpareBytes / kOverlapBytesPerEntry;;
       spare = std::min(16 * spare, kMostSpare)) {
    RunMerge merge(list, spare);
    RunMerge::Overlap overlap = merge.Find();
    if (!merge.lacked_cursors() || spare == kMostSpare) return overlap;
  }
}

}  // namespace kvf
