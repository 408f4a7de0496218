#include "transfer/agent/link/rail_pairs.h"

#include <random>
#include <set>

#include "gtest/gtest.h"
#include "transfer/protocol/features.h"

namespace kvf {
namespace {

using Pairs = std::vector<RailPair>;

AgentInfo Agent(Incarnation incarnation,
                const std::vector<std::string>& networks) {
  AgentInfo info{.features = Features::All().Names(),
                 .incarnation = incarnation};
  for (const std::string& network : networks)
    info.backends.push_back({"any", "", 0, network});
  return info;
}

Pairs Pair(const AgentInfo& self, const AgentInfo& peer) {
  return PairRails(self, peer, "any", [](RailPair) { return true; });
}

TEST(RailPairs, JoinDevicesOfOneNetworkInWhateverOrder) {
  EXPECT_EQ(Pair(Agent(1, {"a", "b", "c"}), Agent(2, {"c", "a", "b"})),
            (Pairs{{0, 1}, {1, 2}, {2, 0}}));
}

TEST(RailPairs, SpreadMoreDevicesEvenlyOverFewer) {
  EXPECT_EQ(Pair(Agent(1, {"", ""}), Agent(2, {"", "", "", ""})),
            (Pairs{{0, 0}, {1, 1}, {0, 2}, {1, 3}}));
}

TEST(RailPairs, AreOnlyTheFirstDevicesWithARankOfTheFirstRelease) {
  AgentInfo released = Agent(2, {""});
  released.features.clear();
  EXPECT_EQ(Pair(Agent(1, {"a", "b"}), released), (Pairs{{0, 0}}));
}

TEST(RailPairs, LeaveOutWhatTheBackendCannotReach) {
  EXPECT_EQ(PairRails(Agent(1, {"", ""}), Agent(2, {"", ""}), "any",
                      [](RailPair pair) { return pair.theirs == 1; }),
            (Pairs{{0, 1}, {1, 1}}));
}

TEST(RailPairs, AreTheSameOnBothSidesAndUseEveryDevice) {
  std::minstd_rand random(13);
  const auto any_agent = [&](Incarnation incarnation) {
    std::vector<std::string> networks(1 + random() % kMaxDevices);
    for (std::string& network : networks) network.assign(random() % 5, 'n');
    return Agent(incarnation, networks);
  };
  for (int round = 0; round < 500; ++round) {
    const AgentInfo one = any_agent(1), other = any_agent(2);
    Pairs mirrored = Pair(other, one);
    std::set<size_t> ours, theirs;
    for (RailPair& pair : mirrored) {
      std::swap(pair.ours, pair.theirs);
      ours.insert(pair.ours);
      theirs.insert(pair.theirs);
    }
    ASSERT_EQ(Pair(one, other), mirrored) << round;
    ASSERT_LE(mirrored.size(), kMaxRails);
    ASSERT_EQ(ours.size(), one.backends.size());
    ASSERT_EQ(theirs.size(), other.backends.size());
  }
}

}  // namespace
}  // namespace kvf
