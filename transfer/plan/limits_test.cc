// Lists at the edges: each refusal has its code, and names its cause.

#include "transfer/plan/limits.h"

#include "transfer/base/status_testing.h"
#include "transfer/plan/granted_ranges.h"
#include "transfer/plan/packing.h"

namespace kvf {
namespace {

constexpr uint64_t kHuge = uint64_t{1} << 40;
constexpr uint64_t kZero = 0;
const RegionTable kRegions = {{1, {0x1000, 100}},
                              {2, {kHuge, kHuge}},
                              {3, {0x8000, 100, {KVF_MEMORY_CUDA, 0}}}};

absl::StatusOr<CopyList> Admit(const std::vector<kvf_span>& spans,
                               const std::vector<kvf_strided>& strided = {}) {
  const kvf_span granted[] = {{1, 0, 40}, {1, 50, 50}, {2, 0, kHuge}};
  return GrantedRanges::Create(granted, kRegions)
      .value()
      .Admit({spans.data(), spans.size(), strided.data(), strided.size()});
}

TEST(GrantedRanges, NamesWhatIsOutsideItsRegionOrGrantOrIsRepeated) {
  EXPECT_TRUE(
      Fails(Admit({{1, 0, 1}, {1, 99, 2}}), KVF_OUT_OF_RANGE, "span 1"));
  EXPECT_TRUE(Fails(Admit({{3, 0, 1}}), KVF_NOT_GRANTED, "region 3"));
  EXPECT_TRUE(
      Fails(Admit({{1, 39, 2}}), KVF_NOT_GRANTED, "offset 39 of region 1"));
  EXPECT_TRUE(Fails(Admit({{1, 0, 8}, {1, 7, 1}}), KVF_INVALID_ARGUMENT,
                    "overlap at offset 7"));
}

TEST(GrantedRanges, AdmitsAShapeThatStepsOverAHoleInTheGrant) {
  EXPECT_TRUE(Admit({}, {{1, 30, &kZero, 1, 10, 1, {{2, 20}}}}).ok());
  EXPECT_TRUE(Fails(Admit({}, {{1, 30, &kZero, 1, 10, 1, {{2, 19}}}}),
                    KVF_NOT_GRANTED));
}

TEST(GrantedRanges, RefusesArithmeticThatWouldWrap) {
  constexpr uint64_t kHalf = uint64_t{1} << 63;
  EXPECT_TRUE(Fails(Admit({{1, UINT64_MAX, 2}}), KVF_OUT_OF_RANGE, "overflow"));
  EXPECT_TRUE(Fails(Admit({{1, 0, kHalf}, {1, 0, kHalf}}), KVF_OUT_OF_RANGE));
  EXPECT_TRUE(Fails(Admit({}, {{1, kHalf, &kHalf, 1, 1}}), KVF_OUT_OF_RANGE));
  EXPECT_TRUE(Fails(Admit({}, {{1, 0, &kZero, 1, 1, 1, {{3, kHalf}}}}),
                    KVF_OUT_OF_RANGE));
  EXPECT_TRUE(Fails(Admit({}, {{1, 0, &kZero, 1, 2, 1, {{kHalf, 0}}}}),
                    KVF_OUT_OF_RANGE));
}

TEST(GrantedRanges, ChecksBillionsOfRunsUnexpandedUnlessTheyInterleave) {
  const kvf_strided even{2, 0, &kZero, 1, 1, 1, {{kHuge / 2, 2}}};
  kvf_strided odd = even;
  odd.base = 1;
  EXPECT_EQ(Admit({}, {even}).value().bytes(), kHuge / 2);
  EXPECT_TRUE(
      Fails(Admit({}, {even, odd}), KVF_RESOURCE_EXHAUSTED,
            "runs, and the fixed limit of the check for overlap is 16777216"));
}

TEST(GrantedRanges, CannotSpanTwoMemories) {
  const kvf_span spans[] = {{1, 0, 1}, {3, 0, 1}};
  EXPECT_TRUE(Fails(GrantedRanges::Create(spans, kRegions),
                    KVF_INVALID_ARGUMENT, "different memories"));
}

TEST(MeasureList, RefusesByTheCountsWithoutReadingTheArrays) {
  const kvf_span span{};
  EXPECT_TRUE(Fails(MeasureList({&span, kMaxDescriptors + 1}),
                    KVF_RESOURCE_EXHAUSTED, "over the fixed limit"));
  EXPECT_TRUE(Fails(MeasureList({nullptr, 1}), KVF_INVALID_ARGUMENT, "null"));
  EXPECT_TRUE(Fails(Admit({}, {{2, 0, &kZero, kMaxDescriptors + 1, 1}}),
                    KVF_RESOURCE_EXHAUSTED));
  EXPECT_TRUE(Fails(Admit({}, {{2, 0, &kZero, 1, 1, KVF_MAX_DIMS + 1}}),
                    KVF_INVALID_ARGUMENT, "dims"));
}

TEST(Packing, SendsOffsetsThatLayersShareOnce) {
  const std::vector<uint64_t> offsets(1000, 1);
  const std::vector<kvf_strided> layers(
      32, {1, 0, offsets.data(), offsets.size(), 1});
  EXPECT_LT(Pack({nullptr, 0, layers.data(), layers.size()}).bytes.size(),
            2 * offsets.size());
}

}  // namespace
}  // namespace kvf
