// Two hosts, as network namespaces that live and die with their processes, and
// cables between them that lose packets or are cut.
#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "common/process/network.h"
#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

bool Shell(Process& host, const std::string& command) {
  return host.Run(
      [](const std::string& c) { return std::system(c.c_str()) == 0; },
      command);
}

class Network : public FaultTest {
 protected:
  void SetUp() override {
    for (const auto& host : hosts_) {
      if (!host->Run([] { return process::EnterNetwork(); }))
        GTEST_SKIP() << "making a network namespace needs root";
    }
    if (!Lay("cable", "192.0.2."))
      GTEST_SKIP() << "this needs iproute2, and a kernel with veth";
  }

  bool Lay(const std::string& cable, const std::string& network) {
    bool laid = Shell(*hosts_[0],
                      "ip link add " + cable + " type veth peer name " + cable +
                          " netns " + std::to_string(hosts_[1]->pid()));
    for (const int i : {0, 1}) {
      laid = laid && Shell(*hosts_[i], "ip link set lo up && ip address add " +
                                           network + std::to_string(i + 1) +
                                           "/24 dev " + cable +
                                           " && ip link set " + cable + " up");
    }
    for (const auto& host : hosts_) {
      laid = laid && Eventually([&] {
               return Shell(*host,
                            "ip link show " + cable + " | grep -q 'state UP'");
             });
    }
    return laid;
  }

  static std::string Ip(int host) {
    return "192.0.2." + std::to_string(host + 1);
  }

  std::unique_ptr<Rank> Open(int host, const std::string& peer_timeout,
                             const std::string& devices = "auto") {
    return std::make_unique<Rank>(PlainCache(256),
                                  Impatient({{"listen", Ip(host) + ":0"},
                                             {"secret", "shared"},
                                             {"checksum", "on"},
                                             {"devices", devices},
                                             {"peer_timeout", peer_timeout}}),
                                  hosts_[host]);
  }

  // Sets the queueing discipline at both ends.
  bool Shape(const std::string& discipline) {
    const std::string command = "tc qdisc replace dev cable root " + discipline;
    return Shell(*hosts_[0], command) && Shell(*hosts_[1], command);
  }

  const std::shared_ptr<Process> hosts_[2] = {std::make_shared<Process>(),
                                              std::make_shared<Process>()};
};

KVF_FOR_EACH_NETWORK_BACKEND(Network);

TEST_P(Network, PacketLossOnlySlowsSessions) {
  const auto sender = Open(0, "20s"), receiver = Open(1, "20s");
  // Without netem, a short queue that overflows loses packets too.
  if (!Shape("netem delay 1ms loss 3%") &&
      !Shape("tbf rate 200mbit burst 32kb limit 32kb")) {
    GTEST_SKIP() << "this kernel has neither netem nor tbf";
  }
  for (int i = 0; i < 8; ++i) {
    ASSERT_TRUE(
        Moves(*sender, *receiver, PlainRequest(std::to_string(i), 32 * i, 32)));
  }
  EXPECT_EQ(receiver->Difference(), "");
  EXPECT_TRUE(Shell(*hosts_[0],
                    "tc -s qdisc show dev cable | grep -q 'dropped [1-9]'"));
}

TEST_P(Network, APartitionFailsBothSidesAndNothingLandsWhenItHeals) {
  const auto sender = Open(0, "2s"), receiver = Open(1, "2s");
  const Stream trickle = Stream::Trickle(*sender, *receiver, "trickle");
  const Stream flood =
      Stream::Flood(*sender, *receiver, PlainRequest("flood", 64, 192));
  // Frames for a hardware address that nobody has vanish without a reset.
  const auto neighbour = [&](const std::string& verb, const std::string& rest) {
    for (const int i : {0, 1}) {
      ASSERT_TRUE(Shell(*hosts_[i], "ip neighbour " + verb + " " + Ip(1 - i) +
                                        " dev cable " + rest));
    }
  };
  neighbour("replace", "lladdr 02:00:00:00:00:99");
  for (const Stream& stream : {trickle, flood}) {
    EXPECT_TRUE(Fails(stream.send, KVF_PEER_LOST));
    EXPECT_TRUE(Fails(stream.receive, KVF_PEER_LOST));
    receiver->Fill(stream.request.Renamed("next owner"));
  }
  ASSERT_TRUE(Settles(*receiver));

  neighbour("delete", "");
  EXPECT_TRUE(Moves(*sender, *receiver, PlainRequest("healed", 0, 8)));
  EXPECT_EQ(receiver->Difference(), "");
}

TEST_P(Network, ALinkThatIsDownForLessThanPeerTimeoutFailsNothing) {
  const auto sender = Open(0, "4s"), receiver = Open(1, "4s");
  ASSERT_TRUE(Shape("tbf rate 100mbit burst 64kb latency 50ms"));
  const Stream flood =
      Stream::Flood(*sender, *receiver, PlainRequest("flood", 0, 256));
  ASSERT_TRUE(Shell(*hosts_[0],
                    "ip link set cable down; sleep 1.8; ip link set cable up"));
  flood.Finish();
  EXPECT_TRUE(Arrives(flood.receive, *receiver, flood.request));
  EXPECT_TRUE(Succeeds(flood.send));
}

TEST_P(Network, FlowsThatAFirewallForgotWhileIdleCostOnlyAReconnection) {
  const auto sender = Open(0, "4s"), receiver = Open(1, "4s");
  ASSERT_TRUE(Moves(*sender, *receiver, PlainRequest("before", 0, 8)));
  // Each connection of the moment loses all its packets from now on.
  for (const auto& host : hosts_) {
    ASSERT_TRUE(
        Shell(*host,
              "ss -Htn | awk '{sub(/.*:/, \"\", $4); sub(/.*:/, \"\", $5); "
              "print \"rule add ipproto tcp sport\", $4, \"dport\", $5, "
              "\"blackhole\"}' | ip -batch -"));
  }
  Request after = PlainRequest("after", 0, 8);
  after.timeout = 10;
  EXPECT_TRUE(Moves(*sender, *receiver, after));
  EXPECT_GT(receiver->Stats().links_retired + sender->Stats().links_retired,
            0U);
}

// Three more cables, for the data.
class Rails : public Network {
 protected:
  void SetUp() override {
    Network::SetUp();
    if (IsSkipped()) return;
    for (const std::string rail : {"1", "2", "3"}) {
      ASSERT_TRUE(Lay("rail" + rail, "198.18." + rail + "."));
      ASSERT_TRUE(Limit("rail" + rail, "200mbit"));
    }
  }

  bool Limit(const std::string& rail, const std::string& rate) {
    return Shell(*hosts_[0], "tc qdisc replace dev " + rail +
                                 " root tbf rate " + rate +
                                 " burst 64kb latency 50ms");
  }
  uint64_t BytesSent(const std::string& cable) {
    return hosts_[0]->Run(
        [](const std::string& name) {
          uint64_t bytes = 0;
          std::ifstream("/sys/class/net/" + name + "/statistics/tx_bytes") >>
              bytes;
          return bytes;
        },
        cable);
  }
  // Until it has carried chunks again.
  AssertionResult ComesIntoUse(const std::string& rail, Rank& sender,
                               Rank& receiver) {
    const uint64_t before = BytesSent(rail);
    return Eventually([&] {
      EXPECT_TRUE(Moves(sender, receiver,
                        PlainRequest(std::to_string(++requests_), 0, 256)));
      return HasFailure() || BytesSent(rail) > before + kMiB;
    });
  }

  const std::string all_ = "rail1,rail2,rail3";
  int requests_ = 0;
};
KVF_FOR_EACH_NETWORK_BACKEND(Rails);

TEST_P(Rails, AllCarryChunksAndASlowOneFewer) {
  const auto sender = Open(0, "20s", all_),
             receiver = Open(1, "20s", "rail3,rail1,rail2");
  ASSERT_TRUE(Limit("rail3", "40mbit"));
  for (const char* rail : {"rail1", "rail2", "rail3"})
    EXPECT_TRUE(ComesIntoUse(rail, *sender, *receiver)) << rail;
  EXPECT_LT(2 * BytesSent("rail3"),
            std::min(BytesSent("rail1"), BytesSent("rail2")));
  EXPECT_LT(BytesSent("cable"), kMiB);
  EXPECT_EQ(receiver->Stats().rails_up, 3U);
}

TEST_P(Rails, ArePairedWhenOneSideHasFewer) {
  const auto sender = Open(0, "20s", all_),
             receiver = Open(1, "20s", "rail3,rail2");
  for (const char* rail : {"rail2", "rail3"})
    EXPECT_TRUE(ComesIntoUse(rail, *sender, *receiver)) << rail;
}

TEST_P(Rails, OneThatCarriesOnlySmallPacketsIsLeftOut) {
  const auto sender = Open(0, "2s", all_), receiver = Open(1, "2s", all_);
  ASSERT_TRUE(Shell(*hosts_[0],
                    "tc qdisc replace dev rail2 root tbf rate 200mbit burst "
                    "1200 latency 50ms"));
  for (int i = 0; i < 4; ++i)
    ASSERT_TRUE(
        Moves(*sender, *receiver, PlainRequest(std::to_string(i), 0, 256)));
  const uint64_t retired = receiver->Stats().links_retired;
  EXPECT_GT(retired, 0U);
  EXPECT_TRUE(Moves(*sender, *receiver, PlainRequest("later", 0, 256)));
  EXPECT_EQ(receiver->Stats().links_retired, retired);
}

TEST_P(Rails, EachMayBeCutInMidTransferAndRejoins) {
  const auto sender = Open(0, "2s", all_), receiver = Open(1, "2s", all_);
  for (const std::string rail : {"rail1", "rail2", "rail3"}) {
    SCOPED_TRACE(rail);
    ASSERT_TRUE(ComesIntoUse(rail, *sender, *receiver));
    const Stream flood =
        Stream::Flood(*sender, *receiver, PlainRequest(rail, 0, 256));
    ASSERT_TRUE(Shell(*hosts_[rail == "rail2" ? 0 : 1],
                      "ip link set " + rail + " down"));
    flood.Finish();
    ASSERT_TRUE(Arrives(flood.receive, *receiver, flood.request));
    ASSERT_TRUE(Succeeds(flood.send));
    ASSERT_TRUE(
        Moves(*sender, *receiver, PlainRequest("without " + rail, 0, 256)));
    ASSERT_TRUE(
        Shell(*hosts_[rail == "rail2" ? 0 : 1], "ip link set " + rail + " up"));
    ASSERT_TRUE(ComesIntoUse(rail, *sender, *receiver));
  }
  EXPECT_GT(receiver->Stats().writes_resumed, 0U);
  EXPECT_EQ(receiver->Difference(), "");
}

}  // namespace
}  // namespace kvf::test
