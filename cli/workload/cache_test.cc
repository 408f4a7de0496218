#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "cli/support/error.h"
#include "cli/support/text.h"
#include "cli/workload/allocator.h"
#include "cli/workload/paged_cache.h"
#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

TEST(Allocator, HandsOutEachBlockOnceAndOutOfOrder) {
  BlockAllocator allocator(1000, 1);
  const std::vector<int64_t> blocks = allocator.Allocate(1000);
  const std::set<int64_t> distinct(blocks.begin(), blocks.end());
  EXPECT_EQ(distinct.size(), 1000U);
  EXPECT_EQ(*distinct.begin(), 0);
  EXPECT_EQ(*distinct.rbegin(), 999);
  int neighbours = 0;
  for (size_t i = 1; i < blocks.size(); ++i) {
    if (blocks[i] == blocks[i - 1] + 1) ++neighbours;
  }
  EXPECT_LT(neighbours, 20);
  EXPECT_EQ(BlockAllocator(1000, 1).Allocate(1000), blocks);
}

TEST(Allocator, ReusesOnlyWhatWasFreed) {
  BlockAllocator allocator(10, 1);
  const std::vector<int64_t> first = allocator.Allocate(4);
  allocator.Allocate(6);
  EXPECT_THROW(allocator.Allocate(1), std::runtime_error);
  allocator.Free(first);
  EXPECT_TRUE(std::ranges::is_permutation(allocator.Allocate(4), first));
}

TEST(Pattern, AnyChangedByteShows) {
  for (const size_t length : {1, 7, 8, 9, 67}) {
    std::vector<std::byte> data(length + 1);
    Pattern(5).Fill(data.data(), length);
    EXPECT_EQ(data.back(), std::byte{0});
    EXPECT_TRUE(Pattern(5).Matches(data.data(), length));
    for (size_t i = 0; i < length; ++i) {
      data[i] ^= std::byte{1};
      EXPECT_FALSE(Pattern(5).Matches(data.data(), length)) << i;
      data[i] ^= std::byte{1};
    }
  }
}

TEST(Pattern, DependsOnSeedAndPosition) {
  std::vector<std::byte> data(64);
  Pattern(5).Fill(data.data(), 64);
  EXPECT_FALSE(Pattern(6).Matches(data.data(), 64));
  EXPECT_FALSE(Pattern(5).Branch(0).Matches(data.data(), 64));
  EXPECT_FALSE(Pattern(5).Matches(data.data() + 8, 56));
  EXPECT_TRUE(Pattern(5).Skip(1).Matches(data.data() + 8, 56));
}

const Model& TestModel() {
  static const Model model = Model::Dense("test", 5, 6, 32);
  return model;
}

const CacheGroup& TestGroup() { return TestModel().groups[0]; }

// One head of one token, found from the description alone.
std::string Row(const PagedCache& cache, std::span<const int64_t> blocks,
                uint32_t block_tokens, uint32_t layer, int kv, int token,
                uint32_t head) {
  const kvf_group& group = cache.description().groups[0];
  const kvf_tensor& tensor = group.tensors[layer - group.tensors[0].layer];
  std::string row;
  for (uint32_t dim = 0; dim < TestGroup().shape.head_size; ++dim) {
    std::map<std::string_view, int64_t> index = {
        {"kv", kv},
        {"block", blocks[token / block_tokens]},
        {"token", token % block_tokens},
        {"head", head - group.first_head},
        {"dim", dim}};
    const std::vector<std::string_view> axes = Split(tensor.axes, ' ');
    const char* element = static_cast<const char*>(tensor.data);
    for (size_t i = axes.size(); i-- > 0;) {
      element += index[axes[i]] % tensor.extents[i] * tensor.strides[i];
      index[axes[i]] /= tensor.extents[i];
    }
    row.append(element, group.element_size);
  }
  return row;
}

TEST(PagedCache, EveryLayoutAndShardHoldsTheSameRows) {
  const std::vector<int64_t> whole_blocks = {2, 0};
  PagedCache whole(TestModel(), {}, 0, 3);
  whole.Fill(whole_blocks, {0, 21}, Pattern(9));
  const std::vector<int64_t> blocks = {3, 1, 4};
  std::set<std::string> distinct;
  for (const std::string& layout : LayoutNames()) {
    const Sharding sharding{4, 2, layout, 8};
    for (uint32_t rank = 0; rank < sharding.ranks(); ++rank) {
      PagedCache shard(TestModel(), sharding, rank, 5);
      shard.Fill(blocks, {0, 21}, Pattern(9));
      const auto layers = sharding.Layers(TestModel(), TestGroup(), rank);
      const Range heads = sharding.Heads(TestGroup().shape, rank);
      for (const uint32_t layer : layers) {
        for (uint32_t head = heads.begin; head < heads.end; ++head) {
          for (const auto& [kv, token] : {std::pair(0, 0), {1, 0}, {1, 20}}) {
            const std::string row =
                Row(shard, blocks, 8, layer, kv, token, head);
            ASSERT_EQ(row, Row(whole, whole_blocks, 16, layer, kv, token, head))
                << layout << ", rank " << rank;
            distinct.insert(row);
          }
        }
      }
    }
  }
  EXPECT_EQ(distinct.size(), 5U * 6 * 3);
}

TEST(PagedCache, CheckCountsEveryByteAndSeesMisplacedBlocks) {
  PagedCache cache(TestModel(), {}, 0, 3);
  const std::vector<int64_t> blocks = {2, 0};
  cache.Fill(blocks, {21, 32}, Pattern(2));
  cache.Fill(blocks, {3, 21}, Pattern(1));
  const Verdict verdict = cache.Check(blocks, {3, 21}, Pattern(1));
  EXPECT_TRUE(verdict.ok());
  EXPECT_EQ(verdict.right_bytes, 18 * TestModel().BytesPerToken());
  EXPECT_TRUE(cache.Check(blocks, {21, 32}, Pattern(2)).ok());
  EXPECT_FALSE(cache.Check(blocks, {2, 21}, Pattern(1)).ok());
  EXPECT_EQ(
      cache.Check(std::vector<int64_t>{0, 2}, {3, 21}, Pattern(1)).right_bytes,
      0U);
}

TEST(Sharding, CountsReplicatedHeadsOnEachRank) {
  const Sharding twelve{.tp = 12};
  EXPECT_EQ(twelve.Heads(TestGroup().shape, 5).begin, 2U);
  EXPECT_EQ(twelve.Heads(TestGroup().shape, 5).size(), 1U);
  EXPECT_EQ(twelve.BytesFor(TestModel(), {3, 10}),
            TestModel().BytesPerToken() * 7 * 2);
}

TEST(Sharding, RanksPartsAddUpToTheWhole) {
  const Sharding sharding{.tp = 4, .pp = 2};
  // Two of the five layers, and one of the six heads.
  EXPECT_EQ(sharding.BytesFor(TestModel(), 0, {0, 10}), 10U * 2 * 2 * 32 * 2);
  uint64_t sum = 0;
  for (uint32_t rank = 0; rank < sharding.ranks(); ++rank) {
    sum += sharding.BytesFor(TestModel(), rank, {0, 10});
  }
  EXPECT_EQ(sum, TestModel().BytesFor({0, 10}));
}

TEST(Sharding, RefusesAStageWithNoCache) {
  EXPECT_THROW(Sharding{.pp = 6}.CheckStages(TestModel()), UsageError);
  Model model = TestModel();
  model.groups[0].layers = {0, 1, 2};
  EXPECT_NO_THROW(Sharding{.pp = 2}.CheckStages(model));
  EXPECT_THROW(Sharding{.pp = 3}.CheckStages(model), UsageError);
}

TEST(Layout, RefusesShapesThatCannotBeBuilt) {
  EXPECT_THROW(Layout(TestGroup(), {.layout = "xyz"}, 0, 1), UsageError);
  EXPECT_THROW(Layout(Model::Dense("odd", 1, 1, 24).groups[0],
                      {.layout = "tiled"}, 0, 1),
               UsageError);
}

}  // namespace
}  // namespace kvf::cli
