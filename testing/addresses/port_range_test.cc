// The ports that a backend's library listens on, behind a firewall that allows
// only those of `listen` and `port_range`.
#include <future>

#include "common/process/network.h"
#include "gmock/gmock.h"
#include "testing/addresses/hosts.h"

namespace kvf::test {
namespace {

constexpr int kFirstPort = 20000;
// As the backends' pages say, for one device.
constexpr int kPortsOfARank = 2;
constexpr char kListen[] = "192.0.2.@:7000";

class LibraryPorts : public Hosts {
 protected:
  void SetUp() override {
    Hosts::SetUp();
    if (IsSkipped()) return;
    if (!HasNftables()) GTEST_SKIP() << "this needs nftables";
    ASSERT_TRUE(AllowOnly("7000-7009, 20000-20063"));
  }

  static kvferry::Options Range(int ports, kvferry::Options more = {}) {
    more.emplace_back("port_range", std::to_string(kFirstPort) + "-" +
                                        std::to_string(kFirstPort + ports - 1));
    return more;
  }
  int ListenersInRange(int host, int ports) {
    int count = 0;
    for (const std::string& listener : Listeners(host)) {
      const int port = std::stoi(listener.substr(listener.rfind(':') + 1));
      if (port >= kFirstPort && port < kFirstPort + ports) {
        ++count;
      } else {
        EXPECT_EQ(port / 10, 700) << listener;
      }
    }
    return count;
  }
};
KVF_FOR_BACKENDS(LibraryPorts, LibraryBackends());

TEST_P(LibraryPorts, AreBlockedWithoutARange) {
  ASSERT_TRUE(OnBoth("nft insert rule inet wall in iif lo accept"));
  const kvferry::Options brief = {{"peer_timeout", "2s"}};
  const auto sender = Open(1, kListen, brief),
             receiver = Open(2, kListen, brief);
  const Request request = PlainRequest("blocked", 0, 8);
  sender->Offer(request);
  EXPECT_TRUE(Fails(receiver->Receive(request, *sender), KVF_PEER_LOST));
}

TEST_P(LibraryPorts, FitTheLeastRangeAlsoAfterARestart) {
  const kvferry::Options range = Range(kPortsOfARank);
  // Whichever ends first leaves its ports in TIME_WAIT.
  for (int life = 0; life < 3; ++life) {
    const auto one = Open(1, kListen, range), other = Open(2, kListen, range);
    ASSERT_TRUE(MoveBothWays(*one, *other));
    EXPECT_EQ(ListenersInRange(1, kPortsOfARank), kPortsOfARank);
    if (life == 0) one->process().Kill();
    one->process().alive() ? one->Close() : other->Close();
  }
}

TEST_P(LibraryPorts, StayInTheRangeAsConnectionsAreRenewed) {
  const auto one = Open(1, kListen, Range(kPortsOfARank)),
             other = Open(2, kListen, Range(kPortsOfARank));
  for (int breaks = 0; breaks < 24; ++breaks) {
    ASSERT_TRUE(MoveBothWays(*one, *other)) << breaks;
    EXPECT_EQ(ListenersInRange(1, kPortsOfARank), kPortsOfARank);
    ASSERT_GT(one->process().Run([] { return process::ResetTcpConnections(); }),
              0);
  }
}

// The peer never learns that the old connections have ended.
TEST_P(LibraryPorts, NeedNoMoreAfterAFirewallForgotTheirFlows) {
  const auto range = Range(kPortsOfARank, {{"peer_timeout", "4s"}});
  const auto one = Open(1, kListen, range), other = Open(2, kListen, range);
  for (int breaks = 0; breaks < 3; ++breaks) {
    ASSERT_TRUE(MoveBothWays(*one, *other)) << breaks;
    ASSERT_TRUE(
        OnBoth("ss -Htn | grep -v :7000 | awk '{sub(/.*:/, \"\", $4); "
               "sub(/.*:/, \"\", "
               "$5); print \"add rule inet wall in tcp dport\", $4, \"tcp "
               "sport\", $5, "
               "\"drop\"}' | nft -f -"));
  }
  EXPECT_GT(one->Stats().links_retired + other->Stats().links_retired, 0U);
  EXPECT_EQ(ListenersInRange(1, kPortsOfARank), kPortsOfARank);
}

TEST_P(LibraryPorts, AreSharedByRanksThatOpenTogetherUntilNoneIsLeft) {
  constexpr int kRanks = 4;
  const int ports = kRanks * kPortsOfARank;
  std::vector<std::shared_ptr<Process>> processes(kRanks);
  for (auto& process : processes) process = NewProcess(1);
  std::vector<std::future<std::unique_ptr<Rank>>> opening(kRanks);
  for (int i = 0; i < kRanks; ++i) {
    opening[i] = std::async(std::launch::async, [&, i] {
      return Open(1, "192.0.2.1:700" + std::to_string(i), Range(ports),
                  processes[i]);
    });
  }
  const auto other = Open(2, kListen, Range(kPortsOfARank));
  std::vector<std::unique_ptr<Rank>> ranks;
  for (auto& rank : opening) {
    ranks.push_back(rank.get());
    EXPECT_TRUE(MoveBothWays(*ranks.back(), *other));
  }
  EXPECT_EQ(ListenersInRange(1, ports), ports);
  EXPECT_TRUE(Refused(
      [&] { Open(1, "192.0.2.1:7009", Range(ports)); }, KVF_RESOURCE_EXHAUSTED,
      {"all " + std::to_string(ports) + " ports of port_range", "widen it"}));
}

TEST_P(LibraryPorts, OneIsTooFew) {
  EXPECT_TRUE(Refused([&] { Open(1, kListen, Range(1)); },
                      KVF_RESOURCE_EXHAUSTED, {"port_range 20000-20000"}));
}

TEST_P(LibraryPorts, AreCountedForEachAddressOfTheRails) {
  ASSERT_TRUE(Lay("rail1", "198.18.1."));
  ASSERT_TRUE(Lay("rail2", "198.18.2."));
  const auto options = Range(kPortsOfARank, {{"devices", "rail1,rail2"}});
  const auto one = Open(1, kListen, options), other = Open(2, kListen, options);
  EXPECT_TRUE(Eventually([&] {
    EXPECT_TRUE(MoveBothWays(*one, *other));
    return HasFailure() || one->Stats().rails_up == 2;
  }));
  EXPECT_EQ(ListenersInRange(1, kPortsOfARank), 2 * kPortsOfARank);
}

}  // namespace
}  // namespace kvf::test
