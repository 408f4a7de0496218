// Two decode groups, A and B, ask for one id in the order A0, B1, A1, B0.
#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

class RivalGroups : public FaultTest {
 protected:
  static Rank Decoder(uint32_t tp_rank, const std::string& instance) {
    return {LayOut({.tp = 2}, tp_rank), Patient({{"instance", instance}})};
  }

  // Returns once prefill has heard it, as a later request from there shows.
  Op Ask(Rank& decoder) {
    const Op receive = decoder.Receive(request_, prefill_);
    const Request later = PlainRequest("after " + decoder.address(), 8, 1);
    prefill_.Offer(later);
    EXPECT_TRUE(Arrives(decoder.Receive(later, prefill_), decoder, later));
    return receive;
  }

  Rank prefill_{PlainCache(), Patient()};
  const Request request_ = PlainRequest("wanted twice", 0, 4);
};
INSTANTIATE_TEST_SUITE_P(, RivalGroups, ::testing::Values("shm"));

TEST_P(RivalGroups, WithNoNamesFailTheSend) {
  Rank a0 = Decoder(0, ""), a1 = Decoder(1, "");
  Rank b0 = Decoder(0, ""), b1 = Decoder(1, "");
  Ask(a0);
  Ask(b1);
  const Op late[] = {Ask(a1), Ask(b0)};
  EXPECT_TRUE(Fails(prefill_.Offer(request_), KVF_ID_REUSED, {"two groups"}));
  for (const Op& receive : late) EXPECT_TRUE(Fails(receive, KVF_ID_REUSED));
}

TEST_P(RivalGroups, WithNamesLeaveTheFirstWhole) {
  Rank a0 = Decoder(0, "A"), a1 = Decoder(1, "A");
  Rank b0 = Decoder(0, "B"), b1 = Decoder(1, "B");
  const Op send = prefill_.Offer(request_);
  EXPECT_TRUE(Arrives(Ask(a0), a0, request_));
  EXPECT_TRUE(Fails(Ask(b1), KVF_ID_REUSED));
  EXPECT_FALSE(send.DoneWithin(0));
  EXPECT_TRUE(Arrives(Ask(a1), a1, request_));
  EXPECT_TRUE(Fails(Ask(b0), KVF_ID_REUSED));
  EXPECT_TRUE(Succeeds(send));
}

}  // namespace
}  // namespace kvf::test
