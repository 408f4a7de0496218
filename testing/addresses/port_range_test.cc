// The ports that a backend's library listens on, behind a firewall that allows
// only those of `listen` and `port_range`.
#include <future>

#include "common/process/network.h"
#include "gmock/gmock.h"
#include "testing/addresses/hosts.h"

namespace kvf::test {
namespace {

constexpr int kFirstPort = 20000;
constexpr char kListen[] = "192.0.2.@:7000";

class LibraryPorts : public Hosts {
 protected:
  void SetUp() override {
    Hosts::SetUp();
    if (IsSkipped()) return;
    if (!HasNftables()) GTEST_SKIP() << "this needs nftables";
    ASSERT_TRUE(AllowOnly("7000-7009, 20000-20063"));
  }

  // As the backends' pages say, for one device and no break.
  static int PortsOfARank() { return GetParam() == "ofi" ? 3 : 2; }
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
  const kvferry::Options range = Range(PortsOfARank());
  // Whichever ends first leaves its ports in TIME_WAIT.
  for (int life = 0; life < 3; ++life) {
    const auto one = Open(1, kListen, range), other = Open(2, kListen, range);
    ASSERT_TRUE(MoveBothWays(*one, *other));
    EXPECT_EQ(ListenersInRange(1, PortsOfARank()), PortsOfARank());
    if (life == 0) one->process().Kill();
    one->process().alive() ? one->Close() : other->Close();
  }
}

TEST_P(LibraryPorts, StayInTheRangeAsConnectionsAreRenewed) {
  const auto one = Open(1, kListen, Range(6)),
             other = Open(2, kListen, Range(6));
  for (int breaks = 0; breaks < 8; ++breaks) {
    ASSERT_TRUE(MoveBothWays(*one, *other)) << breaks;
    EXPECT_GE(ListenersInRange(1, 6), PortsOfARank());
    ASSERT_GT(one->process().Run([] { return process::ResetTcpConnections(); }),
              0);
  }
}

TEST_P(LibraryPorts, AreSharedByRanksThatOpenTogetherUntilNoneIsLeft) {
  constexpr int kRanks = 4;
  const int ports = kRanks * PortsOfARank();
  std::vector<std::shared_ptr<Process>> processes(kRanks);
  for (auto& process : processes) process = NewProcess(1);
  std::vector<std::future<std::unique_ptr<Rank>>> opening(kRanks);
  for (int i = 0; i < kRanks; ++i) {
    opening[i] = std::async(std::launch::async, [&, i] {
      return Open(1, "192.0.2.1:700" + std::to_string(i), Range(ports),
                  processes[i]);
    });
  }
  const auto other = Open(2, kListen, Range(PortsOfARank()));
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
  const auto options = Range(PortsOfARank(), {{"devices", "rail1,rail2"}});
  const auto one = Open(1, kListen, options), other = Open(2, kListen, options);
  EXPECT_TRUE(Eventually([&] {
    EXPECT_TRUE(MoveBothWays(*one, *other));
    return HasFailure() || one->Stats().rails_up == 2;
  }));
  EXPECT_EQ(ListenersInRange(1, PortsOfARank()), 2 * PortsOfARank());
}

class OfiPorts : public LibraryPorts {};
KVF_FOR_BACKENDS(OfiPorts, "ofi");

TEST_P(OfiPorts, ASenderThatFindsNoneFailsItsSessionWithTheCause) {
  const auto sender = Open(1, kListen, Range(2)),
             receiver = Open(2, kListen, Range(3));
  const Request request = PlainRequest("short", 0, 8);
  const Op send = sender->Offer(request);
  const Op receive = receiver->Receive(request, *sender);
  for (const Op& op : {send, receive})
    EXPECT_TRUE(Fails(op, KVF_RESOURCE_EXHAUSTED, {"port_range 20000-20001"}));
}

}  // namespace
}  // namespace kvf::test
