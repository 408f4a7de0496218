// The planner against a byte-by-byte model, on seeded random lists.

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>

#include "gtest/gtest.h"
#include "transfer/plan/byte_model.h"
#include "transfer/plan/chunk_plan.h"
#include "transfer/plan/granted_ranges.h"
#include "transfer/plan/overlap.h"
#include "transfer/plan/packing.h"
#include "transfer/plan/reorder.h"

namespace kvf {
namespace {

constexpr int kSeeds = 1500;
constexpr uint64_t kRegionBytes = 1024;

// 2 follows 1, 3 shares memory with both, and 4 is too far away for a bitmap.
const RegionTable kRegions = {{1, {0x1000, kRegionBytes}},
                              {2, {0x1400, kRegionBytes}},
                              {3, {0x1200, kRegionBytes}},
                              {4, {uint64_t{1} << 40, kRegionBytes}}};

// Mostly valid, and often with items that are empty, adjacent or interleaved.
class RandomList {
 public:
  explicit RandomList(int seed) : random_(seed), unit_(1 << Below(3)) {
    for (uint64_t left = Below(6); left > 0; --left) AddSpan();
    for (uint64_t left = Below(4); left > 0; --left) AddStrided();
  }

  kvf_list view() const {
    return {spans_.data(), spans_.size(), strided_.data(), strided_.size()};
  }
  uint64_t Below(uint64_t limit) { return random_() % limit; }

 private:
  uint64_t Region() { return Below(100) == 0 ? 5 : 1 + Below(4); }
  uint64_t Units(uint64_t limit) { return Below(limit) * unit_; }
  uint64_t Offset() {
    return Below(100) == 0 ? UINT64_MAX - Below(8)
                           : Units(kRegionBytes / unit_);
  }

  void AddSpan() {
    kvf_span span{Region(), Offset(), Units(20)};
    if (!spans_.empty() && Below(3) == 0) {
      span.region = spans_.back().region;
      span.offset = spans_.back().offset + spans_.back().length - Below(4) / 3;
    }
    spans_.push_back(span);
  }

  void AddStrided() {
    if (!strided_.empty() && Below(3) == 0) {
      strided_.push_back(strided_.back());
      strided_.back().base += strided_.back().run;
      return;
    }
    std::vector<uint64_t>& offsets = offsets_.emplace_back(Below(4));
    for (uint64_t& offset : offsets) offset = Units(512 / unit_);
    kvf_strided strided{Region(),       Offset() / 2, offsets.data(),
                        offsets.size(), Units(4),     Below(4)};
    uint64_t dense = strided.run;
    for (size_t i = strided.dim_count; i-- > 0;) {
      strided.dims[i] = {Below(20) == 0 ? 0 : 1 + Below(3),
                         Below(2) == 0 ? dense : Units(16)};
      dense = strided.dims[i].count * strided.dims[i].stride;
    }
    strided_.push_back(strided);
  }

  std::mt19937_64 random_;
  uint64_t unit_;
  std::vector<kvf_span> spans_;
  std::vector<kvf_strided> strided_;
  std::deque<std::vector<uint64_t>> offsets_;
};

// `property` returns which of two cases a list was, and both must be common.
void ForEachList(bool (*property)(RandomList&)) {
  int yes = 0;
  for (int seed = 0; seed < kSeeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomList list(seed);
    yes += property(list) ? 1 : 0;
  }
  EXPECT_GT(yes, kSeeds / 20);
  EXPECT_LT(yes, kSeeds - kSeeds / 20);
}

TEST(Resolve, NamesTheSameBytesInOrderOrRefusesWhatLeavesItsRegion) {
  ForEachList([](RandomList& list) {
    const auto expected = AddressesOf(list.view(), kRegions);
    const auto resolved = Resolve(list.view(), kRegions, KVF_INVALID_HANDLE);
    EXPECT_EQ(resolved.ok(), expected.has_value()) << resolved.status();
    if (!resolved.ok() || !expected) return false;
    EXPECT_EQ(AddressesOf(*resolved), *expected);
    EXPECT_EQ(resolved->bytes(), expected->size());
    EXPECT_EQ(MeasureList(list.view()).value(), expected->size());
    return true;
  });
}

TEST(Resolve, LeavesNoEmptyOrAdjacentExtents) {
  ForEachList([](RandomList& list) {
    const auto resolved = Resolve(list.view(), kRegions, KVF_INVALID_HANDLE);
    if (!resolved.ok()) return false;
    uint64_t end = 0;
    for (const Extent& extent : resolved->extents()) {
      EXPECT_GT(extent.length, 0);
      EXPECT_NE(extent.address, end);
      end = extent.address + extent.length;
    }
    return resolved->extents().size() < list.view().span_count;
  });
}

TEST(Packing, KeepsAListsMeaningAndHoldsItToItsWeight) {
  ForEachList([](RandomList& list) {
    const PackedList packed = Pack(list.view());
    const PackedView view =
        PackedView::From(packed.bytes, packed.weight).value();
    const auto expected = AddressesOf(list.view(), kRegions);
    EXPECT_EQ(AddressesOf(DecodedList(view).view(), kRegions), expected);
    EXPECT_EQ(MeasureList(view), MeasureList(list.view()));
    const auto resolved = Resolve(view, kRegions, KVF_INVALID_HANDLE);
    EXPECT_EQ(
        resolved.ok() ? std::optional(AddressesOf(*resolved)) : std::nullopt,
        expected);
    if (packed.weight == 0) return false;
    EXPECT_FALSE(PackedView::From(packed.bytes, packed.weight - 1).ok());
    EXPECT_FALSE(
        PackedView::From(packed.bytes.substr(0, packed.bytes.size() - 1),
                         packed.weight)
            .ok());
    return HasStrided(packed.bytes);
  });
}

TEST(Overlap, IsFoundExactlyWhenAByteIsNamedTwice) {
  ForEachList([](RandomList& list) {
    const auto resolved = Resolve(list.view(), kRegions, KVF_INVALID_HANDLE);
    if (!resolved.ok()) return false;
    const Addresses named = AddressesOf(*resolved);
    const std::optional<uint64_t> overlap = FindOverlap(*resolved).value();
    EXPECT_EQ(overlap.has_value(), HasRepeat(named));
    EXPECT_TRUE(!overlap || std::ranges::count(named, *overlap) > 1);
    return overlap.has_value();
  });
}

TEST(Overlap, IsFoundExactlyAmongShapesWhoseOwnDimsInterleave) {
  ForEachList([](RandomList& random) {
    std::vector<Pattern> patterns(1 + random.Below(2));
    for (Pattern& pattern : patterns) {
      pattern.shape.run = 1 + random.Below(2);
      pattern.shape.rank = random.Below(KVF_MAX_DIMS + 1);
      for (kvf_dim& dim : pattern.shape.dims)
        dim = {2 + random.Below(4) / 3, random.Below(2000)};
      pattern.offsets = std::make_shared<std::vector<uint64_t>>(
          std::vector{random.Below(4000), random.Below(4000)});
    }
    const CopyList list({}, {{random.Below(4000), 3}}, patterns);
    const Addresses named = AddressesOf(list);
    const std::optional<uint64_t> overlap = FindOverlap(list).value();
    EXPECT_EQ(overlap.has_value(), HasRepeat(named));
    EXPECT_TRUE(!overlap || std::ranges::count(named, *overlap) > 1);
    return overlap.has_value();
  });
}

TEST(GrantedRanges, AdmitsExactlyWhatIsGrantedAndNamedOnce) {
  ForEachList([](RandomList& list) {
    std::vector<kvf_span> granted;
    for (uint64_t region = 1; region <= 4; ++region) {
      const uint64_t hole = list.Below(kRegionBytes - 8);
      const uint64_t after = hole + list.Below(8);
      granted.push_back({region, after, kRegionBytes - after});
      granted.push_back({region, 0, hole});
    }
    const auto named = AddressesOf(list.view(), kRegions);
    const auto admitted =
        GrantedRanges::Create(granted, kRegions).value().Admit(list.view());
    const bool allowed =
        named && !HasRepeat(*named) &&
        AllAmong(*named,
                 *AddressesOf({granted.data(), granted.size()}, kRegions));
    EXPECT_EQ(admitted.ok(), allowed) << admitted.status();
    return allowed;
  });
}

TEST(CopyList, LocatesEveryByte) {
  std::mt19937_64 random(1);
  std::vector<Extent> extents;
  for (uint64_t i = 0; i < 300; ++i) extents.push_back({8 * i, random() % 9});
  const CopyList list({}, extents, {});
  const Addresses expected = AddressesOf(list);
  for (uint64_t position = 0; position < expected.size(); ++position) {
    const auto [index, skip] = list.Locate(position);
    ASSERT_LT(skip, list.extents().at(index).length);
    ASSERT_EQ(list.extents()[index].address + skip, expected[position]);
  }
}

TEST(ChunkPlan, CoversTheHeaderAndThenThePayloadOnce) {
  std::mt19937_64 random(1);
  for (int round = 0; round < kSeeds; ++round) {
    const uint64_t sizes[] = {random() % 40, random() % 20};
    const uint64_t limit = 1 + random() % 12;
    const ChunkPlan plan(sizes[1], sizes[0], limit);
    uint64_t covered[] = {0, 0};
    for (uint64_t i = 0; i < plan.chunks(); ++i) {
      const ChunkPlan::Chunk chunk = plan[i];
      ASSERT_EQ(chunk.header, covered[1] < sizes[1]);
      ASSERT_EQ(chunk.position, covered[chunk.header]);
      ASSERT_TRUE(chunk.logical_length > 0 && chunk.logical_length <= limit);
      covered[chunk.header] += chunk.logical_length;
    }
    ASSERT_TRUE(std::ranges::equal(covered, sizes));
  }
}

kvf_list ListOf(const std::vector<kvf_span>& spans) {
  return {spans.data(), spans.size()};
}

// Which byte goes where, whatever the order.
std::vector<std::pair<uint64_t, uint64_t>> Moves(const SpanPairs& pairs) {
  const Addresses from = AddressesOf(ListOf(pairs.source), kRegions).value();
  const Addresses to = AddressesOf(ListOf(pairs.destination), kRegions).value();
  std::vector<std::pair<uint64_t, uint64_t>> moves;
  for (size_t i = 0; i < from.size(); ++i)
    moves.emplace_back(from[i], to.at(i));
  std::ranges::sort(moves);
  return moves;
}

// A dense copy, cut into pieces that are listed in a random order.
SpanPairs ShuffledCopy(std::mt19937_64& random) {
  SpanPairs pairs;
  for (uint64_t at = 0; at < 900; at += pairs.source.back().length)
    pairs.source.push_back({1, at, 1 + random() % 4});
  std::ranges::shuffle(pairs.source, random);
  for (const kvf_span& span : pairs.source)
    pairs.destination.push_back({4, span.offset + 50, span.length});
  return pairs;
}

std::optional<SpanPairs> Reordered(const SpanPairs& pairs) {
  return SortIfSpansWouldJoin(ListOf(pairs.source), ListOf(pairs.destination));
}

TEST(Reorder, JoinsAShuffledCopyAndMovesTheSameBytes) {
  for (int seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const SpanPairs given = ShuffledCopy(random);
    const std::optional<SpanPairs> sorted = Reordered(given);
    ASSERT_TRUE(sorted);
    EXPECT_EQ(Moves(*sorted), Moves(given));
    EXPECT_EQ(Pack(ListOf(sorted->destination)).weight, 1);
  }
}

TEST(Reorder, LeavesAloneListsThatAreCutDifferentlyOrWouldNotJoin) {
  std::mt19937_64 random(1);
  SpanPairs recut = ShuffledCopy(random);
  ++recut.destination[1].length;
  --recut.destination[2].length;
  EXPECT_FALSE(Reordered(recut));

  SpanPairs scattered = ShuffledCopy(random);
  for (kvf_span& span : scattered.destination) span.offset = random() % 1000;
  EXPECT_FALSE(Reordered(scattered));
}

}  // namespace
}  // namespace kvf
