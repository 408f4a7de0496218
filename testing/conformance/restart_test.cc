// Prefill restarts on its port, and its offers die with it.
#include <optional>

#include "testing/harness/test.h"

namespace kvf::test {
namespace {

// A receive that waited for a timer would outlast kPatience.
class Restart : public BackendTest {
 protected:
  Restart() { Open("127.0.0.1:0"); }

  void Open(const std::string& listen) {
    prefill_.emplace(PlainCache(), Options({{"listen", listen}}));
  }
  void RestartPrefill() {
    const std::string address = prefill_->address();
    prefill_->process().Kill();
    Open(address);
  }
  // So that decode still takes the old process to be there when it wakes.
  void RestartPrefillUnnoticed() {
    decode_.process().Freeze();
    RestartPrefill();
    decode_.process().Resume();
  }
  void Warm() {
    ASSERT_TRUE(Moves(*prefill_, decode_, PlainRequest("warm", 0, 1)));
  }
  Request Ticket(const std::string& id) const {
    Request request = PlainRequest(id, 0, 2);
    request.incarnations = {prefill_->Incarnation()};
    return request;
  }
  void ExpectLost(const Op& receive) {
    EXPECT_TRUE(Fails(receive, KVF_PEER_LOST, {prefill_->address()}));
    EXPECT_TRUE(receive.Wait().retryable);
    EXPECT_TRUE(Moves(*prefill_, decode_, Ticket("retry")));
  }

  std::optional<Rank> prefill_;
  Rank decode_{PlainCache(),
               Options({{"timeout", "600s"}, {"peer_timeout", "600s"}})};
};
KVF_FOR_EACH_BACKEND(Restart);

TEST_P(Restart, BeforeTheReceiveFailsATicketAtAColdRank) {
  const Request ticket = Ticket("lost");
  prefill_->Offer(ticket);
  RestartPrefill();
  EXPECT_NE(prefill_->Incarnation(), ticket.incarnations[0]);
  ExpectLost(decode_.Receive(ticket, *prefill_));
}

TEST_P(Restart, BeforeTheReceiveFailsATicketAtAWarmRank) {
  Warm();
  const Request ticket = Ticket("lost");
  prefill_->Offer(ticket);
  RestartPrefillUnnoticed();
  ExpectLost(decode_.Receive(ticket, *prefill_));
}

TEST_P(Restart, AfterTheRequestWasAcknowledgedFailsAPlainAddress) {
  const Op receive = decode_.Receive(PlainRequest("lost", 0, 2), *prefill_);
  ASSERT_TRUE(
      Eventually([&] { return prefill_->Stats().orphaned_requests == 1; }));
  RestartPrefillUnnoticed();
  ExpectLost(receive);
}

TEST_P(Restart, BeforeTheRequestWasAcknowledgedFailsWithOrWithoutATicket) {
  Warm();
  const Request ticket = Ticket("ticket");
  const Request plain = PlainRequest("plain", 2, 2);
  prefill_->Offer(ticket);
  prefill_->Offer(plain);
  prefill_->process().Freeze();
  const Op with = decode_.Receive(ticket, *prefill_);
  const Op without = decode_.Receive(plain, *prefill_);
  ASSERT_EQ(decode_.Stats().live_sessions, 2U);
  RestartPrefillUnnoticed();
  EXPECT_TRUE(Fails(with, KVF_PEER_LOST));
  ExpectLost(without);
}

TEST_P(Restart, BeforeTheRegistrationWasAnsweredFailsATicket) {
  const Request ticket = Ticket("lost");
  prefill_->Offer(ticket);
  prefill_->process().Freeze();
  const Op receive = decode_.Receive(ticket, *prefill_);
  ASSERT_EQ(decode_.Stats().live_sessions, 1U);
  RestartPrefillUnnoticed();
  ExpectLost(receive);
}

TEST_P(Restart, LeavesTheNewProcessItsReceivesThatComeBeforeTheirSends) {
  Warm();
  RestartPrefillUnnoticed();
  const Request ticket = Ticket("ticket");
  const Request plain = PlainRequest("plain", 2, 2);
  const Op with = decode_.Receive(ticket, *prefill_);
  const Op without = decode_.Receive(plain, *prefill_);
  ASSERT_TRUE(
      Eventually([&] { return prefill_->Stats().orphaned_requests == 2; }));
  EXPECT_FALSE(without.DoneWithin(0.7));
  prefill_->Offer(ticket);
  prefill_->Offer(plain);
  EXPECT_TRUE(Arrives(with, decode_, ticket));
  EXPECT_TRUE(Arrives(without, decode_, plain));
}

}  // namespace
}  // namespace kvf::test
