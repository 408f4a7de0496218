#include "cli/plan/routes.h"

#include <set>

#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

// Six heads with full attention, and a window and a latent in other layers.
Model Mixed() {
  Model model = Model::Dense("mixed", 7, 6, 16);
  model.groups.push_back({"window",
                          {.retention = Retention::kWindow,
                           .window = 20,
                           .heads = 2,
                           .head_size = 8},
                          {1, 4, 5}});
  model.groups.push_back({"latent", {.planes = 1, .head_size = 40}, {0, 6}});
  return model;
}

TEST(Routes, BringEachDecodeRankExactlyItsBytesInOneWriteFromEachSender) {
  const Model model = Mixed();
  const std::vector<Sharding> shapes = {{1, 1}, {2, 1}, {4, 2},
                                        {3, 3}, {8, 1}, {12, 7}};
  const Range tokens = {10, 100};
  for (const Sharding& prefill : shapes) {
    for (const Sharding& decode : shapes) {
      std::vector<uint64_t> received(decode.ranks());
      std::set<std::pair<uint32_t, uint32_t>> pairs;
      for (const Write& write :
           Routes(model, prefill, decode, {}).WritesOf(3, tokens)) {
        received.at(write.decode_rank) += write.bytes;
        EXPECT_LE(write.bytes,
                  prefill.BytesFor(model, write.prefill_rank, tokens));
        EXPECT_TRUE(
            pairs.emplace(write.prefill_rank, write.decode_rank).second);
      }
      for (uint32_t rank = 0; rank < decode.ranks(); ++rank)
        EXPECT_EQ(received[rank], decode.BytesFor(model, rank, tokens))
            << prefill.Describe() << " to " << decode.Describe();
    }
  }
}

TEST(Routes, SpreadRequestsOverTheRanksThatHoldTheSameHead) {
  const Routes routes(Model::Dense("one head", 2, 1, 16), {.tp = 4}, {}, {});
  std::vector<int> sent(4);
  for (size_t request = 0; request < 400; ++request)
    ++sent.at(routes.WritesOf(request, {0, 1}).at(0).prefill_rank);
  for (const int count : sent) EXPECT_NEAR(count, 100, 30);
}

TEST(Routes, CompressByElementTypeUnlessGivenARatio) {
  Model model = Model::Dense("small", 1, 1, 250);
  const auto compressed = [&](std::optional<double> ratio) {
    return Routes(model, {}, {}, ratio)
        .WritesOf(0, {0, 1})
        .at(0)
        .compressed_bytes;
  };
  EXPECT_NEAR(compressed({}), 701, 1);
  EXPECT_EQ(compressed(2), 500);
  model.groups[0].shape.element = {"int8", 1};
  EXPECT_EQ(compressed({}), 500);
}

}  // namespace
}  // namespace kvf::cli
