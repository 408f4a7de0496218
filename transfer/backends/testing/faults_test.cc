// The contract in backend.h, when peers die, freeze and reconnect.

#include <malloc.h>

#include <list>
#include <optional>

#include "transfer/backends/testing/fixture.h"
#include "transfer/backends/testing/peer_process.h"

namespace kvf::testing {
namespace {

constexpr auto kAWhile = std::chrono::milliseconds(100);

// Whether a send on `endpoint` is followed by news of its peer's death.
bool NoticesDeath(Node& node, EndpointId endpoint) {
  const OpId op = node.Say(endpoint, "ping");
  return DriveUntil({&node}, [&] {
    return node.failed.contains(endpoint) ||
           (node.completed.contains(op) && !node.completed[op].status.ok());
  });
}

bool Hears(Node& node, std::string_view text) {
  return DriveUntil(
      {&node}, [&] { return std::ranges::count(node.messages, text) > 0; });
}

size_t HeapInUse() { return static_cast<size_t>(mallinfo().uordblks); }

TEST_P(BackendTest, NoticesAKilledPeer) {
  Node node(GetParam());
  PeerProcess peer(GetParam(), node);
  peer.Kill();
  EXPECT_TRUE(NoticesDeath(node, peer.endpoint));

  node->Disconnect(peer.endpoint);
  const absl::StatusOr<EndpointId> again = node->Connect(peer.address);
  EXPECT_TRUE(again.ok() ? NoticesDeath(node, *again)
                         : CodeOf(again.status()) == KVF_PEER_LOST);
}

TEST_P(BackendTest, NoticesAPeerKilledWhileConnecting) {
  Node starter(GetParam());
  PeerProcess peer(GetParam(), starter);
  peer.Freeze();
  Node node(GetParam());
  const EndpointId endpoint = node.Connect(peer.address);
  node.Say(endpoint, "anyone?");
  DriveFor({&node}, kAWhile);
  EXPECT_TRUE(node.failed.empty());
  peer.Kill();
  EXPECT_TRUE(NoticesDeath(node, endpoint));
}

TEST_P(BackendTest, DeliversAPeersLastMessageBeforeItsEnd) {
  Node node(GetParam());
  const PeerProcess peer(GetParam(), node);
  node.Say(peer.endpoint, PeerProcess::kSayGoodbye);
  ASSERT_TRUE(
      DriveUntil({&node}, [&] { return node.failed.contains(peer.endpoint); }));
  EXPECT_EQ(std::ranges::count(node.messages, PeerProcess::kSayGoodbye), 1);
}

TEST_P(BackendTest, ServesOthersWhileSendsToAFrozenPeerPileUp) {
  Pair pair(GetParam());
  const PeerProcess peer(GetParam(), pair.a);
  peer.Freeze();
  const BackendBuffer message = pair.a.Allocate(kControlBufferBytes);
  for (int i = 0; i < 400; ++i)
    pair.a.Send(peer.endpoint, kControlTag, message);
  EXPECT_TRUE(pair.CarriesData(1, 1 << 20));
  EXPECT_TRUE(pair.a.failed.empty());

  pair.a->Disconnect(peer.endpoint);
  EXPECT_TRUE(pair.CarriesData(2, 1 << 20));
  const EndpointId again = pair.a.Connect(peer.address);
  pair.a.Say(again, "awake?");
  peer.Resume();
  EXPECT_TRUE(Hears(pair.a, "awake?"));
  EXPECT_TRUE(pair.a.failed.empty());
}

TEST_P(BackendTest, KeepsItsControlReceivesFromSendersFrozenInMidMessage) {
  Node node(GetParam(), {}, /*control_receives=*/1);
  std::list<PeerProcess> peers;
  // More than the ofi backend's first buffers.
  for (int i = 0; i < (GetParam() == "ofi" ? 10 : 2); ++i)
    peers.emplace_back(GetParam(), node);
  Node healthy(GetParam());
  const EndpointId endpoint = healthy.Connect(node->address());
  for (const PeerProcess& peer : peers)
    node.Say(peer.endpoint, PeerProcess::kFloodAndFreeze);
  for (const PeerProcess& peer : peers) peer.AwaitFrozen();
  // Takes every whole message, so that only the halves are left.
  do {
    node.messages.clear();
    DriveFor({&node}, kAWhile);
  } while (!node.messages.empty());
  EXPECT_TRUE(Carries(healthy, endpoint, node, Pattern(kControlBufferBytes)));
  peers.clear();
  EXPECT_TRUE(Carries(healthy, endpoint, node, Pattern(kControlBufferBytes)));
}

TEST_P(NetworkTest, FailsAReceiveWhoseSenderIsKilledInMidMessage) {
  Pair pair(GetParam());
  PeerProcess peer(GetParam(), pair.b);
  const OpId op = pair.b.Receive(PeerProcess::kDataTag,
                                 pair.b.Allocate(PeerProcess::kDataBytes));
  pair.b.Say(peer.endpoint, PeerProcess::kBeginDataAndFreeze);
  peer.AwaitFrozen();
  DriveFor({&pair.b}, kAWhile);
  EXPECT_TRUE(pair.CarriesData(1, 1 << 20));
  EXPECT_FALSE(pair.b.completed.contains(op));
  peer.Kill();
  EXPECT_EQ(pair.Await(pair.b, op), KVF_PEER_LOST);
}

TEST_P(NetworkTest, SurvivesASenderKilledInTheMiddleOfStrayData) {
  Pair pair(GetParam());
  PeerProcess peer(GetParam(), pair.b);
  pair.b.Say(peer.endpoint, PeerProcess::kBeginDataAndFreeze);
  peer.AwaitFrozen();
  DriveFor({&pair.b}, kAWhile);
  peer.Kill();
  ASSERT_TRUE(NoticesDeath(pair.b, peer.endpoint));
  EXPECT_TRUE(pair.CarriesData(PeerProcess::kDataTag, 1 << 20));
}

TEST_P(BackendTest, ClosesWithOpsInFlightToAFrozenPeer) {
  std::optional<Node> node(std::in_place, GetParam());
  const PeerProcess peer(GetParam(), *node);
  peer.Freeze();
  const BackendBuffer message = node->Allocate(kControlBufferBytes);
  for (int i = 0; i < 400; ++i) node->Send(peer.endpoint, kControlTag, message);
  node->Receive(1, node->Allocate(1 << 20));
  const size_t completed = node->completed.size();
  const size_t descriptors = OpenDescriptors();
  ASSERT_LT(completed, 400);
  node.reset();
  EXPECT_LT(OpenDescriptors(), descriptors);
}

TEST_P(BackendTest, ReconnectsInAnyOrderWithMessagesInFlight) {
  Pair pair(GetParam());
  const auto reconnect = [](Node& node, EndpointId& endpoint, Node& peer) {
    node->Disconnect(endpoint);
    endpoint = node.Connect(peer->address());
  };
  std::minstd_rand random(7);
  for (uint64_t round = 1; round <= 40; ++round) {
    pair.SendData(pair.PostData(1000 + round, 4 << 20), Pattern(4 << 20));
    for (unsigned steps = random() % 8; steps > 0; --steps) {
      const unsigned step = random() % 4;
      if (step == 0) reconnect(pair.a, pair.to_b, pair.b);
      if (step == 1) reconnect(pair.b, pair.to_a, pair.a);
      if (step >= 2) pair.a.Step(), pair.b.Step();
    }
    ASSERT_TRUE(pair.CarriesData(round, 300000)) << round;
    ASSERT_TRUE(Carries(pair.b, pair.to_a, pair.a)) << round;
  }
  EXPECT_TRUE(pair.a.failed.empty() && pair.b.failed.empty());
}

TEST_P(BackendTest, LeaksNothingOverReconnections) {
  Pair pair(GetParam());
  const BackendBuffer message = pair.a.Copy("hello");
  const auto churn = [&](int times) {
    for (int i = 0; i < times; ++i) {
      pair.a->Disconnect(pair.to_b);
      pair.to_b = pair.a.Connect(pair.b->address());
      ASSERT_EQ(
          pair.Await(pair.a, pair.a.Send(pair.to_b, kControlTag, message)),
          KVF_OK);
      ASSERT_TRUE(DriveUntil({&pair.a, &pair.b},
                             [&] { return !pair.b.messages.empty(); }));
      pair.b.messages.clear();
      pair.a.completed.clear();
    }
    DriveFor({&pair.a, &pair.b}, kAWhile);
  };
  churn(20);
  const size_t descriptors = OpenDescriptors();
  const size_t heap = HeapInUse();
  churn(200);
  EXPECT_TRUE(DriveUntil({&pair.a, &pair.b},
                         [&] { return OpenDescriptors() <= descriptors; }));
  EXPECT_LT(HeapInUse(), heap + (200 * 256));
}

TEST_P(BackendTest, LeaksNoDescriptorsToDeadPeers) {
  Node node(GetParam());
  const auto meet_and_kill = [&] {
    PeerProcess peer(GetParam(), node);
    peer.Kill();
    EXPECT_TRUE(NoticesDeath(node, peer.endpoint));
    node->Disconnect(peer.endpoint);
  };
  meet_and_kill();
  DriveFor({&node}, kAWhile);
  const size_t descriptors = OpenDescriptors();
  for (int i = 0; i < 3; ++i) meet_and_kill();
  DriveFor({&node}, kAWhile);
  EXPECT_TRUE(
      DriveUntil({&node}, [&] { return OpenDescriptors() <= descriptors; }));
}

}  // namespace
}  // namespace kvf::testing
