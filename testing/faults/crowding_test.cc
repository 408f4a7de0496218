// Sick peers and slow writes crowd a rank's staging, and the others go on.
#include <deque>

#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

constexpr uint64_t kBytes = 12 * kMiB;

class Crowding : public FaultTest {
 protected:
  // As many buffers, and as wide a window, as CUDA has by default.
  static kvferry::Options CudaBudgets() {
    return Patient({{"chunk_size", "1MiB"},
                    {"max_in_flight_ops", "8"},
                    {"staging_size", "64MiB"}});
  }

  // The sender announces a write, and freezes before it is given its credits.
  void FreezeInMidWrite(Agent& sender, Agent& receiver) const {
    ASSERT_TRUE(Lands(sender, receiver, {Span(0, 1), Span(0, 1)}));
    ASSERT_TRUE(Eventually([&] { return sender.Stats().live_writes == 0; }));
    const uint64_t live = receiver.Stats().live_writes;
    const uint64_t sent = sender.Stats().messages_sent;
    receiver.process().Freeze();
    sender.Start(receiver, whole_);
    ASSERT_TRUE(
        Eventually([&] { return sender.Stats().messages_sent > sent; }));
    sender.process().Freeze();
    receiver.process().Resume();
    ASSERT_TRUE(
        Eventually([&] { return receiver.Stats().live_writes > live; }));
  }

  const Write whole_{Span(0, kBytes), Span(0, kBytes)};
};
KVF_FOR_EACH_BACKEND(Crowding);

TEST_P(Crowding, TwoWavesOfFrozenPeersStopNoHealthyOneAliveOrDead) {
  Agent hub(kBytes, CudaBudgets()), healthy(kBytes, CudaBudgets());
  for (int wave = 0; wave < 2; ++wave) {
    std::deque<Agent> victims;
    while (victims.size() < 4) {
      ASSERT_NO_FATAL_FAILURE(
          FreezeInMidWrite(victims.emplace_back(kBytes, CudaBudgets()), hub));
    }
    ASSERT_TRUE(Lands(healthy, hub, whole_));
    for (Agent& victim : victims) victim.process().Kill();
    ASSERT_TRUE(Eventually([&] { return hub.Stats().live_writes == 0; }));
    healthy.Refill();
    ASSERT_TRUE(Lands(healthy, hub, whole_));
  }
  const kvf_stats stats = hub.Stats();
  EXPECT_GT(stats.buffers_quarantined, 0U);
  EXPECT_LE(stats.quarantine_bytes, 64 * kMiB);
  EXPECT_EQ(stats.staging_capacity_bytes, 64 * kMiB);
}

TEST_P(Crowding, ADeadPeerLeavesTheSmallestPoolWhole) {
  const kvferry::Options smallest =
      Patient({{"staging_size", "128KiB"}, {"quarantine_size", "0"}});
  Agent receiver(kBytes, smallest), healthy(kBytes, Patient());
  Agent doomed(kBytes, Patient());
  ASSERT_NO_FATAL_FAILURE(FreezeInMidWrite(doomed, receiver));
  ASSERT_TRUE(StartsReceiving(receiver));
  doomed.process().Kill();
  EXPECT_TRUE(Settles(receiver));
  EXPECT_GT(receiver.Stats().buffers_quarantined, 0U);
  EXPECT_EQ(receiver.Stats().staging_capacity_bytes, 128 * kKiB);
  EXPECT_TRUE(Lands(healthy, receiver, whole_));
}

TEST_P(Crowding, LowPriorityAndCappedWritesMoveBesideNormalOnes) {
  constexpr int kNormalWrites = 24;
  Agent sender(kBytes, CudaBudgets()), receiver(kBytes, CudaBudgets());
  ASSERT_TRUE(Lands(sender, receiver, whole_));
  const Grant grant = receiver.OpenGrant(Span(0, kBytes));
  Write normal = whole_, low{Span(0, 2 * kMiB), Span(0, 2 * kMiB)};
  normal.token = low.token = grant.token;
  Write capped = low;
  normal.notice = "normal";
  low.notice = capped.notice = "modest";
  low.priority = KVF_PRIORITY_LOW;
  capped.bytes_per_second = 100'000 * kMiB;

  receiver.process().Freeze();
  for (int i = 0; i < kNormalWrites; ++i) sender.Start(receiver, normal);
  sender.Start(receiver, low);
  sender.Start(receiver, capped);
  receiver.process().Resume();
  int modest = 0;
  for (int i = 0; i < kNormalWrites / 2; ++i)
    modest += receiver.Expect(grant).Wait().aux == "modest" ? 1 : 0;
  EXPECT_EQ(modest, 2);
}

TEST_P(Crowding, SlowCappedWritesHoldUpNoFasterOne) {
  Agent sender(kBytes, CudaBudgets()), receiver(kBytes, CudaBudgets());
  Write capped = whole_;
  capped.bytes_per_second = 64 * kKiB;  // Three minutes.
  for (int i = 0; i < 8; ++i) sender.Start(receiver, capped);
  ASSERT_TRUE(Eventually([&] { return receiver.Stats().live_writes == 8; }));
  capped.bytes_per_second = 100 * kMiB;
  EXPECT_TRUE(Succeeds(sender.Start(receiver, capped)));
  EXPECT_TRUE(Succeeds(sender.Start(receiver, whole_)));
}

}  // namespace
}  // namespace kvf::test
