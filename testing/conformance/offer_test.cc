// Offers, and the pulls of them.
#include "testing/harness/test.h"

namespace kvf::test {
namespace {

class Offers : public BackendTest {
 protected:
  static kvferry::Options Patient() {
    return Options({{"peer_timeout", "60s"}});
  }
  Op Pull(Rank& replica, const Request& request) {
    return replica.Pull(request, {owner_.address()});
  }
  // A pull of it takes seconds.
  static Request Slow(double seconds) {
    Request request = PlainRequest("prefix", 0, 32);
    request.bytes_per_second = static_cast<uint64_t>(
        static_cast<double>(request.tokens * kTokenBytes) / seconds);
    return request;
  }

  Rank owner_{PlainCache(), Patient()};
  Rank replica_{PlainCache(), Patient()};
  Request prefix_ = PlainRequest("prefix", 0, 4);
};
KVF_FOR_EACH_BACKEND(Offers);

// The session layer alone decides these, so one backend will do.
using OfferRules = Offers;
INSTANTIATE_TEST_SUITE_P(, OfferRules, ::testing::Values("shm"));

TEST_P(Offers, ArePulledAnyNumberOfTimesInAnyLayout) {
  prefix_.aux = "note";
  const Op offer = owner_.OfferForPulls(prefix_);
  for (const int64_t first_block : {8, 20}) {
    const Request elsewhere = PlainRequest(prefix_.id, first_block, 4);
    const Op pull = Pull(replica_, elsewhere);
    EXPECT_TRUE(Arrives(pull, replica_, elsewhere));
    EXPECT_EQ(pull.Wait().aux, "note");
    EXPECT_TRUE(pull.WaitLayer(1, 0));
  }
  Rank half(
      LayOut({.groups = {{.axes = "layer block head kv token dim"}}, .tp = 2},
             1),
      Patient());
  EXPECT_TRUE(Arrives(Pull(half, prefix_), half, prefix_));
  EXPECT_EQ(replica_.Difference() + half.Difference(), "");
  ASSERT_TRUE(Eventually([&] { return owner_.Stats().live_writes == 0; }));
  offer.Withdraw();
  EXPECT_TRUE(offer.DoneWithin(0));
  EXPECT_TRUE(Succeeds(offer));
  EXPECT_EQ(offer.Wait().bytes,
            2 * owner_.Bytes(prefix_) + half.Bytes(prefix_));
  EXPECT_TRUE(Settles(owner_));
}

TEST_P(Offers, AreWithdrawnWithoutWaitingForAFrozenPuller) {
  const Request slow = Slow(60);
  const Op offer = owner_.OfferForPulls(slow);
  const Op pull = Pull(replica_, slow);
  ASSERT_TRUE(StartsReceiving(replica_));
  replica_.process().Freeze();
  offer.Withdraw();
  EXPECT_TRUE(offer.DoneWithin(0));
  replica_.process().Resume();
  EXPECT_TRUE(Fails(pull, KVF_NOT_GRANTED, {"withdrawn"}));
}

TEST_P(Offers, OutliveAPullerThatQuitsOrDies) {
  const Request slow = Slow(60);
  const Op offer = owner_.OfferForPulls(slow);
  Rank doomed(PlainCache(), Patient());
  Pull(doomed, slow);
  const Op quitter = Pull(replica_, slow);
  ASSERT_TRUE(StartsReceiving(doomed));
  doomed.process().Kill();
  quitter.Cancel();
  EXPECT_TRUE(Fails(quitter, KVF_CANCELLED));
  Request one_token = slow;
  one_token.tokens = 1;
  Rank third(PlainCache(), Patient());
  EXPECT_TRUE(Arrives(Pull(third, one_token), third, one_token));
  EXPECT_FALSE(offer.DoneWithin(0));
}

TEST_P(OfferRules, GiveAnyStretchOfTheirTokensButNoMore) {
  owner_.OfferForPulls(prefix_);
  Request part = PlainRequest(prefix_.id, 8, 5);
  EXPECT_TRUE(Fails(Pull(replica_, part), KVF_MISMATCH, {"64", "80"}));
  part.tokens = 41;
  part.blocks[0].first_token = 19;
  EXPECT_TRUE(Arrives(Pull(replica_, part), replica_, part));
  EXPECT_EQ(replica_.Difference(), "");
}

TEST_P(OfferRules, GiveNoShorterPrefixOfARecurrentState) {
  const Shape hybrid{
      .groups = {{}, {.name = "state", .axes = "layer block head dim"}}};
  Rank owner(LayOut(hybrid), Patient()), replica(LayOut(hybrid), Patient());
  prefix_.blocks.push_back({{3}});
  owner.OfferForPulls(prefix_);
  EXPECT_TRUE(
      Arrives(replica.Pull(prefix_, {owner.address()}), replica, prefix_));
  --prefix_.tokens;
  EXPECT_TRUE(Fails(replica.Pull(prefix_, {owner.address()}), KVF_MISMATCH,
                    {"state", "shorter"}));
}

TEST_P(OfferRules, ComeFromEveryRankThatHoldsAPart) {
  Rank left(LayOut({.tp = 2}, 0), Patient()),
      right(LayOut({.tp = 2}, 1), Patient());
  const Addresses both = {left.address(), right.address()};
  left.OfferForPulls(prefix_);
  EXPECT_TRUE(
      Fails(replica_.Pull(prefix_, both), KVF_NOT_GRANTED, {right.address()}));
  right.OfferForPulls(prefix_);
  EXPECT_TRUE(Arrives(replica_.Pull(prefix_, both), replica_, prefix_));
}

TEST_P(OfferRules, HoldTheirKeyOnlyWhileTheyLastAndApartFromIds) {
  EXPECT_TRUE(
      Fails(Pull(replica_, prefix_), KVF_NOT_GRANTED, {"prefix", "on offer"}));
  const Op first = owner_.OfferForPulls(prefix_);
  EXPECT_TRUE(Fails(owner_.OfferForPulls(prefix_), KVF_ID_REUSED));
  EXPECT_TRUE(Moves(owner_, replica_, prefix_));
  first.Withdraw();
  first.Withdraw();
  EXPECT_TRUE(Fails(Pull(replica_, prefix_), KVF_NOT_GRANTED));
  owner_.OfferForPulls(PlainRequest(prefix_.id, 30, 4));
  EXPECT_TRUE(Arrives(Pull(replica_, prefix_), replica_, prefix_));
}

TEST_P(OfferRules, RefuseOnePeersFloodAndStillServeOthers) {
  Request slow = Slow(600);
  slow.aux.assign(kMiB, 'x');
  owner_.OfferForPulls(slow);
  owner_.OfferForPulls(PlainRequest("other", 32, 4));
  for (int i = 0; i < 64; ++i) Pull(replica_, slow);
  EXPECT_TRUE(
      Fails(Pull(replica_, slow), KVF_RESOURCE_EXHAUSTED, {"67108864"}));
  Rank other(PlainCache(), Patient());
  const Request wanted = PlainRequest("other", 0, 4);
  EXPECT_TRUE(Arrives(Pull(other, wanted), other, wanted));
}

TEST_P(OfferRules, EndWithTheirLeaseUnlessItIsRenewed) {
  prefix_.timeout = 1;
  const Op renewed = owner_.OfferForPulls(prefix_);
  renewed.Extend(kPatience);
  Request brief = PlainRequest("brief", 8, 1);
  brief.timeout = prefix_.timeout;
  EXPECT_TRUE(
      Fails(owner_.OfferForPulls(brief), KVF_DEADLINE_EXCEEDED, {"lease"}));
  prefix_.timeout = 0;
  EXPECT_TRUE(
      Fails(Pull(replica_, prefix_.Renamed(brief.id)), KVF_NOT_GRANTED));
  EXPECT_TRUE(Arrives(Pull(replica_, prefix_), replica_, prefix_));
}

TEST_P(OfferRules, EndAfterTheirLivePullsInADrain) {
  const Request slow = Slow(1);
  const Op offer = owner_.OfferForPulls(slow);
  const Op pull = Pull(replica_, slow);
  ASSERT_TRUE(Eventually(
      [&] { return owner_.Stats().live_writes > 0 || pull.DoneWithin(0); }));
  owner_.Drain(0);
  EXPECT_TRUE(
      Fails(Pull(replica_, PlainRequest(slow.id, 32, 4)), KVF_DRAINING));
  EXPECT_TRUE(Arrives(pull, replica_, slow));
  EXPECT_TRUE(owner_.Drain(kPatience));
  EXPECT_TRUE(Fails(offer, KVF_DRAINING));
}

}  // namespace
}  // namespace kvf::test
