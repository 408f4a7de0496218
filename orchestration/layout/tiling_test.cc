#include "orchestration/layout/tiling.h"

#include <random>
#include <set>

#include "transfer/base/status_testing.h"

namespace kvf {
namespace {

constexpr Range kHeads{2, 4};

Tiling TwoLayers() { return Tiling({{"kv", {3, 5}, kHeads, {0, 12}}}); }

Box Slice(Range layers, Range tokens) { return {"kv", layers, kHeads, tokens}; }

TEST(Tiling, ARepeatedSliceDoesNotMakeUpForAMissingOne) {
  Tiling tiling = TwoLayers();
  EXPECT_TRUE(tiling.Claim(Slice({0, 8}, {0, 4})).ok());
  EXPECT_TRUE(tiling.Claim(Slice({0, 8}, {8, 12})).ok());
  EXPECT_TRUE(
      Fails(tiling.Claim(Slice({0, 8}, {0, 4})), KVF_INCOMPLETE, "repeated"));
  EXPECT_TRUE(Fails(tiling.CheckWhole(), KVF_INCOMPLETE,
                    "missing: tokens [4, 8) of layer 3"));
}

TEST(Tiling, ARepeatedLayerDoesNotMakeUpForAMissingOne) {
  Tiling tiling = TwoLayers();
  EXPECT_TRUE(tiling.Claim(Slice({3, 4}, {0, 12})).ok());
  EXPECT_TRUE(Fails(tiling.Claim(Slice({3, 5}, {0, 12})), KVF_INCOMPLETE));
  EXPECT_TRUE(Fails(tiling.CheckWhole(), KVF_INCOMPLETE, "layer 5"));
}

TEST(Tiling, RefusesWhatWasNotAskedFor) {
  for (const Box& box :
       {Box{"scales", {3, 4}, kHeads, {0, 1}},
        Box{"kv", {3, 4}, {2, 3}, {0, 1}}, Slice({3, 4}, {8, 13}),
        Slice({3, 4}, {5, 2}), Slice({0, 0}, {0, 12}), Slice({4, 5}, {0, 12})})
    EXPECT_TRUE(Fails(TwoLayers().Claim(box), KVF_NOT_GRANTED));
}

TEST(Tiling, AgreesWithASetOfTokens) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Tiling tiling = TwoLayers();
    std::set<uint64_t> claimed;
    while (claimed.size() < 12) {
      ASSERT_FALSE(tiling.CheckWhole().ok());
      const uint64_t begin = random() % 12;
      const Range tokens =
          Range{begin, begin + 1 + random() % 4} & Range{0, 12};
      const bool fresh =
          claimed.lower_bound(tokens.begin) == claimed.lower_bound(tokens.end);
      ASSERT_EQ(tiling.Claim(Slice({0, 8}, tokens)).ok(), fresh);
      for (uint64_t token = begin; fresh && token < tokens.end; ++token)
        claimed.insert(token);
    }
    EXPECT_TRUE(tiling.CheckWhole().ok());
  }
}

}  // namespace
}  // namespace kvf
