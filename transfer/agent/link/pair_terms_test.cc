#include "transfer/agent/link/pair_terms.h"

#include "gtest/gtest.h"

namespace kvf {
namespace {

PairTerms Between(const std::vector<std::string>& ours,
                  const std::vector<std::string>& theirs) {
  const auto info = [](const std::vector<std::string>& features) {
    return AgentInfo{.features = features,
                     .chunk_bytes = 1 << 20,
                     .backends = {{"any", "somewhere", 1 << 30}}};
  };
  return PairTerms::Between({Authenticator(""), info(ours)}, info(theirs),
                            {{0, 0}});
}

TEST(PairTerms, HaveEveryFeatureBetweenRanksOfThisRelease) {
  const std::vector<std::string> all = Features::All().Names();
  EXPECT_EQ(Between(all, all).features.Names(), all);
  EXPECT_EQ(Between(all, all).slots, kManyWritesPerPeer);
}

TEST(PairTerms, HaveNoneWithARankOfTheFirstRelease) {
  const std::vector<std::string> all = Features::All().Names();
  for (const PairTerms& terms : {Between(all, {}), Between({}, all)}) {
    EXPECT_TRUE(terms.features.Names().empty());
    EXPECT_EQ(terms.slots, kWritesPerPeer);
  }
}

TEST(PairTerms, IgnoreTheFeaturesOfALaterRelease) {
  EXPECT_EQ(
      Between(Features::All().Names(), {"later", "tag_salts"}).features.Names(),
      std::vector<std::string>{"tag_salts"});
}

}  // namespace
}  // namespace kvf
