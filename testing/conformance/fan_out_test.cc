// One send for several groups of receivers.
#include <deque>

#include "testing/harness/test.h"

namespace kvf::test {
namespace {

class FanOut : public BackendTest {
 protected:
  using Ranks = std::deque<Rank>;

  static kvferry::Options Named(const std::string& instance) {
    return Options({{"instance", instance}, {"peer_timeout", "60s"}});
  }
  static Ranks Decoders(uint32_t tp, const std::string& instance,
                        const GroupShape& group = {}) {
    Ranks ranks;
    for (uint32_t rank = 0; rank < tp; ++rank)
      ranks.emplace_back(LayOut({.groups = {group}, .tp = tp}, rank),
                         Named(instance));
    return ranks;
  }

  // Returns once prefill has heard all that it has said so far.
  void Flush(Rank& decoder) {
    const Request later =
        PlainRequest("after " + std::to_string(++flushes_), 8, 1);
    prefill_.Offer(later);
    EXPECT_TRUE(Arrives(decoder.Receive(later, prefill_), decoder, later));
  }
  Op Ask(Rank& decoder) {
    const Op receive = decoder.Receive(request_, prefill_);
    Flush(decoder);
    return receive;
  }
  void Quit(Rank& decoder) {
    decoder.Cancel(request_.id, "the user left");
    EXPECT_TRUE(Fails(Ask(decoder), KVF_CANCELLED));
  }
  void Serve(Ranks& group) {
    for (Rank& rank : group) EXPECT_TRUE(Arrives(Ask(rank), rank, request_));
  }
  static std::vector<kvf_code> Codes(const Op& send) {
    std::vector<kvf_code> codes;
    for (const kvferry::Delivery& one : send.Deliveries())
      codes.push_back(one.code);
    return codes;
  }

  Rank prefill_{PlainCache(), Named("")};
  Request request_ = PlainRequest("shared", 0, 4);
  int flushes_ = 0;
};
KVF_FOR_EACH_BACKEND(FanOut);

// The session layer alone decides these, so one backend will do.
using FanOutRules = FanOut;
INSTANTIATE_TEST_SUITE_P(, FanOutRules, ::testing::Values("shm"));

TEST_P(FanOut, ServesGroupsOfAnyLayoutBeforeAndAfterItBegins) {
  Ranks early = Decoders(2, "early"), whole = Decoders(1, "");
  Ranks late = Decoders(2, "late", {.axes = "layer block head kv token dim"});
  const Op first = Ask(early[1]);
  const Op send = prefill_.Offer(request_, 3);
  EXPECT_TRUE(Arrives(first, early[1], request_));
  Serve(whole);
  Serve(late);
  EXPECT_FALSE(send.DoneWithin(0));
  EXPECT_TRUE(Arrives(Ask(early[0]), early[0], request_));

  EXPECT_TRUE(Succeeds(send));
  const uint64_t bytes = prefill_.Bytes(request_);
  EXPECT_EQ(send.Wait().bytes, 3 * bytes);
  using Row = std::tuple<std::string, std::string, uint32_t, uint64_t>;
  std::vector<Row> rows;
  for (const kvferry::Delivery& one : send.Deliveries())
    rows.emplace_back(one.instance, one.peer, one.ranks, one.bytes);
  EXPECT_EQ(rows, (std::vector<Row>{{"early", early[0].address(), 2, bytes},
                                    {"", whole[0].address(), 1, bytes},
                                    {"late", late[0].address(), 2, bytes}}));
  EXPECT_TRUE(Fails(Ask(Decoders(1, "")[0]), KVF_ID_REUSED));
}

TEST_P(FanOut, AFrozenGroupHoldsUpNoOtherAndADeadOneFailsAlone) {
  Ranks frozen = Decoders(1, ""), healthy = Decoders(2, "");
  Ask(frozen[0]);
  frozen[0].process().Freeze();
  const Op send = prefill_.Offer(request_, 2);
  Serve(healthy);
  EXPECT_FALSE(send.DoneWithin(0));
  frozen[0].process().Kill();
  EXPECT_TRUE(Fails(send, KVF_PEER_LOST, {"1 of 2 receiving groups failed"}));
  EXPECT_EQ(Codes(send), (std::vector<kvf_code>{KVF_PEER_LOST, KVF_OK}));
  EXPECT_TRUE(send.Deliveries()[0].retryable);
}

TEST_P(FanOutRules, AGroupThatQuitsBeforeTheSendCountsOnceAndFailsOnlyItself) {
  Ranks quitter = Decoders(2, "quitter"), early = Decoders(2, "early");
  Ranks late = Decoders(1, "");
  Quit(quitter[0]);
  EXPECT_TRUE(Fails(Ask(quitter[1]), KVF_CANCELLED, {"the user left"}));
  EXPECT_TRUE(
      Eventually([&] { return prefill_.Stats().orphaned_requests == 0; }));
  const Op waiting[] = {Ask(early[0]), Ask(early[1])};
  const Op send = prefill_.Offer(request_, 3);
  for (const int rank : {0, 1})
    EXPECT_TRUE(Arrives(waiting[rank], early[rank], request_));
  Serve(late);
  EXPECT_TRUE(Fails(send, KVF_CANCELLED, {"1 of 3", "quitter"}));
  EXPECT_EQ(Codes(send),
            (std::vector<kvf_code>{KVF_CANCELLED, KVF_OK, KVF_OK}));
}

TEST_P(FanOutRules, ACancelAtTheSenderEndsItForAllEvenAfterAGroupHasQuit) {
  Quit(Decoders(1, "")[0]);
  ASSERT_TRUE(
      Eventually([&] { return prefill_.Stats().orphaned_requests == 0; }));
  prefill_.Cancel(request_.id);
  EXPECT_TRUE(Fails(Ask(Decoders(1, "")[0]), KVF_CANCELLED));
  EXPECT_EQ(Codes(prefill_.Offer(request_, 2)),
            (std::vector<kvf_code>{KVF_CANCELLED, KVF_CANCELLED}));
}

TEST_P(FanOutRules, AMismatchFailsOnlyItsOwnGroup) {
  Ranks wrong = Decoders(1, ""), right = Decoders(1, "");
  const Op send = prefill_.Offer(request_, 2);
  Request shorter = request_;
  --shorter.tokens;
  EXPECT_TRUE(Fails(wrong[0].Receive(shorter, prefill_), KVF_MISMATCH));
  Serve(right);
  EXPECT_EQ(Codes(send), (std::vector<kvf_code>{KVF_MISMATCH, KVF_OK}));
}

TEST_P(FanOutRules, GroupsThatNeverComeFailAtTheDeadline) {
  request_.timeout = 0.05;
  const Op send = prefill_.Offer(request_, 2);
  EXPECT_TRUE(Fails(send, KVF_DEADLINE_EXCEEDED,
                    {"2 of 2", "to ask", "had waited", "option timeout"}));
  EXPECT_EQ(send.Deliveries()[1].ranks, 0U);
}

TEST_P(FanOutRules, ACancelKeepsTheOutcomesOfGroupsThatAreDone) {
  Ranks done = Decoders(1, ""), half = Decoders(2, "");
  const Op send = prefill_.Offer(request_, 3);
  Serve(done);
  EXPECT_TRUE(Succeeds(Ask(half[0])));
  send.Cancel();
  EXPECT_EQ(Codes(send),
            (std::vector<kvf_code>{KVF_OK, KVF_CANCELLED, KVF_CANCELLED}));
}

TEST_P(FanOutRules, ALateGroupGetsTheSlicesThatItMissed) {
  Ranks early = Decoders(1, ""), late = Decoders(1, "");
  request_.sliced = true;
  const Op send = prefill_.Offer(request_, 2);
  const Op first = Ask(early[0]);
  send.SendSlice({.layer_end = 1});
  EXPECT_TRUE(first.WaitLayer(0, kPatience));
  send.SendSlice({.layer_begin = 1, .last = true, .aux = "token"});
  EXPECT_TRUE(Arrives(first, early[0], request_));
  const Op second = Ask(late[0]);
  EXPECT_TRUE(Arrives(second, late[0], request_));
  EXPECT_EQ(second.Wait().aux, "token");
  EXPECT_TRUE(Succeeds(send));
}

TEST_P(FanOutRules, UnnamedGroupsOfOneSizeAreServedButNeverReportedApart) {
  Ranks a = Decoders(2, ""), b = Decoders(2, "");
  const Op whole = prefill_.Offer(request_, 2);
  for (Rank* rank : {&a[0], &b[1], &b[0], &a[1]})
    EXPECT_TRUE(Arrives(Ask(*rank), *rank, request_));
  EXPECT_TRUE(Succeeds(whole));

  request_ = request_.Renamed("neither is whole");
  const Op mixed = prefill_.Offer(request_, 2);
  for (Rank* rank : {&a[0], &b[1]}) EXPECT_TRUE(Succeeds(Ask(*rank)));
  Quit(a[1]);
  EXPECT_TRUE(Fails(mixed, KVF_CANCELLED, {"2 of 2", "`instance`"}));
}

TEST_P(FanOutRules, TooManyReceiversAreRefused) {
  EXPECT_TRUE(Refused([&] { prefill_.Send(request_, 257); },
                      KVF_INVALID_ARGUMENT, {"257", "256"}));
}

}  // namespace
}  // namespace kvf::test
