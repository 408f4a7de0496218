#include "orchestration/layout/mapping.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "orchestration/layout/test_cache.h"
#include "transfer/base/status_testing.h"

namespace kvf {
namespace {

using Plan = std::vector<std::vector<Part>>;

// One of `size` ranks that split, or else replicate, four heads.
CacheSpec Shard(uint32_t rank, uint32_t size) {
  return {.extents = {2, 8, 4, std::max(4 / size, 1U), 4},
          .tp_rank = rank,
          .tp_size = size,
          .total_heads = 4};
}

std::vector<CacheSpec> Shards(uint32_t size) {
  std::vector<CacheSpec> shards;
  for (uint32_t rank = 0; rank < size; ++rank)
    shards.push_back(Shard(rank, size));
  return shards;
}

absl::StatusOr<Plan> Ask(const CacheSpec& receiver,
                         const std::vector<CacheSpec>& senders,
                         uint64_t spread = 0) {
  std::vector<RankLayout> layouts;
  std::vector<const RankLayout*> pointers;
  layouts.reserve(senders.size());
  for (const CacheSpec& sender : senders)
    pointers.push_back(&layouts.emplace_back(MakeCache(sender)->layout()));
  const TestRank own(receiver);
  return PlanRequest(own.cache, own.tables, 10, pointers, spread);
}

// Such as "1: heads [2, 4) layers 0 1".
std::string Describe(const absl::StatusOr<Plan>& plan) {
  std::vector<std::string> lines;
  for (size_t sender = 0; sender < plan.value().size(); ++sender) {
    for (const Part& part : (*plan)[sender])
      lines.push_back(absl::StrCat(sender, ": heads ", part.heads, " layers ",
                                   absl::StrJoin(part.layers, " ")));
  }
  return absl::StrJoin(lines, "; ");
}

TEST(Mapping, SplitsAndMergesHeads) {
  EXPECT_EQ(Describe(Ask(Shard(3, 4), Shards(2))),
            "1: heads [3, 4) layers 0 1");
  EXPECT_EQ(Describe(Ask(Shard(1, 2), Shards(4))),
            "2: heads [2, 3) layers 0 1; 3: heads [3, 4) layers 0 1");
}

TEST(Mapping, AsksEachStageForItsLayers) {
  EXPECT_EQ(Describe(Ask({.layers = {0, 3}},
                         {{.layers = {1, 3}, .pp_rank = 1, .pp_size = 2},
                          {.layers = {0, 1}, .pp_size = 2}})),
            "0: heads [0, 2) layers 1 2; 1: heads [0, 2) layers 0");
}

TEST(Mapping, AsksOneReplicaAndSpreadsWhateverTheOrderOfPeers) {
  std::vector<CacheSpec> senders = Shards(8);
  EXPECT_EQ(Describe(Ask(Shard(1, 4), senders, 0)),
            "2: heads [1, 2) layers 0 1");
  EXPECT_EQ(Describe(Ask(Shard(1, 4), senders, 1)),
            "3: heads [1, 2) layers 0 1");
  std::ranges::reverse(senders);
  EXPECT_EQ(Describe(Ask(Shard(1, 4), senders, 1)),
            "4: heads [1, 2) layers 0 1");
}

TEST(Mapping, TreatsACacheWithNoHeadAxisAsReplicated) {
  const CacheSpec latent{.axes = "block token dim", .extents = {8, 4, 6}};
  std::vector<CacheSpec> senders(3, latent);
  for (uint32_t rank = 0; rank < 3; ++rank) {
    senders[rank].tp_rank = rank;
    senders[rank].tp_size = 3;
  }
  for (uint64_t spread = 0; spread < 6; ++spread) {
    EXPECT_EQ(Describe(Ask(latent, senders, spread)),
              absl::StrCat(spread % 3, ": heads [0, 1) layers 0 1"));
  }
}

TEST(Mapping, RefusesWhatCannotBeConvertedWithTheFieldAndBothValues) {
  const auto refuses = [](const CacheSpec& sender, std::string_view words) {
    return Fails(Ask({.fingerprint = "a"}, {sender}), KVF_MISMATCH, words);
  };
  EXPECT_TRUE(
      refuses({.extents = {2, 8, 4, 2, 8}},
              "(dim) differs: the sender has 8 and the receiver has 4"));
  EXPECT_TRUE(refuses({.extents = {2, 8, 4, 3, 4}}, "total_heads"));
  EXPECT_TRUE(refuses({.extents = {1, 8, 4, 2, 4}}, "kv extent"));
  EXPECT_TRUE(refuses({.layers = {0, 3}}, "layer count"));
  EXPECT_TRUE(refuses({.layers = {1, 2}}, "in layer 0, and no sender has"));
  EXPECT_TRUE(refuses({.element_type = "bfloat16"}, "'bfloat16'"));
  EXPECT_TRUE(refuses({.fingerprint = "b"}, "fingerprint"));
}

TEST(Mapping, RefusesPeersThatAreNotOneWholeGroup) {
  const CacheSpec own = Shard(0, 2);
  EXPECT_TRUE(Fails(Ask(own, {own}), KVF_MISMATCH, "lists 1 ranks"));
  EXPECT_TRUE(Fails(Ask(own, {own, own}), KVF_MISMATCH, "both tp_rank 0"));
  EXPECT_TRUE(
      Fails(Ask(own, {own, Shard(1, 4)}), KVF_MISMATCH, "different groups"));
}

TEST(Mapping, ASenderSuppliesOnlyWhatItHolds) {
  const TestRank sender({});
  const Part held = Ask({}, {{}}).value()[0][0];
  EXPECT_TRUE(CheckPart(sender.cache, sender.tables, held).ok());
  for (const auto spoil : std::initializer_list<void (*)(Part&)>{
           [](Part& part) { part.group = "scales"; },
           [](Part& part) { part.layers.push_back(2); },
           [](Part& part) { ++part.heads.end; },
           [](Part& part) { ++part.tokens.end; },
           [](Part& part) { part.order.token_granule = 3; },
           [](Part& part) { part.order.dim_tile = 3; },
           [](Part& part) { part.order.steps[0] = part.order.steps[1]; }}) {
    Part part = held;
    spoil(part);
    EXPECT_TRUE(
        Fails(CheckPart(sender.cache, sender.tables, part), KVF_MISMATCH));
  }
}

// NHD with 4 tokens a block, to HND with 2, in blocks 0 to 4 of each.
TEST(Mapping, BothSidesNameTheSameElementsInTheSameOrder) {
  const CacheSpec hnd{.axes = "kv block head token dim",
                      .extents = {2, 16, 2, 2, 4}};
  const TestRank sender({}, {0, 1, 2}, 9);
  const TestRank receiver(hnd, {0, 1, 2, 3, 4}, 9);
  const RankLayout* theirs = &sender.cache.layout();
  const Part part =
      PlanRequest(receiver.cache, receiver.tables, 9, {&theirs, 1}, 0)
          .value()[0][0];
  const Addresses from = sender.Bytes(Role::kSender, part);
  const Addresses to = receiver.Bytes(Role::kReceiver, part);
  ASSERT_EQ(from.size(), 9 * sender.cache.bytes_per_token());
  ASSERT_EQ(to.size(), from.size());
  EXPECT_FALSE(HasRepeat(to));
  constexpr uint64_t kHeadBytes = 4 * kTestElementSize;
  for (size_t i = 0; i < from.size(); ++i) {
    const uint64_t plane = from[i] - from[i] % (64 * kHeadBytes);
    const uint64_t token = (from[i] - plane) / kHeadBytes / 2;
    const uint64_t head = (from[i] - plane) / kHeadBytes % 2;
    ASSERT_EQ(to[i], plane +
                         (token / 2 * 4 + head * 2 + token % 2) * kHeadBytes +
                         from[i] % kHeadBytes);
  }
}

TEST(Cache, RefusesADescriptionThatCannotBeRight) {
  const auto refuses = [](const CacheSpec& spec, std::string_view words) {
    return Fails(MakeCache(spec), KVF_INVALID_ARGUMENT, words);
  };
  EXPECT_TRUE(refuses({.axes = "kv page token head dim"}, "axis 'page'"));
  EXPECT_TRUE(refuses({.axes = "block token head dim"}, "names 4"));
  EXPECT_TRUE(refuses({.axes = "kv block dim dim dim"}, "more than twice"));
  EXPECT_TRUE(refuses({.extents = {2, 0, 4, 2, 4}}, "extent 0"));
  EXPECT_TRUE(refuses({.extents = {2, INT64_MAX, 4, 2, 4}}, "any memory"));
  EXPECT_TRUE(refuses({.tp_rank = 1}, "tp_rank 1"));
  EXPECT_TRUE(refuses({.tp_size = 2, .total_heads = 5}, "first_head"));
}

TEST(Cache, RefusesBlocksThatAreTooFewOutOfRangeOrRepeatedInADestination) {
  const auto tables = [](const std::vector<int64_t>& ids, bool destination) {
    const kvf_blocks list{.ids = ids.data(), .count = ids.size()};
    return MakeCache({})->MakeTables({&list, 1}, 5, destination);
  };
  EXPECT_TRUE(Fails(tables({1}, false), KVF_INVALID_ARGUMENT, "[0, 2)"));
  EXPECT_TRUE(Fails(tables({1, 8}, false), KVF_OUT_OF_RANGE, "block id 8"));
  EXPECT_TRUE(Fails(tables({-1, 1}, false), KVF_OUT_OF_RANGE, "block id -1"));
  EXPECT_TRUE(Fails(tables({1, 1}, true), KVF_INVALID_ARGUMENT, "twice"));
  EXPECT_TRUE(tables({1, 1}, false).ok());
}

}  // namespace
}  // namespace kvf
