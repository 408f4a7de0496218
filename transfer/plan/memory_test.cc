// The heap that a peer's list takes, counted for the shapes that take the most.

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <vector>

#include "transfer/base/status_testing.h"
#include "transfer/plan/granted_ranges.h"
#include "transfer/plan/limits.h"
#include "transfer/plan/packing.h"

namespace {

// What glibc adds to a block, at most.
constexpr size_t kBlockOverhead = 24;
size_t heap_bytes = 0;
size_t peak_heap_bytes = 0;

}  // namespace

// The linker's --wrap gives these names to operator new, to the operator delete
// that containers call, and to their stand-ins.
void* RealNew(size_t size) asm("__real__Znwm");
void RealDelete(void* block, size_t size) asm("__real__ZdlPvm");
void* CountedNew(size_t size) asm("__wrap__Znwm");
void CountedDelete(void* block, size_t size) asm("__wrap__ZdlPvm");
void* CountedNew(size_t size) {
  heap_bytes += size + kBlockOverhead;
  peak_heap_bytes = std::max(peak_heap_bytes, heap_bytes);
  return RealNew(size);
}
void CountedDelete(void* block, size_t size) {
  heap_bytes -= size + kBlockOverhead;
  RealDelete(block, size);
}

namespace kvf {
namespace {

constexpr uint64_t kRegionBytes = uint64_t{1} << 46;

// Just past a power of two, where a growing vector wastes the most. With
// KVF_LARGEST_LISTS set, the lists are as long as the limits allow.
const bool kLargest = std::getenv("KVF_LARGEST_LISTS") != nullptr;
const uint64_t kDescriptors = kLargest ? kMaxDescriptors : (1 << 16) + 16;
const uint64_t kStrided = kDescriptors / 16;

class DecodedMemory : public testing::Test {
 protected:
  void AddSpans(uint64_t count, uint64_t step) {
    for (uint64_t i = 0; i < count; ++i)
      spans_.push_back({1, kRegionBytes - (i + 1) * step, 1});
  }

  // One-byte runs at `count` neighbouring offsets.
  void AddStrided(uint64_t base, uint64_t count, std::vector<kvf_dim> dims) {
    std::vector<uint64_t>& offsets = offsets_.emplace_back();
    for (uint64_t i = 0; i < count; ++i) offsets.push_back(i);
    kvf_strided& strided = strided_.emplace_back(
        kvf_strided{1, base, offsets.data(), count, 1, dims.size()});
    std::ranges::copy(dims, strided.dims);
  }

  absl::Status Admit(const PackedList& packed, uint64_t beyond_the_bound = 0) {
    const kvf_span everything{1, 0, kRegionBytes};
    const GrantedRanges ranges =
        GrantedRanges::Create({&everything, 1}, {{1, {4096, kRegionBytes}}})
            .value();
    // Some blocks were allocated by shared libraries, uncounted.
    const size_t before = peak_heap_bytes = heap_bytes = SIZE_MAX / 2;
    const auto list = PackedView::From(packed.bytes, packed.weight);
    absl::Status status =
        list.ok() ? ranges.Admit(*list).status() : list.status();
    peak_ = peak_heap_bytes - before;
    bound_ = DecodedBytesBound(packed.bytes.size(), packed.weight);
    RecordProperty("bytes", absl::StrCat("packed ", packed.bytes.size(),
                                         ", peak ", peak_, ", bound ", bound_));
    EXPECT_LE(peak_, bound_ + beyond_the_bound);
    return status;
  }

  PackedList Packed() const {
    return Pack(
        {spans_.data(), spans_.size(), strided_.data(), strided_.size()});
  }

  std::vector<kvf_span> spans_;
  std::vector<kvf_strided> strided_;
  std::deque<std::vector<uint64_t>> offsets_;
  uint64_t peak_ = 0;
  uint64_t bound_ = 0;
};

TEST_F(DecodedMemory, OfSpansInTheLargestBitmap) {
  AddSpans(kDescriptors, 128);
  EXPECT_TRUE(Admit(Packed()).ok());
}

TEST_F(DecodedMemory, OfSpansTooSparseForABitmap) {
  AddSpans(kDescriptors, 1001);
  EXPECT_TRUE(Admit(Packed()).ok());
}

TEST_F(DecodedMemory, OfManyStridedDescriptorsAndSpansComesCloseToTheBound) {
  for (uint64_t i = 0; i < kStrided; ++i) AddStrided(i, 1, {{2, 1 << 30}});
  AddSpans(kDescriptors - kStrided, 1001);
  EXPECT_TRUE(Admit(Packed()).ok());
  EXPECT_GT(peak_, bound_ * 8 / 10);
}

TEST_F(DecodedMemory, OfOffsetsThatAreSentOnceAndShared) {
  AddStrided(0, kDescriptors / 16, {});
  for (uint64_t i = 1; i < 16; ++i) {
    strided_.push_back(strided_[0]);
    strided_.back().base = i << 30;
  }
  EXPECT_TRUE(Admit(Packed()).ok());
}

TEST_F(DecodedMemory, OfAFewBytesThatInterleaveInManyRuns) {
  AddStrided(0, 2, {{kDescriptors / 2, 1001}});
  EXPECT_TRUE(Admit(Packed()).ok());
}

TEST_F(DecodedMemory, OfEntriesThatAllInterleave) {
  AddStrided(0, kDescriptors / 2, {{2, uint64_t{1} << 40}});
  EXPECT_TRUE(Admit(Packed()).ok());
}

TEST_F(DecodedMemory, OfAShapeWhoseOwnDimsInterleave) {
  const uint64_t count = kLargest ? 4096 : 256;
  AddStrided(0, 1, {{count, 4099}, {count, 4097}});
  EXPECT_TRUE(Admit(Packed()).ok());
}

TEST_F(DecodedMemory, OfManyShapesWhoseOwnDimsInterleave) {
  AddStrided(0, 512, {{16, 17 << 10}, {16, 19 << 10}});
  EXPECT_TRUE(Admit(Packed(), /*beyond_the_bound=*/1 << 20).ok());
}

TEST_F(DecodedMemory, OfAListThatWeighsMoreThanItAnnounced) {
  AddSpans(kDescriptors, 1001);
  PackedList packed = Packed();
  packed.weight = 1;
  EXPECT_TRUE(Fails(Admit(packed), KVF_CORRUPTED));
}

TEST_F(DecodedMemory, OfMoreStridedDescriptorsThanTheLimit) {
  // Their count, then five bytes each that make an empty descriptor.
  const uint64_t count = 2 * kMaxStridedDescriptors;
  PackedList packed{"\x80\x80\x80\x01" + std::string(5 * count, '\0'),
                    6 * count};
  packed.bytes[8] = 1;
  EXPECT_TRUE(
      Fails(Admit(packed), KVF_RESOURCE_EXHAUSTED, "over the fixed limit"));
}

}  // namespace
}  // namespace kvf
