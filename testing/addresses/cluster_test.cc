// Addresses as a cluster has them: Services, NAT, names and firewalls.
#include <sys/mount.h>

#include <fstream>

#include "common/process/network.h"
#include "testing/addresses/hosts.h"

namespace kvf::test {
namespace {

class Cluster : public Hosts {
 protected:
  AssertionResult AddIpv6() {
    return OnBoth("ip address add 2001:db8::@/64 dev cable nodad");
  }

  // Its names come from `hosts_file_`.
  std::shared_ptr<Process> WithNames(int host) {
    std::shared_ptr<Process> process = NewProcess(host);
    EXPECT_TRUE(process->Run(
        [](const std::string& path) {
          return mount(path.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr) ==
                 0;
        },
        hosts_file_));
    return process;
  }
  void SetNames(const std::string& text) { std::ofstream(hosts_file_) << text; }

  const std::string hosts_file_ =
      ::testing::TempDir() + "/hosts-" + std::to_string(getpid());
};
KVF_FOR_EACH_NETWORK_BACKEND(Cluster);

TEST_P(Cluster, AdvertiseNeedNotBeLocalOrResolveThere) {
  ASSERT_TRUE(Shell(1, "ip route add default via 192.0.2.2"));
  const auto receiver = Open(2, "192.0.2.2:0");
  for (const char* advertise :
       {"198.51.100.7:80", "2001:db8::7", "prefill.invalid"}) {
    SetNames("");
    const auto process = WithNames(1);
    process->Run([] { setenv("RES_OPTIONS", "attempts:0", 1); });
    const auto sender =
        Open(1, "0.0.0.0:5555", {{"advertise", advertise}}, process);
    const Request request = PlainRequest(advertise, 0, 8);
    sender->Offer(request);
    EXPECT_TRUE(Arrives(receiver->Receive(request, Addresses{"192.0.2.1:5555"}),
                        *receiver, request));
  }
}

TEST_P(Cluster, ANameOfBothFamiliesReachesARankThatListensOnIpv6) {
  if (!AddIpv6()) GTEST_SKIP() << "this kernel has no IPv6";
  // One refuses, and one is silent.
  SetNames("192.0.2.1 prefill\n192.0.2.99 prefill\n2001:db8::1 prefill\n");
  const auto sender =
      Open(1, "[2001:db8::1]:5555", {{"advertise", "prefill"}}, WithNames(1));
  const auto receiver = Open(2, "[2001:db8::2]:0", {}, WithNames(2));
  ASSERT_EQ(sender->address(), "prefill:5555");
  EXPECT_TRUE(Moves(*sender, *receiver, PlainRequest("a", 0, 8)));
}

TEST_P(Cluster, ANameMayMeanAnotherAddressAfterARestart) {
  SetNames("192.0.2.1 prefill\n");
  const auto receiver = Open(2, "192.0.2.2:0", {}, WithNames(2));
  auto sender =
      Open(1, "192.0.2.1:5555", {{"advertise", "prefill"}}, WithNames(1));
  ASSERT_TRUE(Moves(*sender, *receiver, PlainRequest("before", 0, 8)));
  sender = nullptr;
  ASSERT_TRUE(Shell(1,
                    "ip address del 192.0.2.1/24 dev cable && ip address add "
                    "192.0.2.9/24 dev cable"));
  sender = Open(1, "192.0.2.9:5555", {{"advertise", "prefill"}}, WithNames(1));

  // The name lags behind, and its old address is silent.
  const Request request = PlainRequest("after", 0, 8);
  sender->Offer(request);
  const Op receive = receiver->Receive(request, *sender);
  EXPECT_FALSE(receive.DoneWithin(0.3));
  SetNames("192.0.2.9 prefill\n");
  EXPECT_TRUE(Arrives(receive, *receiver, request));
}

TEST_P(Cluster, ALoopbackAddressFromAnotherHostFailsAtOnceWithTheCure) {
  const auto sender = Open(1, "127.0.0.1:5555");
  const auto receiver = Open(2, "192.0.2.2:0", {{"peer_timeout", "600s"}});
  const Words cure = {"loopback", "the option listen"};
  EXPECT_TRUE(Fails(receiver->Receive(PlainRequest("a", 0, 8), *sender),
                    KVF_PEER_LOST, cure));
  const auto also_on_loopback =
      Open(2, "127.0.0.1:0", {{"peer_timeout", "200ms"}});
  EXPECT_TRUE(Fails(also_on_loopback->Receive(PlainRequest("a", 0, 8), *sender),
                    KVF_PEER_LOST, cure));

  Agent target(kKiB, Patient(), NewProcess(1)),
      writer(kKiB, Patient(), NewProcess(2));
  EXPECT_TRUE(
      Refused([&] { writer.Start(target, {}); }, KVF_UNSUPPORTED, cure));
}

class Streams : public Hosts {};
KVF_FOR_BACKENDS(Streams, "tcp");

TEST_P(Streams, OneThatFallsSilentBesideTheFirstBreaksTheRail) {
  if (!HasNftables()) GTEST_SKIP() << "this needs nftables";
  ASSERT_TRUE(Shell(
      1,
      "tc qdisc add dev cable root tbf rate 100mbit burst 64kb latency 20ms"));
  const kvferry::Options wide = {{"chunk_size", "1MiB"},
                                 {"max_in_flight_ops", "16"}};
  Agent sender(64 * kMiB, Patient(wide), NewProcess(1));
  kvferry::Options listening = Patient(wide);
  listening.insert(listening.end(),
                   {{"listen", "192.0.2.2:5555"}, {"insecure", "true"}});
  Agent receiver(64 * kMiB, listening, NewProcess(2));
  // So that each stream's port is known.
  const auto only_port = [this](int port) {
    return Shell(1, absl::StrCat("echo ", port, " ", port,
                                 " > /proc/sys/net/ipv4/ip_local_port_range"));
  };
  ASSERT_TRUE(only_port(40000));
  ASSERT_TRUE(Lands(sender, receiver, {Span(0, kKiB), Span(0, kKiB)}));
  ASSERT_TRUE(only_port(40002));
  const Write write{Span(0, 48 * kMiB), Span(0, 48 * kMiB)};
  const Op op = sender.Start(receiver, write);
  ASSERT_TRUE(Eventually([&] {
    return Output(1, "ss -Htni sport = 40002").find("notsent") !=
           std::string::npos;
  }));
  ASSERT_TRUE(
      Shell(1, "echo 41000 42000 > /proc/sys/net/ipv4/ip_local_port_range"));
  ASSERT_TRUE(Shell(2,
                    "nft 'add table inet lost; add chain inet lost in { type "
                    "filter hook input priority 0; }; "
                    "add rule inet lost in tcp sport 40002 drop'"));
  ASSERT_TRUE(Succeeds(op));
  EXPECT_EQ(receiver.Stats().writes_resumed, 1U);
  receiver.Model(sender, write);
  EXPECT_EQ(receiver.Difference(), "");
}

class Pods : public Cluster {};
KVF_FOR_BACKENDS(Pods, "auto");

TEST_P(Pods, NeedOnePortWithPrefillBehindAServiceAndDecodeBehindNat) {
  if (!HasNftables() || !AddIpv6())
    GTEST_SKIP() << "this needs nftables and IPv6";
  ASSERT_TRUE(AllowOnly("5555"));
  // Prefill has no route to decode's address. The Service's is no host's.
  ASSERT_TRUE(Shell(
      2,
      "ip address add 10.9.0.2/32 dev cable && ip address add fd09::2/128 dev "
      "cable nodad && "
      "ip route add 198.51.100.7 dev cable src 10.9.0.2 && "
      "ip route add 2001:db8:5::7 dev cable src fd09::2 && "
      "nft 'add table inet nat; "
      "add chain inet nat out { type nat hook output priority -100; }; "
      "add chain inet nat post { type nat hook postrouting priority 100; }; "
      "add rule inet nat out ip daddr 198.51.100.7 tcp dport 80 dnat ip to "
      "192.0.2.1:5555; "
      "add rule inet nat out ip6 daddr 2001:db8:5::7 tcp dport 80 dnat ip6 to "
      "[2001:db8::1]:5555; "
      "add rule inet nat post oifname cable meta l4proto tcp snat ip to "
      "192.0.2.2; "
      "add rule inet nat post oifname cable meta l4proto tcp snat ip6 to "
      "2001:db8::2'"));
  for (const auto& [listen, service, own] :
       {std::tuple("0.0.0.0:5555", "198.51.100.7:80", "10.9.0.2:0"),
        std::tuple("[::]:5555", "[2001:db8:5::7]:80", "[fd09::2]:0")}) {
    SCOPED_TRACE(service);
    const auto sender = Open(1, listen, {{"advertise", service}});
    const auto receiver = Open(2, own);
    const Stream stream =
        Stream::Flood(*sender, *receiver, PlainRequest("a", 0, 64));
    EXPECT_GT(
        receiver->process().Run([] { return process::ResetTcpConnections(); }),
        0);
    stream.Finish();
    ASSERT_TRUE(Arrives(stream.receive, *receiver, stream.request));
    ASSERT_TRUE(Succeeds(stream.send));
    EXPECT_EQ(stream.receive.Wait().transport, "tcp");
    EXPECT_TRUE(stream.receive.Wait().encrypted);
  }
}

}  // namespace
}  // namespace kvf::test
