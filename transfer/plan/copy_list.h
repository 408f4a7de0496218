// A descriptor list whose regions have been resolved to addresses and checked.
// It is what the copy engines work from, and stays as compact as it was given.
#ifndef KVFERRY_TRANSFER_PLAN_COPY_LIST_H_
#define KVFERRY_TRANSFER_PLAN_COPY_LIST_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "kvferry.h"
#include "transfer/plan/element.h"

namespace kvf {

struct Extent {
  uint64_t address;
  uint64_t length;
};

// `run` bytes for each index of `dims`, the last varying fastest.
struct Shape {
  uint64_t run = 0;
  uint32_t rank = 0;
  std::array<kvf_dim, KVF_MAX_DIMS> dims{};

  uint64_t runs() const;
  uint64_t bytes() const { return run * runs(); }
  // From the first byte to just past the furthest.
  uint64_t reach() const;
  // Where run number `index` begins.
  uint64_t RunOffset(uint64_t index) const;
  // The same bytes in the same order, with the longest run and the fewest dims.
  Shape Simplified() const;
};

using SharedOffsets = std::shared_ptr<const std::vector<uint64_t>>;

// One shape, at `base` plus each offset.
struct Pattern {
  uint64_t base = 0;
  Shape shape;
  SharedOffsets offsets;

  uint64_t bytes() const { return shape.bytes() * offsets->size(); }
};

// A stretch of a list, and how its elements lie in memory and on the wire. It
// ends where the next begins. With equal encodings, it is only bytes.
struct Segment {
  uint64_t position = 0;
  uint64_t stream_position = 0;
  Encoding stored;
  Encoding sent;

  bool converts() const { return stored != sent; }
  // Of an element's first byte, or of the segment's end.
  uint64_t PositionOf(uint64_t in_stream) const {
    const uint64_t into = in_stream - stream_position;
    return position + into * SizeOf(stored.type) / SizeOf(sent.type);
  }
};

// The bytes of the extents, then those of the patterns. No item is empty. What
// crosses the wire is its stream: the same bytes, unless segments convert them.
class CopyList {
 public:
  // Item `index`, counting extents and then patterns, `skip` bytes in.
  struct Place {
    size_t index;
    uint64_t skip;
  };

  CopyList() = default;
  // Drops empty items, joins adjacent extents and simplifies shapes.
  // `segments`, if any, begin at 0, and one more marks the end.
  CopyList(kvf_memory memory, std::vector<Extent> extents,
           std::vector<Pattern> patterns, std::vector<Segment> segments = {});

  kvf_memory memory() const { return memory_; }
  uint64_t bytes() const { return bytes_; }
  const std::vector<Extent>& extents() const { return extents_; }
  const std::vector<Pattern>& patterns() const { return patterns_; }

  bool converts() const { return !segments_.empty(); }
  uint64_t stream_bytes() const {
    return converts() ? segments_.back().stream_position : bytes_;
  }
  // If it converts(): the one that holds that byte. The next always exists.
  const Segment* SegmentAt(uint64_t stream_position) const;
  // Where in the list an element of the stream begins, or the stream ends.
  uint64_t PositionOf(uint64_t stream_position) const;

  // Finds byte `position`, which is less than bytes(), in logarithmic time.
  Place Locate(uint64_t position) const;

 private:
  uint64_t ItemBytes(size_t index) const;

  kvf_memory memory_{};
  std::vector<Extent> extents_;
  std::vector<Pattern> patterns_;
  std::vector<Segment> segments_;
  std::vector<uint64_t> milestones_;  // The position of every 64th item.
  uint64_t bytes_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_COPY_LIST_H_
