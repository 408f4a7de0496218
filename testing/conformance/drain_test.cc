// A rank or an agent drains or closes, as in a rolling update.
#include <future>

#include "testing/harness/test.h"

namespace kvf::test {
namespace {

AssertionResult FailsRetryably(const Op& op, kvf_code code,
                               const Words& words = {}) {
  if (AssertionResult failed = Fails(op, code, words); !failed) return failed;
  return AssertionResult(op.Wait().retryable)
         << "not retryable: " << op.Wait().message;
}

class Draining : public BackendTest {
 protected:
  // A wait that only a timer ends would outlast kPatience.
  static kvferry::Options Patient() {
    return Options({{"timeout", "600s"}, {"peer_timeout", "600s"}});
  }
  Op StartWaiting(const std::string& id) {
    const Op receive = decode_.Receive(PlainRequest(id, 16, 2), prefill_);
    EXPECT_TRUE(
        Eventually([&] { return prefill_.Stats().orphaned_requests == 1; }));
    return receive;
  }

  Rank prefill_{PlainCache(), Patient()};
  Rank decode_{PlainCache(), Patient()};
};
KVF_FOR_EACH_BACKEND(Draining);

TEST_P(Draining, AnIdleRankIsDrainedAtOnceAndForGood) {
  EXPECT_EQ(prefill_.Stats().draining, 0U);
  EXPECT_TRUE(prefill_.Drain(0));
  EXPECT_TRUE(prefill_.Drain(0));
  EXPECT_EQ(prefill_.Stats().draining, 1U);
  const Request request = PlainRequest("new", 0, 2);
  const Words words = {prefill_.address(), "draining"};
  EXPECT_TRUE(FailsRetryably(prefill_.Offer(request), KVF_DRAINING, words));
  EXPECT_TRUE(
      FailsRetryably(decode_.Receive(request, prefill_), KVF_DRAINING, words));
}

TEST_P(Draining, AnOfferIsServedToARankThatHasNeverConnected) {
  const Request request = PlainRequest("offered", 0, 8);
  const Op send = prefill_.Offer(request);
  EXPECT_FALSE(prefill_.Drain(0.05));
  const Op receive = decode_.Receive(request, prefill_);
  ASSERT_TRUE(prefill_.Drain(kPatience / 2));
  EXPECT_TRUE(send.DoneWithin(0));
  EXPECT_TRUE(Succeeds(send));
  EXPECT_FALSE(send.Wait().retryable);
  prefill_.process().Kill();
  EXPECT_TRUE(Arrives(receive, decode_, request));
}

TEST_P(Draining, LaterSlicesGoOnWhileBothSidesDrain) {
  Request request = PlainRequest("sliced", 0, 8);
  request.sliced = true;
  const Op send = prefill_.Offer(request);
  const Op receive = decode_.Receive(request, prefill_);
  send.SendSlice({.token_end = 16});
  EXPECT_FALSE(prefill_.Drain(0));
  EXPECT_FALSE(decode_.Drain(0));
  send.SendSlice({.token_begin = 16, .last = true});
  ASSERT_TRUE(decode_.Drain(kPatience / 2));
  EXPECT_TRUE(Arrives(receive, decode_, request));
  decode_.process().Kill();
  EXPECT_TRUE(Succeeds(send));
  EXPECT_TRUE(prefill_.Drain(kPatience / 2));
}

TEST_P(Draining, ARequestThatWaitsForItsSendIsToldBeforeTheDrainEnds) {
  const Op waiting = StartWaiting("waiting");
  decode_.process().Freeze();
  EXPECT_FALSE(prefill_.Drain(0.1));
  decode_.process().Resume();
  ASSERT_TRUE(prefill_.Drain(kPatience / 2));
  prefill_.process().Kill();
  EXPECT_TRUE(FailsRetryably(waiting, KVF_DRAINING));
}

TEST_P(Draining, ARefusedReceiveFreesTheSendersBlocks) {
  const Request request = PlainRequest("refused", 0, 2);
  const Op send = prefill_.Offer(request);
  ASSERT_TRUE(decode_.Drain(0));
  EXPECT_TRUE(FailsRetryably(decode_.Receive(request, prefill_), KVF_DRAINING));
  ASSERT_TRUE(decode_.Drain(kPatience / 2));
  decode_.process().Kill();
  EXPECT_TRUE(FailsRetryably(send, KVF_DRAINING, {decode_.address()}));
}

TEST_P(Draining, ACancelStaysACancel) {
  prefill_.Cancel("aborted", "the client left");
  ASSERT_TRUE(prefill_.Drain(0));
  const Request request = PlainRequest("aborted", 0, 2);
  for (const Op& op :
       {prefill_.Offer(request), decode_.Receive(request, prefill_)}) {
    EXPECT_TRUE(Fails(op, KVF_CANCELLED, {"the client left"}));
    EXPECT_FALSE(op.Wait().retryable);
  }
}

TEST_P(Draining, ACloseIsARetryableCancelAtEveryStage) {
  Request slow = PlainRequest("slow", 0, 16);
  slow.bytes_per_second = 16 * kKiB;
  const Op send = prefill_.Offer(slow);
  const Op receive = decode_.Receive(slow, prefill_);
  ASSERT_TRUE(StartsReceiving(decode_));
  const Op waiting = StartWaiting("waiting");
  prefill_.Close();
  for (const Op& op : {send, receive, waiting})
    EXPECT_TRUE(FailsRetryably(op, KVF_CANCELLED, {"closed"}));
}

TEST_P(Draining, ACloseEndsTheWaitOfEveryThread) {
  const Op send = prefill_.Offer(PlainRequest("never asked for", 0, 2));
  const int drained = prefill_.Run([](LocalRank& self) {
    const auto drain = [handle = self.transceiver.handle()] {
      int32_t done = 0;
      kvf_error_free(kvf_transceiver_drain(handle, -1, &done));
      return done;
    };
    auto first = std::async(std::launch::async, drain);
    auto second = std::async(std::launch::async, drain);
    while (self.transceiver.Stats().draining == 0) Sleep(0.001);
    self.transceiver.Close();
    return first.get() + second.get();
  });
  EXPECT_EQ(drained, 0);
  EXPECT_TRUE(FailsRetryably(send, KVF_CANCELLED));
}

class DrainingAgent : public BackendTest {
 protected:
  static bool Drain(Agent& agent, double wait) {
    return agent.Run(
        [](LocalAgent& self, double w) { return self.agent.Drain(w); }, wait);
  }
  Write Slow(uint64_t bytes_per_second) const {
    return {.source = Span(0, 256 * kKiB),
            .destination = Span(0, 256 * kKiB),
            .token = grant_.token,
            .notice = "slow",
            .bytes_per_second = bytes_per_second};
  }

  Agent sender_{kMiB, Options()};
  Agent receiver_{kMiB, Options()};
  const Grant grant_ = receiver_.OpenGrant(Span(0, kMiB));
};
KVF_FOR_EACH_BACKEND(DrainingAgent);

TEST_P(DrainingAgent, FinishesLiveWritesAndEndsTheArrivalsThatNoneIsLeftFor) {
  const Op served = receiver_.Expect(grant_);
  const Op spare = receiver_.Expect(grant_);
  const Write write = Slow(512 * kKiB);
  const Op live = sender_.Start(receiver_, write);
  ASSERT_TRUE(StartsReceiving(receiver_));
  Drain(sender_, 0);
  ASSERT_TRUE(Drain(receiver_, kPatience / 2));
  EXPECT_TRUE(served.DoneWithin(0));
  EXPECT_EQ(served.Wait().aux, "slow");
  EXPECT_TRUE(FailsRetryably(spare, KVF_DRAINING));
  EXPECT_TRUE(Succeeds(live));
  receiver_.Model(sender_, write);
  EXPECT_EQ(receiver_.Difference(), "");
}

TEST_P(DrainingAgent, RefusesNewWritesBothWaysButKeepsUnclaimedNotices) {
  ASSERT_TRUE(Succeeds(
      sender_.Start(receiver_, {.token = grant_.token, .notice = "earlier"})));
  ASSERT_TRUE(Drain(receiver_, kPatience / 2));
  EXPECT_EQ(receiver_.Stats().draining, 1U);
  Write write{Span(0, 100), Span(0, 100)};
  EXPECT_TRUE(FailsRetryably(sender_.Start(receiver_, write), KVF_DRAINING));
  EXPECT_TRUE(FailsRetryably(receiver_.Start(sender_, write), KVF_DRAINING));
  write.token = receiver_.OpenGrant(Span(0, 100)).token;
  EXPECT_TRUE(FailsRetryably(sender_.Start(receiver_, write), KVF_DRAINING));
  EXPECT_EQ(receiver_.Expect(grant_).Wait().aux, "earlier");
  EXPECT_TRUE(FailsRetryably(receiver_.Expect(grant_), KVF_DRAINING));
  EXPECT_EQ(receiver_.Difference(), "");
}

TEST_P(DrainingAgent, ClosingTheAgentIsRetryableAndClosingAGrantIsNot) {
  Write other = Slow(kKiB);
  other.token = receiver_.target().token;
  const Op first = sender_.Start(receiver_, Slow(kKiB));
  const Op second = sender_.Start(receiver_, other);
  ASSERT_TRUE(Eventually([&] { return receiver_.Stats().live_writes == 2; }));
  receiver_.CloseGrant(grant_);
  EXPECT_TRUE(Fails(first, KVF_NOT_GRANTED));
  EXPECT_FALSE(first.Wait().retryable);
  receiver_.Run([](LocalAgent& self) { self.agent.Close(); });
  EXPECT_TRUE(FailsRetryably(second, KVF_NOT_GRANTED, {"closed"}));
}

}  // namespace
}  // namespace kvf::test
