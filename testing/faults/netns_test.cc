// Two hosts, as network namespaces that live and die with their processes, and
// a cable between them that loses packets or is cut.
#include <sched.h>
#include <sys/mount.h>

#include <cstdlib>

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
      const bool isolated = host->Run([] {
        // UCX finds devices in /sys, which must show the new namespace's.
        return unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
               mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) ==
                   0 &&
               mount("sysfs", "/sys", "sysfs", 0, nullptr) == 0;
      });
      if (!isolated) GTEST_SKIP() << "making a network namespace needs root";
    }
    if (!Shell(*hosts_[0],
               "ip link add cable type veth peer name cable netns " +
                   std::to_string(hosts_[1]->pid()))) {
      GTEST_SKIP() << "this needs iproute2, and a kernel with veth";
    }
    for (const int i : {0, 1}) {
      ASSERT_TRUE(
          Shell(*hosts_[i], "ip link set lo up && ip address add " + Ip(i) +
                                "/24 dev cable && ip link set cable up"));
    }
    for (const auto& host : hosts_) {
      ASSERT_TRUE(Eventually([&] {
        return Shell(*host, "ip link show cable | grep -q 'state UP'");
      }));
    }
  }

  static std::string Ip(int host) {
    return "192.0.2." + std::to_string(host + 1);
  }

  std::unique_ptr<Rank> Open(int host, const std::string& peer_timeout) {
    return std::make_unique<Rank>(PlainCache(256),
                                  Impatient({{"listen", Ip(host) + ":0"},
                                             {"secret", "shared"},
                                             {"checksum", "on"},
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

std::vector<std::string> NetworkBackends() {
  std::vector<std::string> names;
  for (const kvf_backend& backend : kvferry::Backends(KVF_BACKENDS_NO_LOAD)) {
    if (backend.reaches_other_hosts != 0) names.emplace_back(backend.name);
  }
  return names;
}
INSTANTIATE_TEST_SUITE_P(, Network, ::testing::ValuesIn(NetworkBackends()),
                         [](const auto& info) { return info.param; });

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
  // TCP backs off, so the first attempts may still find the peer silent.
  int attempt = 0;
  EXPECT_TRUE(Eventually([&] {
    Request request = PlainRequest("healed " + std::to_string(++attempt), 0, 8);
    request.timeout = 5;
    return static_cast<bool>(Moves(*sender, *receiver, request));
  }));
  EXPECT_EQ(receiver->Difference(), "");
}

}  // namespace
}  // namespace kvf::test
