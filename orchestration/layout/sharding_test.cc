// Context parallelism, against a model that visits every token and byte.
#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "absl/strings/str_split.h"
#include "orchestration/layout/box_list.h"
#include "orchestration/layout/mapping.h"
#include "orchestration/layout/shared_tokens.h"
#include "orchestration/layout/test_cache.h"
#include "orchestration/layout/tiling.h"
#include "transfer/base/status_testing.h"

namespace kvf {
namespace {

using Plan = std::vector<std::vector<Part>>;
using Ranks = std::vector<TestRank>;
using Tokens = std::vector<uint64_t>;

constexpr Range kAllLayers{0, kMaxLayers};

// The index along each axis of an element, or with none, the axes' extents.
std::map<std::string, uint64_t> IndicesOf(const CacheSpec& spec,
                                          std::optional<uint64_t> element) {
  const std::vector<std::string> names = absl::StrSplit(spec.axes, ' ');
  std::map<std::string, uint64_t> indices;
  std::map<std::string, uint64_t> extents;
  uint64_t rest = element.value_or(0);
  for (size_t i = names.size(); i-- > 0;) {
    uint64_t& extent = extents.try_emplace(names[i], 1).first->second;
    indices[names[i]] += rest % spec.extents[i] * extent;
    rest /= spec.extents[i];
    extent *= spec.extents[i];
  }
  return element ? indices : extents;
}

// In the order of the rank's slots.
Tokens TokensHeld(const CacheSpec& spec, uint64_t tokens) {
  const uint64_t block = IndicesOf(spec, std::nullopt)["token"];
  Tokens owners;  // By block, if contiguous.
  for (uint64_t i = 0; i * block < tokens; ++i)
    owners.push_back(i % spec.cp_size);
  std::ranges::sort(owners);
  Tokens held;
  for (uint64_t token = 0; token < tokens; ++token) {
    const uint64_t owner = spec.cp_interleave == KVF_CP_CONTIGUOUS
                               ? owners[token / block]
                               : token / spec.cp_interleave % spec.cp_size;
    if (owner == spec.cp_rank || spec.flags != 0) held.push_back(token);
  }
  return held;
}

// A rank, and what each of its elements means.
class ModelRank {
 public:
  // Layer, K or V, token, head and dim.
  using Element = std::array<uint64_t, 5>;

  ModelRank(const CacheSpec& spec, Range wanted, std::mt19937_64& random)
      : spec_(spec),
        extents_(IndicesOf(spec, std::nullopt)),
        held_(TokensHeld(spec, wanted.end)),
        ids_(extents_["block"]),
        rank_(spec, {}, 0) {
    std::iota(ids_.begin(), ids_.end(), 0);
    std::ranges::shuffle(ids_, random);
    const uint64_t block = extents_["token"];
    ids_.resize((held_.size() + block - 1) / block);
    const uint64_t before =
        std::ranges::lower_bound(held_, wanted.begin) - held_.begin();
    list_ = {.first_token = wanted.begin,
             .first_block = random() % (before / block + 1)};
    list_.ids = ids_.data() + list_.first_block;
    list_.count = ids_.size() - list_.first_block;
    rank_.tables =
        rank_.cache.MakeTables({&list_, 1}, wanted.end, true).value();
    elements_ = (held_.size() - before) * rank_.cache.bytes_per_token() /
                kTestElementSize;
  }
  ModelRank(ModelRank&&) = default;

  const TestRank& rank() const { return rank_; }
  uint64_t elements() const { return elements_; }

  // As if a slice had brought its own blocks.
  TestRank ForSlice(uint64_t tokens, Range slice) const {
    TestRank sliced = rank_;
    sliced.tables =
        rank_.cache.MakeSliceTables({&list_, 1}, tokens, slice).value();
    return sliced;
  }

  std::vector<Element> Meanings(const Addresses& bytes) const {
    std::vector<Element> elements;
    for (size_t i = 0; i < bytes.size(); i += kTestElementSize) {
      auto at =
          IndicesOf(spec_, bytes[i] % kTestLayerSpacing / kTestElementSize);
      const uint64_t block =
          std::ranges::find(ids_, at["block"]) - ids_.begin();
      elements.push_back(
          {bytes[i] / kTestLayerSpacing - 1, at["kv"],
           held_.at(block * extents_.at("token") + at["token"]),
           rank_.cache.layout().groups[0].heads.begin + at["head"], at["dim"]});
    }
    return elements;
  }

 private:
  CacheSpec spec_;
  std::map<std::string, uint64_t> extents_;
  Tokens held_;
  std::vector<int64_t> ids_;
  kvf_blocks list_{};
  TestRank rank_;
  uint64_t elements_ = 0;
};

template <typename Value>
Value Pick(std::mt19937_64& random, std::initializer_list<Value> values) {
  return values.begin()[random() % values.size()];
}

std::vector<CacheSpec> RandomSide(std::mt19937_64& random, int64_t tokens) {
  const auto tp = Pick(random, {1U, 1U, 2U, 4U});
  const auto pp = Pick(random, {1U, 1U, 2U});
  const int64_t block = Pick(random, {1, 2, 3, 4, 6, 16, 64});
  const int64_t blocks = tokens / block + 2;
  const int64_t heads = tp == 1 ? 2 : 1;
  CacheSpec spec = Pick<CacheSpec>(
      random, {{"block token head dim", {blocks, block, heads, 4}},
               {"block head token dim", {blocks, heads, block, 4}},
               {"dim block head token dim", {2, blocks, heads, block, 2}},
               {"block token head dim token", {blocks, 2, heads, 4, block}}});
  spec.total_heads = 2;
  spec.tp_size = tp;
  spec.pp_size = pp;
  spec.cp_size = Pick(random, {1U, 2U, 3U, 4U, 5U, 7U});
  spec.cp_interleave =
      Pick<uint64_t>(random, {1, 1, 1, 2, 3, 4, 6, 16, 50, KVF_CP_CONTIGUOUS});
  spec.flags = random() % 10 == 0 ? KVF_GROUP_CP_REPLICATED : 0;
  std::vector<CacheSpec> side;
  for (uint32_t place = 0; place < tp * pp * spec.cp_size; ++place) {
    spec.tp_rank = place % tp;
    spec.pp_rank = place / tp % pp;
    spec.cp_rank = place / tp / pp;
    spec.layers = pp == 1 ? Range{0, 2} : Range{spec.pp_rank, spec.pp_rank + 1};
    side.push_back(spec);
  }
  std::ranges::shuffle(side, random);
  return side;
}

std::vector<Range> RandomSlices(std::mt19937_64& random, uint64_t tokens) {
  std::set<uint64_t> cuts = {0, tokens};
  for (uint64_t i = random() % 4; i > 0; --i) cuts.insert(random() % tokens);
  std::vector<Range> slices;
  for (auto cut = cuts.begin(); *cut != tokens; ++cut)
    slices.push_back({*cut, *std::next(cut)});
  std::ranges::shuffle(slices, random);
  return slices;
}

// Moves a part in slices, and adds what lands to `landed`.
void Move(const ModelRank& sender, const ModelRank& receiver, const Part& part,
          uint64_t tokens, std::mt19937_64& random,
          std::set<ModelRank::Element>& landed) {
  ASSERT_TRUE(CheckPart(sender.rank().cache, sender.rank().tables, part).ok());
  Tiling tiling({part});
  for (const Range slice : RandomSlices(random, tokens)) {
    const Box box{part.group, kAllLayers, part.heads, TokensOf(part, slice)};
    if (box.tokens.empty()) continue;
    const TestRank source = sender.ForSlice(tokens, slice);
    ASSERT_TRUE(CheckHeld(source.cache, source.tables, part, box.tokens).ok());
    ASSERT_TRUE(tiling.Claim(box).ok());
    const auto sent = sender.Meanings(source.Bytes(Role::kSender, part, box));
    ASSERT_EQ(sent, receiver.Meanings(
                        receiver.rank().Bytes(Role::kReceiver, part, box)));
    ASSERT_FALSE(sent.empty());
    ASSERT_EQ(sent.size(), CountOf(part, box.tokens) * part.layers.size() *
                               part.heads.size() * 4);
    for (const ModelRank::Element& element : sent) {
      ASSERT_TRUE(slice.Contains(element[2]));
      ASSERT_TRUE(landed.insert(element).second);
    }
  }
  ASSERT_TRUE(tiling.CheckWhole().ok());
}

TEST(Sharding, EveryWantedElementLandsOnceBetweenRandomShapes) {
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const uint64_t tokens = 1 + random() % Pick(random, {5, 40, 300});
    const uint64_t first = random() % 2 == 0 ? 0 : random() % (tokens + 1);
    const Range offered{random() % (first + 1), tokens};
    std::vector<ModelRank> senders;
    for (const CacheSpec& spec : RandomSide(random, tokens))
      senders.emplace_back(spec, offered, random);
    std::vector<const RankLayout*> layouts;
    for (const ModelRank& sender : senders)
      layouts.push_back(&sender.rank().cache.layout());
    const ModelRank receiver(RandomSide(random, tokens)[0], {first, tokens},
                             random);

    const Plan plan = PlanRequest(receiver.rank().cache, receiver.rank().tables,
                                  tokens, layouts, random())
                          .value();
    std::set<ModelRank::Element> landed;
    for (size_t i = 0; i < senders.size(); ++i) {
      for (const Part& part : plan[i])
        Move(senders[i], receiver, part, tokens, random, landed);
    }
    EXPECT_EQ(landed.size(), receiver.elements());
    for (const ModelRank::Element& element : landed)
      ASSERT_GE(element[2], first);
  }
}

TEST(SharedTokens, AreThoseThatBothRanksHoldEvenAtTheLimits) {
  std::mt19937_64 random(1);
  const auto shard = [&] {
    const auto size = Pick<uint64_t>(random, {2, 3, 4, 8, 9, 4095, 4096});
    return TokenShard{
        random() % Pick<uint64_t>(random, {2, size}), size,
        Pick<uint64_t>(random, {1, 2, 5, 32, kMaxTokens - 1, kMaxTokens}),
        Pick<uint64_t>(random, {1, 7, 16, kMaxTokens})};
  };
  for (int round = 0; round < 3000; ++round) {
    SCOPED_TRACE(round);
    const ShardPair shards{shard(), shard()};
    const auto begin = Pick<uint64_t>(random, {0, 77, kMaxTokens - 500});
    const Range tokens{begin, begin + random() % 501};
    Tokens both;
    for (uint64_t token = tokens.begin; token < tokens.end; ++token) {
      const auto holds = [&](const TokenShard& one) {
        return token / one.interleave % one.size == one.rank;
      };
      if (holds(shards.sender) && holds(shards.receiver)) both.push_back(token);
    }
    const SharedTokens shared(shards);
    ASSERT_EQ(shared.Count(tokens), both.size());
    ASSERT_EQ(shared.First(tokens), both.empty() ? tokens.end : both[0]);
    uint64_t in_pieces = 0;
    for (const auto& [counts, firsts] : shared.Cut(tokens))
      in_pieces += counts[0] * counts[1] * counts[2] * firsts.size();
    ASSERT_EQ(in_pieces, both.size());
  }
}

// Ranks with enough blocks of `block` tokens, listed in order.
Ranks Side(uint32_t size, uint64_t interleave, uint64_t tokens = 10,
           int64_t block = 4) {
  std::vector<int64_t> ids(tokens / block + 1);
  std::iota(ids.begin(), ids.end(), 0);
  Ranks ranks;
  for (uint32_t rank = 0; rank < size; ++rank) {
    ranks.emplace_back(CacheSpec{.extents = {2, std::ssize(ids), block, 2, 4},
                                 .cp_rank = rank,
                                 .cp_size = size,
                                 .cp_interleave = interleave},
                       ids, tokens);
  }
  return ranks;
}

absl::StatusOr<Plan> Ask(const TestRank& receiver, const Ranks& senders,
                         uint64_t tokens = 10) {
  std::vector<const RankLayout*> layouts;
  for (const TestRank& sender : senders)
    layouts.push_back(&sender.cache.layout());
  return PlanRequest(receiver.cache, receiver.tables, tokens, layouts, 0);
}

TEST(Sharding, AnInterleaveOf1TakesOneOffsetABlockHoweverLongTheBlocksAre) {
  constexpr uint64_t kBlocks = 840;
  for (const auto [from, to] :
       {std::pair(1U, 4U), {4U, 1U}, {4U, 4U}, {2U, 8U}, {3U, 4U}, {7U, 5U}}) {
    for (const int64_t block : {16, 1024}) {
      SCOPED_TRACE(absl::StrCat(from, " to ", to, " in blocks of ", block));
      const uint64_t tokens = kBlocks * block;
      const Ranks senders = Side(from, 1, tokens, block);
      const TestRank receiver = Side(to, 1, tokens, block)[0];
      const Part part = Ask(receiver, senders, tokens).value()[0].at(0);
      const Box box{part.group, {0, 1}, part.heads, part.tokens};
      std::vector<Pattern> patterns;
      AppendBox(receiver.cache, receiver.tables, Role::kReceiver, part, box,
                patterns);
      size_t offsets = 0;
      for (const Pattern& pattern : patterns)
        offsets += pattern.offsets->size();
      const uint64_t blocks = kBlocks / from + kBlocks / to;
      // The layer has K and V.
      EXPECT_LE(offsets, 2 * blocks);
      EXPECT_LE(patterns.size(), 2 * (from + to));
      EXPECT_LE(StepsOfBox(receiver.cache, part, box), 24 * blocks);
    }
  }
}

TEST(Sharding, AsksNothingOfARankWithWhichItSharesNoToken) {
  const auto asked = [](const absl::StatusOr<Plan>& plan) {
    std::string marks;
    for (const auto& parts : plan.value()) marks += parts.empty() ? '-' : 'x';
    return marks;
  };
  EXPECT_EQ(asked(Ask(Side(4, 1)[2], Side(4, 1))), "--x-");
  EXPECT_EQ(asked(Ask(Side(2, 1)[1], Side(4, 1))), "-x-x");
  EXPECT_EQ(asked(Ask(Side(1, 1)[0], Side(4, 8))), "xx--");
  EXPECT_EQ(asked(Ask(Side(4, 8)[2], Side(2, 1))), "--");
  EXPECT_EQ(asked(Ask(Side(1, 1)[0], Side(4, KVF_CP_CONTIGUOUS))), "xxx-");
}

TEST(Sharding, ContiguousRanksShareOutBlocksAndTheLowestTakeThoseLeftOver) {
  std::string windows;
  for (const TestRank& rank : Side(4, KVF_CP_CONTIGUOUS, 39))
    absl::StrAppend(&windows, rank.tables[0].tokens);
  EXPECT_EQ(windows, "[0, 12)[12, 24)[24, 32)[32, 39)");
}

TEST(Sharding, RefusesSendersThatCutTheRequestDifferently) {
  const auto refuses = [](const TestRank& first, const TestRank& second,
                          std::string_view words) {
    return Fails(Ask(Side(1, 1)[0], {first, second}), KVF_MISMATCH, words);
  };
  const TestRank first = Side(2, 1)[0];
  EXPECT_TRUE(refuses(first, Side(2, 2)[1], "cp_interleave 1, and another 2"));
  EXPECT_TRUE(refuses(first, Side(3, 1)[1], "cp_size 3"));
  EXPECT_TRUE(refuses(first, first, "and cp_rank 0"));
  EXPECT_TRUE(refuses(
      first,
      TestRank({.cp_rank = 1, .cp_size = 2, .flags = KVF_GROUP_CP_REPLICATED}),
      "replicated on only some"));
  EXPECT_TRUE(refuses(Side(2, KVF_CP_CONTIGUOUS)[0],
                      Side(2, KVF_CP_CONTIGUOUS, 10, 2)[1],
                      "blocks of both 4 and 2 tokens"));
  EXPECT_TRUE(Fails(Ask(first, {first}), KVF_MISMATCH, "the sender has 2"));
}

TEST(Sharding, ASenderRefusesAPartThatMistakesItsShard) {
  const Ranks senders = Side(2, 1);
  const Part held = Ask(Side(3, 1)[0], senders).value()[0][0];
  EXPECT_TRUE(CheckPart(senders[0].cache, senders[0].tables, held).ok());
  for (const auto spoil : std::initializer_list<void (*)(Part&)>{
           [](Part& part) { part.shards.reset(); },
           [](Part& part) { part.shards->sender.rank = 1; },
           [](Part& part) { part.shards->sender.interleave = 2; },
           [](Part& part) { part.shards->sender.granule = 8; },
           [](Part& part) { part.shards->receiver.granule = 0; },
           [](Part& part) { part.tokens.end = 13; },
           [](Part& part) { part.tokens.end = UINT64_MAX; }}) {
    Part part = held;
    spoil(part);
    EXPECT_TRUE(Fails(CheckPart(senders[0].cache, senders[0].tables, part),
                      KVF_MISMATCH));
  }
}

TEST(Sharding, RefusesADescriptionThatCannotBeRight) {
  const auto refuses = [](const CacheSpec& spec, std::string_view words) {
    return Fails(MakeCache(spec), KVF_INVALID_ARGUMENT, words);
  };
  EXPECT_TRUE(refuses({.cp_rank = 2, .cp_size = 2}, "not below cp_size 2"));
  EXPECT_TRUE(refuses({.tp_size = 2, .cp_size = 2049}, "limit of 4096"));
  EXPECT_TRUE(
      refuses({.tp_size = 1 << 22, .pp_size = 1 << 21, .cp_size = 1 << 21},
              "limit of 4096"));
  EXPECT_TRUE(refuses({.cp_size = 2, .cp_interleave = kMaxTokens + 1},
                      "over the fixed limit of 1099511627776"));
  EXPECT_TRUE(refuses({.flags = 7}, "unknown bits 0x6"));
}

TEST(Sharding, ARankListsOnlyItsOwnBlocks) {
  const auto tables = [](uint32_t rank, const std::vector<int64_t>& ids) {
    const kvf_blocks list{.ids = ids.data(), .count = ids.size()};
    return MakeCache({.cp_rank = rank, .cp_size = 4, .cp_interleave = 5})
        ->MakeTables({&list, 1}, 12, true);
  };
  EXPECT_TRUE(tables(0, {3, 1}).ok());
  EXPECT_TRUE(Fails(tables(0, {3}), KVF_INVALID_ARGUMENT, "own blocks [0, 2)"));
  EXPECT_TRUE(tables(2, {3}).ok());
  EXPECT_TRUE(tables(3, {}).ok());
}

}  // namespace
}  // namespace kvf
