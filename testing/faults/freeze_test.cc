// A peer stops without a word, and may come back.
#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

class FrozenPeer : public FaultTest {
 protected:
  // Freezes one of a hub's three peers, with more work between them than the
  // hub's pool can hold, and keeps the other two busy until `enough`.
  static void ServeTheOthers(
      const kvferry::Options& options,
      const std::function<bool(int, const Op&)>& enough) {
    Rank hub(PlainCache(640), options), victim(PlainCache(640), options);
    Rank first(PlainCache(), options), second(PlainCache(), options);
    std::vector<Op> stuck;
    for (int i = 1; i <= 8; ++i) {
      Request request = PlainRequest("stuck " + std::to_string(i), 64 * i, 64);
      request.bytes_per_second = 256 * kKiB;
      Rank& from = i % 2 == 0 ? hub : victim;
      Rank& to = i % 2 == 0 ? victim : hub;
      from.Offer(request);
      const Op receive = to.Receive(request, from);
      if (&to == &hub) stuck.push_back(receive);
    }
    ASSERT_TRUE(Eventually([&] { return hub.Stats().live_writes >= 8; }));
    victim.process().Freeze();

    for (int round = 0; !enough(round, stuck.back()); ++round) {
      for (Rank* other : {&first, &second}) {
        const std::string id = other->address() + std::to_string(round);
        ASSERT_TRUE(Moves(hub, *other, PlainRequest("out " + id, 0, 16)));
        ASSERT_TRUE(Moves(*other, hub, PlainRequest("in " + id, 16, 16)));
      }
    }
  }
};
KVF_FOR_EACH_BACKEND(FrozenPeer);

TEST_P(FrozenPeer, DelayedDataSparesBlocksThatWereCancelledAndRefilled) {
  Rank sender(PlainCache(320), Patient()), receiver(PlainCache(320), Patient());
  for (const char* id : {"first", "second", "third"}) {
    const Stream stream =
        Stream::Flood(sender, receiver, PlainRequest(id, 0, 320));
    sender.process().Freeze();
    stream.receive.Cancel();
    EXPECT_TRUE(Fails(stream.receive, KVF_CANCELLED));
    receiver.Fill(stream.request.Renamed("next owner"));
    sender.process().Resume();
    EXPECT_TRUE(Fails(stream.send, KVF_CANCELLED));
    ASSERT_TRUE(Settles(receiver));
    EXPECT_EQ(receiver.Difference(), "");
  }
}

TEST_P(FrozenPeer, ASenderThatResumesAfterTheTtlLandsNothing) {
  const kvferry::Options options = Impatient({{"chunk_size", "1MiB"}});
  Rank sender(PlainCache(576), options), receiver(PlainCache(576), options);
  const Stream trickle = Stream::Trickle(sender, receiver, "trickle");
  const Stream flood =
      Stream::Flood(sender, receiver, PlainRequest("flood", 64, 512));
  sender.process().Freeze();
  for (const Stream& stream : {trickle, flood}) {
    EXPECT_TRUE(Fails(stream.receive, KVF_PEER_LOST, {"silent"}));
    receiver.Fill(stream.request.Renamed("next owner"));
  }
  ASSERT_TRUE(Settles(receiver));
  EXPECT_GT(receiver.Stats().buffers_quarantined, 0U);

  sender.process().Resume();
  for (const Stream& stream : {trickle, flood}) {
    EXPECT_FALSE(stream.send.Wait().ok());
  }
  EXPECT_TRUE(Settles(sender));
  EXPECT_TRUE(Moves(sender, receiver, PlainRequest("after", 0, 8)));
  EXPECT_EQ(receiver.Difference(), "");
}

TEST_P(FrozenPeer, IsLostAtPeerTimeoutButNotForBeingSlow) {
  Rank sender(PlainCache(), Impatient()), receiver(PlainCache(), Impatient());
  const Stream paused =
      Stream::Flood(sender, receiver, PlainRequest("paused", 0, 4));
  const Op unoffered = receiver.Receive(PlainRequest("late", 4, 4), sender);
  EXPECT_FALSE(paused.receive.DoneWithin(1.5));
  EXPECT_FALSE(unoffered.DoneWithin(0));
  receiver.process().Freeze();
  EXPECT_TRUE(
      Fails(paused.send, KVF_PEER_LOST, {"silent", receiver.address()}));
}

TEST_P(FrozenPeer, AReceiverThatResumesNeverSucceedsWithAReusedSource) {
  // All four chunks are credited at once, and leave while the receiver is
  // frozen.
  const kvferry::Options options = Patient({{"chunk_size", "1MiB"}});
  Rank sender(PlainCache(128), options), receiver(PlainCache(128), options);
  Rank third(PlainCache(128), options);
  Request request = PlainRequest("given up", 0, 128);
  request.bytes_per_second = 16 * kMiB;
  const Op send = sender.Offer(request);
  const Op receive = receiver.Receive(request, sender);
  ASSERT_TRUE(Eventually([&] {
    return receiver.Stats().staging_in_use_bytes > 0 || receive.DoneWithin(0);
  }));
  receiver.process().Freeze();
  send.DoneWithin(0.4);
  send.Cancel();
  send.Wait();
  // This goes through the same blocks, and any staging that was given back.
  ASSERT_TRUE(Moves(sender, third, PlainRequest("reuse", 0, 128)));

  receiver.process().Resume();
  EXPECT_TRUE(receive.Wait().ok() ? Arrives(receive, receiver, request)
                                  : Fails(receive, KVF_CANCELLED));
}

TEST_P(FrozenPeer, CannotStarveTheOtherTwo) {
  ServeTheOthers(Patient({{"staging_size", "1MiB"}}),
                 [](int round, const Op&) { return round == 10; });
}

TEST_P(FrozenPeer, IsGivenUpWithoutFailingTheOtherTwo) {
  int rounds_after = 0;
  const double deadline = Now() + kPatience;
  ServeTheOthers(Impatient({{"staging_size", "1MiB"}}),
                 [&](int, const Op& stuck) {
                   Sleep(0.02);
                   if (stuck.DoneWithin(0) && rounds_after++ == 0) {
                     EXPECT_TRUE(Fails(stuck, KVF_PEER_LOST));
                   }
                   return rounds_after == 10 || Now() > deadline;
                 });
  EXPECT_EQ(rounds_after, 10);
}

TEST_P(FrozenPeer, AWriteThatTimedOutNeverLandsOnItsReplacement) {
  Agent sender(kMiB, Patient()), receiver(kMiB, Patient());
  const Write again{Span(0, kMiB), Span(0, kMiB)};
  for (const bool freeze : {false, true}) {
    Write first = again;
    first.bytes_per_second = 512 * kKiB;
    first.timeout = 0.3;
    const Op timed_out = sender.Start(receiver, first);
    ASSERT_TRUE(Eventually([&] {
      return receiver.Stats().live_writes > 0 || timed_out.DoneWithin(0);
    }));
    if (freeze) receiver.process().Freeze();
    EXPECT_TRUE(Fails(timed_out, KVF_DEADLINE_EXCEEDED));
    sender.Refill();
    const Op second = sender.Start(receiver, again);
    receiver.process().Resume();

    EXPECT_TRUE(Succeeds(second));
    ASSERT_TRUE(Settles(sender));
    ASSERT_TRUE(Settles(receiver));
    receiver.Model(sender, again);
    EXPECT_EQ(receiver.Difference(), "");
  }
}

}  // namespace
}  // namespace kvf::test
