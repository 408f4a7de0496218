// FlowPolicy at the default budgets of the host and of CUDA.
#include "transfer/agent/flow/flow_policy.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "transfer/base/status_testing.h"

namespace kvf {
namespace {

using std::chrono::milliseconds;

constexpr uint64_t kMiB = 1 << 20;
constexpr Duration kChunkTime = std::chrono::microseconds(100);

FlowLimits DefaultLimits(bool cuda) {
  Options options;
  if (cuda) options.cuda_device = 0;
  return FlowLimits::From(SettleOptions(options, 0).value());
}

// A receiver whose flows never end, on a link that carries one chunk at a time.
class Policy : public testing::TestWithParam<bool> {
 protected:
  struct Flow {
    Incarnation peer = 0;
    bool stuck = false;  // It returns no buffer.
    size_t held = 0;
    size_t landed = 0;
  };

  Incarnation AddPeer(const std::string& host = "host") {
    policy_.AddPeer(++last_peer_, host, kManyWritesPerPeer, 1, now_);
    answering_.insert(last_peer_);
    return last_peer_;
  }
  Flow& AddFlow(Incarnation peer, FlowClass flow_class = FlowClass::kNormal) {
    const FlowId id = policy_.AddFlow({.peer = peer, .flow_class = flow_class});
    policy_.SetWaiting(id, true);
    return flows_[id] = {.peer = peer};
  }
  void Freeze(Incarnation peer) {
    answering_.erase(peer);
    for (auto& [id, flow] : flows_) flow.stuck |= flow.peer == peer;
  }
  void Run(Duration time) {
    for (const Time end = now_ + time; now_ < end; now_ += kChunkTime) {
      for (const Incarnation peer : answering_) policy_.Hear(peer, now_);
      LandOne();
      Deal();
    }
  }
  size_t HeldBy(Incarnation peer) const {
    size_t held = 0;
    for (const auto& [id, flow] : flows_)
      held += flow.peer == peer ? flow.held : 0;
    return held;
  }
  std::vector<FlowId> AdmitAll() {
    std::vector<FlowId> admitted;
    while (const auto id = policy_.AdmitNext()) admitted.push_back(*id);
    return admitted;
  }
  FlowId Queue(const FlowSpec& spec) {
    const FlowId id = policy_.AddFlow(spec);
    EXPECT_FALSE(policy_.RequestAdmission(id));
    return id;
  }

  const FlowLimits limits_ = DefaultLimits(GetParam());
  FlowPolicy policy_{limits_};
  Time now_;
  size_t in_use_ = 0;

 private:
  void LandOne() {
    std::erase_if(link_, [this](FlowId id) { return flows_.at(id).stuck; });
    if (link_.empty()) return;
    const FlowId id = link_.front();
    link_.pop_front();
    --flows_.at(id).held;
    ++flows_.at(id).landed;
    --in_use_;
    policy_.NoteReturned(id, now_);
    policy_.SetWaiting(id, true);
  }
  void Deal() {
    const size_t stalled = policy_.BeginRound(Supply::kCredit, now_);
    const size_t room =
        limits_.buffers + std::min(stalled, limits_.spare_buffers);
    while (const std::optional<FlowId> id = policy_.NextToServe(
               Supply::kCredit, room - std::min(room, in_use_), now_)) {
      policy_.NoteTaken(*id, now_);
      policy_.SetWaiting(*id, ++flows_.at(*id).held < limits_.window);
      ++in_use_;
      link_.push_back(*id);
    }
  }

  Incarnation last_peer_ = 0;
  std::set<Incarnation> answering_;
  std::map<FlowId, Flow> flows_;
  std::deque<FlowId> link_;
};
INSTANTIATE_TEST_SUITE_P(, Policy, testing::Bool(), [](const auto& info) {
  return info.param ? "cuda" : "host";
});

TEST_P(Policy, GivesALoneFlowItsWholeWindow) {
  const Flow& flow = AddFlow(AddPeer());
  Run(milliseconds(10));
  EXPECT_EQ(flow.held, limits_.window);
}

TEST_P(Policy, SharesByHostBeforePeer) {
  std::vector<const Flow*> few;
  for (size_t i = 0; i < 2 * limits_.buffers; ++i) AddFlow(AddPeer("crowded"));
  for (size_t i = 0; i < limits_.buffers / 4; ++i)
    few.push_back(&AddFlow(AddPeer("sparse")));
  Run(milliseconds(100));
  size_t landed = 0;
  for (const Flow* flow : few) landed += flow->landed;
  // Of 1,000 chunks, a share by peer would be 111.
  EXPECT_GT(landed, 333);
}

TEST_P(Policy, SharesByPeerBeforeFlow) {
  const Incarnation greedy = AddPeer();
  for (int i = 0; i < 8; ++i) AddFlow(greedy);
  const Flow& modest = AddFlow(AddPeer());
  Run(milliseconds(100));
  EXPECT_GT(modest.landed, 300);
}

TEST_P(Policy, KeepsTheLinkFullWhileHalfOf64PeersAreFrozen) {
  std::vector<Flow*> flows;
  for (int i = 0; i < 64; ++i) flows.push_back(&AddFlow(AddPeer()));
  Run(milliseconds(10));
  for (int i = 0; i < 64; i += 2) Freeze(flows[i]->peer);
  Run(2 * limits_.stall_time);
  for (Flow* flow : flows) flow->landed = 0;
  Run(milliseconds(320));
  // An equal share of the link is 100 chunks.
  for (int i = 1; i < 64; i += 2) EXPECT_GT(flows[i]->landed, 80) << i;
}

TEST_P(Policy, KeepsReplacementsFromPeersThatFrozeWhileTheyWaited) {
  const auto add_frozen = [this] {
    for (size_t i = 0; i < limits_.buffers; ++i) {
      const Incarnation peer = AddPeer();
      AddFlow(peer);
      Freeze(peer);
    }
    Run(milliseconds(10));
  };
  add_frozen();
  add_frozen();
  Run(limits_.silence_time);
  const Flow& healthy = AddFlow(AddPeer());
  Run(milliseconds(10));
  EXPECT_GT(healthy.landed, 80);
}

TEST_P(Policy, DoesNotTakeAnIdleCappedCreditForSilence) {
  const Incarnation peer = AddPeer();
  AddFlow(peer, FlowClass::kCapped);
  Freeze(peer);
  Run(2 * limits_.stall_time);  // No ping is due yet.
  const Flow& normal = AddFlow(peer);
  Run(milliseconds(1));
  EXPECT_GT(normal.landed, 0);
}

TEST_P(Policy, ShrinksASilentPeersShareToOneBuffer) {
  const Incarnation peer = AddPeer();
  Freeze(peer);
  Run(limits_.silence_time);
  for (int i = 0; i < 8; ++i) AddFlow(peer).stuck = true;
  Run(4 * limits_.stall_time);
  EXPECT_EQ(HeldBy(peer), 1);

  EXPECT_TRUE(policy_.Hear(peer, now_));
  Run(kChunkTime);
  EXPECT_GT(HeldBy(peer), 1);
}

TEST_P(Policy, BoundsAPeerThatAnswersAndMovesNothing) {
  const Incarnation peer = AddPeer();
  for (int i = 0; i < 256; ++i) AddFlow(peer).stuck = true;
  Run(100 * limits_.stall_time);
  EXPECT_LE(HeldBy(peer), 2 * limits_.peer_share);
}

TEST_P(Policy, LetsAPeersOtherFlowsPassOneThatHasStalled) {
  const Incarnation peer = AddPeer();
  AddFlow(peer).stuck = true;
  Run(2 * limits_.stall_time);
  const Flow& other = AddFlow(peer);
  Run(milliseconds(10));
  EXPECT_GT(other.landed, 90);
}

TEST_P(Policy, MovesLowPriorityAndCappedFlowsBesideSixNormalOnes) {
  const Incarnation peer = AddPeer();
  const Flow& normal = AddFlow(peer);
  for (int i = 1; i < 6; ++i) AddFlow(peer);
  Run(milliseconds(10));
  const Flow& low = AddFlow(peer, FlowClass::kLowPriority);
  const Flow& capped = AddFlow(peer, FlowClass::kCapped);
  Run(milliseconds(100));
  EXPECT_GT(low.landed, 50);
  EXPECT_LT(low.landed, normal.landed);
  EXPECT_GT(capped.landed, 50);
}

TEST_P(Policy, LetsSlowCappedFlowsTakeNothingFromANormalOne) {
  const Incarnation peer = AddPeer();
  for (int i = 0; i < 64; ++i) AddFlow(peer, FlowClass::kCapped).stuck = true;
  Run(kChunkTime);
  const Flow& normal = AddFlow(peer);
  Run(kChunkTime);
  EXPECT_EQ(normal.held, limits_.window);
}

TEST_P(Policy, AdmitsANinthCappedWriteAndOneOfEachOtherKind) {
  FlowSpec spec{AddPeer(), Supply::kSendBuffer, FlowClass::kCapped, true};
  for (int i = 0; i < 9; ++i) Queue(spec);
  EXPECT_EQ(AdmitAll().size(), 9);
  for (const FlowClass full :
       {FlowClass::kCapped, FlowClass::kLowPriority, FlowClass::kNormal}) {
    spec.flow_class = full;
    for (size_t i = 0; i < kManyWritesPerPeer; ++i) Queue(spec);
    EXPECT_FALSE(AdmitAll().empty());
  }
  spec.large = false;
  const FlowId small = Queue(spec);
  EXPECT_EQ(AdmitAll(), std::vector{small});
}

TEST_P(Policy, LetsWaitingSessionsTakeTurnsForASlot) {
  FlowSpec spec{AddPeer(), Supply::kSendBuffer, FlowClass::kNormal, true, 1};
  for (int slice = 0; slice < 80; ++slice) Queue(spec);
  const std::vector<FlowId> running = AdmitAll();
  spec.session = 2;
  const FlowId latecomer = Queue(spec);
  policy_.RemoveFlow(running[0]);
  policy_.RemoveFlow(running[1]);
  EXPECT_EQ(std::ranges::count(AdmitAll(), latecomer), 1);
}

TEST_P(Policy, KeepsAControlBufferForEveryPeerHoweverManyAreLost) {
  size_t in_use = 0;
  for (int lost = 0; lost < 1024; ++lost) {
    const Incarnation peer = AddPeer();
    size_t held = 0;
    while (policy_.MayTakeControlBuffer(peer, held, in_use + held, now_))
      ++held;
    ASSERT_GT(held, 0);
    in_use += held;
  }
  EXPECT_LE(in_use, 1024 + limits_.shared_control_buffers);
}

TEST_P(Policy, BoundsTheHeapOfListsAndLetsShortOnesPass) {
  const Incarnation greedy = AddPeer();
  std::vector<FlowId> huge;
  for (int i = 0; i < 8; ++i)
    huge.push_back(Queue({.peer = greedy, .list_bytes = 100 * kMiB}));
  EXPECT_EQ(AdmitAll(), std::vector{huge[0]});

  const FlowId second = Queue({.peer = AddPeer(), .list_bytes = 100 * kMiB});
  const FlowId third = Queue({.peer = AddPeer(), .list_bytes = 100 * kMiB});
  const FlowId everyday = Queue({.peer = greedy, .list_bytes = 4096});
  EXPECT_EQ(AdmitAll(), (std::vector{everyday, second}));
  policy_.RemoveFlow(second);
  EXPECT_EQ(AdmitAll(), std::vector{third});
}

TEST_P(Policy, AdmitsANormalListHoweverManyAreFrozenOrCapped) {
  const Incarnation capped = AddPeer();
  for (int i = 0; i < 400; ++i)
    Queue(
        {.peer = capped, .flow_class = FlowClass::kCapped, .list_bytes = kMiB});
  for (int peers = 0; peers < 64; ++peers) {
    const Incarnation frozen = AddPeer();
    for (int i = 0; i < 8; ++i) Queue({.peer = frozen, .list_bytes = 2 * kMiB});
  }
  AdmitAll();
  const FlowId others = Queue({.peer = AddPeer(), .list_bytes = kMiB});
  const FlowId own = Queue({.peer = capped, .list_bytes = kMiB});
  EXPECT_EQ(AdmitAll(), (std::vector{others, own}));
}

TEST_P(Policy, RefusesAPeerThatAnnouncesWithoutEndButNotTheOthers) {
  const Incarnation peer = AddPeer();
  for (size_t i = 0; i < 4 * kManyWritesPerPeer; ++i) {
    ASSERT_TRUE(policy_.CheckRoomForIncoming(peer).ok());
    AddFlow(peer);
  }
  EXPECT_TRUE(Fails(
      policy_.CheckRoomForIncoming(peer), KVF_RESOURCE_EXHAUSTED,
      "2048 writes of this sender under way, and the fixed limit is 2048"));
  EXPECT_TRUE(policy_.CheckRoomForIncoming(AddPeer()).ok());
}

}  // namespace
}  // namespace kvf
