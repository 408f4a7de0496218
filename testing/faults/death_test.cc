// A peer is killed, restarts or closes.
#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

class DeadPeer : public FaultTest {};
KVF_FOR_EACH_BACKEND(DeadPeer);

TEST_P(DeadPeer, ASenderKilledInMidChunkLeavesNothingBehind) {
  const kvferry::Options options =
      Patient({{"chunk_size", "2MiB"}, {"quarantine_ttl", "50ms"}});
  Rank sender(PlainCache(576), options), receiver(PlainCache(576), options);
  const Stream trickle = Stream::Trickle(sender, receiver, "trickle");
  const Stream flood =
      Stream::Flood(sender, receiver, PlainRequest("flood", 64, 512));
  sender.process().Kill();

  for (const Stream& stream : {trickle, flood}) {
    EXPECT_TRUE(Fails(stream.receive, KVF_PEER_LOST, {sender.address()}));
    receiver.Fill(stream.request.Renamed("next owner"));
  }
  EXPECT_TRUE(Settles(receiver));
  Rank next(PlainCache(), options);
  EXPECT_TRUE(Moves(next, receiver, PlainRequest("after", 0, 32)));
  EXPECT_EQ(receiver.Difference(), "");
}

TEST_P(DeadPeer, FailsSessionsAtEveryStagePromptlyWhateverTheTimeout) {
  Rank survivor(PlainCache(256), Patient()), victim(PlainCache(256), Patient());
  Rank bystander(PlainCache(256), Patient());
  const Stream spared =
      Stream::Flood(bystander, survivor, PlainRequest("spared", 192, 4));
  const std::vector<Op> doomed = {
      Stream::Trickle(victim, survivor, "receiving", 0).receive,
      Stream::Trickle(survivor, victim, "sending", 64).send,
      Stream::Flood(survivor, victim, PlainRequest("between slices", 128, 4))
          .send,
      survivor.Receive(PlainRequest("never offered", 140, 4), victim)};

  victim.process().Kill();
  const double killed = Now();
  for (const Op& op : doomed) {
    EXPECT_TRUE(Fails(op, KVF_PEER_LOST, {victim.address()}));
  }
  EXPECT_LT(Now() - killed, kPromptly);
  spared.Finish();
  EXPECT_TRUE(Arrives(spared.receive, survivor, spared.request));
}

TEST_P(DeadPeer, FailsAReceiveThatWasOnlyWaiting) {
  Rank sender(PlainCache(), Patient()), receiver(PlainCache(), Patient());
  const Op waiting = receiver.Receive(PlainRequest("waiting", 0, 4), sender);
  ASSERT_TRUE(
      Eventually([&] { return sender.Stats().orphaned_requests == 1; }));
  sender.process().Kill();
  const double killed = Now();
  EXPECT_TRUE(Fails(waiting, KVF_PEER_LOST));
  EXPECT_LT(Now() - killed, kPromptly);
}

TEST_P(DeadPeer, FailsWritesPromptlyBeforeAndAfterItDied) {
  Agent sender(kMiB, Patient()), receiver(kMiB, Patient());
  const Write write{.source = Span(0, kMiB),
                    .destination = Span(0, kMiB),
                    .bytes_per_second = 16 * kKiB};
  const Op before = sender.Start(receiver, write);
  ASSERT_TRUE(StartsReceiving(receiver));
  receiver.process().Kill();
  double since = Now();
  EXPECT_TRUE(Fails(before, KVF_PEER_LOST));
  EXPECT_LT(Now() - since, kPromptly);
  since = Now();
  EXPECT_TRUE(Fails(sender.Start(receiver, write), KVF_PEER_LOST));
  EXPECT_LT(Now() - since, kPromptly);
}

TEST_P(DeadPeer, ThatRestartsOnItsAddressIsANewPeer) {
  Rank survivor(PlainCache(128), Patient()), first(PlainCache(128), Patient());
  const Op in = Stream::Trickle(first, survivor, "old in", 0).receive;
  const Op out = Stream::Trickle(survivor, first, "old out", 64).send;
  // The survivor sleeps through the gap, and wakes to a peer that answers.
  survivor.process().Freeze();
  first.process().Kill();
  Rank second(PlainCache(128), Patient({{"listen", first.address()}}));
  ASSERT_EQ(second.address(), first.address());
  survivor.process().Resume();

  EXPECT_TRUE(Fails(in, KVF_PEER_LOST));
  EXPECT_TRUE(Fails(out, KVF_PEER_LOST));
  EXPECT_TRUE(Moves(second, survivor, PlainRequest("new in", 0, 8)));
  EXPECT_TRUE(Moves(survivor, second, PlainRequest("new out", 8, 8)));
}

TEST_P(DeadPeer, ThatRestartedWhileIdleServesTheVeryNextSession) {
  Rank receiver(PlainCache(), Patient()), first(PlainCache(), Patient());
  ASSERT_TRUE(Moves(first, receiver, PlainRequest("before", 0, 8)));
  first.process().Kill();
  Rank second(PlainCache(), Patient({{"listen", first.address()}}));
  EXPECT_TRUE(Moves(second, receiver, PlainRequest("after", 0, 8)));
}

TEST_P(DeadPeer, ClosingWithWorkInFlightGivesEverySessionItsOutcome) {
  Rank closing(PlainCache(320), Patient()), live(PlainCache(320), Patient());
  Rank frozen(PlainCache(320), Patient());
  const Stream in = Stream::Trickle(live, closing, "in", 0);
  const Stream out = Stream::Trickle(closing, live, "out", 64);
  const std::vector<Op> own = {
      in.receive, out.send,
      Stream::Trickle(frozen, closing, "stuck in", 128).receive,
      Stream::Trickle(closing, frozen, "stuck out", 192).send,
      closing.Send(PlainRequest("unasked", 256, 1))};
  frozen.process().Freeze();

  const double start = Now();
  closing.Close();
  EXPECT_LT(Now() - start, kPromptly);
  for (const Op& op : own) {
    EXPECT_TRUE(op.DoneWithin(0));
    EXPECT_TRUE(Fails(op, KVF_CANCELLED));
  }
  EXPECT_TRUE(Fails(in.send, KVF_CANCELLED));
  EXPECT_TRUE(Fails(out.receive, KVF_CANCELLED));
}

TEST_P(DeadPeer, ClosingAnAgentDoesNotWaitForAFrozenOne) {
  Agent sender(16 * kMiB, Patient({{"chunk_size", "4MiB"}}));
  Agent receiver(16 * kMiB, Patient({{"chunk_size", "4MiB"}}));
  const Op write = sender.Start(receiver, {.source = Span(0, 16 * kMiB),
                                           .destination = Span(0, 16 * kMiB),
                                           .bytes_per_second = kMiB});
  ASSERT_TRUE(StartsReceiving(receiver));
  receiver.process().Freeze();
  const double start = Now();
  sender.Run([](LocalAgent& self) { self.agent.Close(); });
  EXPECT_LT(Now() - start, kPromptly);
  EXPECT_TRUE(write.DoneWithin(0));
  EXPECT_TRUE(Fails(write, KVF_CANCELLED));
}

}  // namespace
}  // namespace kvf::test
