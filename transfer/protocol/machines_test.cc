#include "absl/functional/overload.h"
#include "absl/strings/str_join.h"
#include "transfer/base/status_testing.h"
#include "transfer/protocol/receive_machine.h"
#include "transfer/protocol/send_machine.h"

namespace kvf {
namespace {

using absl::StrCat;
using std::chrono::seconds;

constexpr Time kStart{seconds(100)};
constexpr Time kDeadline = kStart + seconds(60);
constexpr Duration kSettle = seconds(10);
const absl::Status kOk;
const absl::Status kGaveUp = Error(KVF_CANCELLED, "gave up");
const absl::Status kLost = Error(KVF_PEER_LOST, "reset");

std::string Describe(const MessageBody& body) {
  if (const auto* ready = std::get_if<Ready>(&body))
    return ready->refusal.ok() ? "READY" : "REFUSAL";
  if (const auto* credit = std::get_if<Credit>(&body))
    return StrCat("CREDIT ", credit->first_chunk);
  if (const auto* abort = std::get_if<Abort>(&body))
    return abort->from_sender ? StrCat("ABORT ", abort->chunks_sent) : "ABORT";
  if (const auto* ack = std::get_if<AbortAck>(&body))
    return StrCat("ABORT_ACK ", ack->chunks_sent);
  if (std::holds_alternative<Extend>(body)) return "EXTEND";
  return std::holds_alternative<Result>(body) ? "RESULT" : "other";
}

// Tests compare actions as text, and find the one outcome here.
class MachineTest : public testing::Test {
 protected:
  template <typename Actions>
  std::string Did(const Actions& actions) {
    const absl::Overload describe{
        [](const action::Say& say) { return Describe(say.body); },
        [](action::Recycle a) { return StrCat("recycle ", a.chunk); },
        [](action::Quarantine a) { return StrCat("quarantine ", a.chunk); },
        [](action::Transmit a) { return StrCat("transmit ", a.chunk); },
        [](action::Absorb a) { return StrCat("absorb ", a.chunk); },
        [](action::Scatter a) { return StrCat("scatter ", a.chunk); },
        [](action::CancelReceive a) { return StrCat("cancel ", a.chunk); },
        [](action::Announce a) {
          return StrCat(a.retry ? "retry" : "CONTROL");
        },
        [](action::Validate) { return StrCat("validate"); },
        [this](const action::Report& report) {
          EXPECT_FALSE(outcome_) << "a second outcome";
          outcome_ = report.status;
          return StrCat(report.status.ok() ? "succeed" : "fail");
        }};
    std::vector<std::string> words;
    for (const auto& one : actions) words.push_back(std::visit(describe, one));
    return absl::StrJoin(words, ", ");
  }

  std::optional<absl::Status> outcome_;
};

// Two chunks, announced.
class Sending : public MachineTest {
 protected:
  Sending() { EXPECT_EQ(Did(machine_.Admit()), "CONTROL"); }

  std::string Hear(const MessageBody& message) {
    return Did(machine_.OnMessage(message, kStart));
  }
  std::string Filled(uint64_t chunk) {
    return Did(machine_.OnFilled(chunk, kOk, kStart));
  }
  std::string Transmitted(uint64_t chunk) {
    return Did(machine_.OnTransmitted(chunk, kStart));
  }
  std::string Retired(Retirement why) {
    return Did(machine_.OnConnectionRetired(kLost, why, kStart));
  }
  void BeginBothFills() {
    Hear(Ready{.credit = {0, {7, 8}}});
    machine_.BeginFill();
    machine_.BeginFill();
  }

  SendMachine machine_{{{0, 20, 10}, false, 2, kDeadline, kSettle}};
};

TEST_F(Sending, FillsOnlyAgainstCreditsEvenIfTheyComeOutOfOrder) {
  EXPECT_FALSE(machine_.next_fill());
  Hear(Credit{1, {8}});
  EXPECT_FALSE(machine_.next_fill());
  Hear(Ready{.credit = {0, {7}}});
  EXPECT_EQ(machine_.next_fill().value().peer_memory, 7);
  machine_.BeginFill();
  Hear(Ready{.credit = {0, {7}}});
  EXPECT_EQ(machine_.next_fill().value().peer_memory, 8);
}

TEST_F(Sending, TransmitsInOrderAndSucceedsOnlyOnTheReceiversWord) {
  BeginBothFills();
  EXPECT_EQ(Filled(1), "");
  EXPECT_EQ(Filled(0), "transmit 0, transmit 1");
  EXPECT_EQ(Transmitted(0), "recycle 0");
  EXPECT_EQ(Transmitted(1), "recycle 1");
  EXPECT_EQ(Hear(Result{}), "succeed");
  EXPECT_EQ(Hear(Result{}), "");
  EXPECT_TRUE(machine_.done());
}

TEST_F(Sending, DisbelievesAResultForChunksThatWereNotSent) {
  EXPECT_EQ(Hear(Result{}), "ABORT 0, fail");
  EXPECT_TRUE(Fails(outcome_.value(), KVF_CORRUPTED));
}

TEST_F(Sending, RefusesACreditBeyondThePlan) {
  EXPECT_EQ(Hear(Credit{1, {7, 8}}), "ABORT 0, fail");
  EXPECT_TRUE(Fails(outcome_.value(), KVF_CORRUPTED, "chunk 2"));
}

TEST_F(Sending, ReportsACancelOnceItsGathersDrainAndThenAwaitsTheAck) {
  BeginBothFills();
  EXPECT_EQ(Filled(0), "transmit 0");
  EXPECT_EQ(Did(machine_.Cancel(kGaveUp, kStart)), "");
  EXPECT_EQ(Filled(1), "recycle 1, ABORT 1, fail");
  EXPECT_EQ(Transmitted(0), "recycle 0");
  EXPECT_FALSE(machine_.done());
  Hear(AbortAck{});
  EXPECT_TRUE(machine_.done());
}

TEST_F(Sending, AnswersAnAbortWithItsCountOnceItsGathersDrain) {
  BeginBothFills();
  Filled(0);
  EXPECT_EQ(Hear(Abort{.cause = kGaveUp}), "");
  EXPECT_EQ(Filled(1), "recycle 1, ABORT_ACK 1, fail");
  EXPECT_TRUE(Fails(outcome_.value(), KVF_CANCELLED, "gave up"));
}

TEST_F(Sending, QuarantinesWhatTheTransportNeverGivesBack) {
  BeginBothFills();
  Filled(0);
  Filled(1);
  EXPECT_EQ(Did(machine_.OnTimer(kDeadline)), "ABORT 2, fail");
  EXPECT_TRUE(Fails(outcome_.value(), KVF_DEADLINE_EXCEEDED, "the result"));
  EXPECT_EQ(Did(machine_.OnTimer(machine_.next_timer())),
            "quarantine 0, quarantine 1");
  EXPECT_TRUE(machine_.done());
}

TEST_F(Sending, RetriesAStaleConnectionOnce) {
  EXPECT_EQ(Retired(Retirement::kBroken), "retry");
  EXPECT_EQ(Retired(Retirement::kBroken), "fail");
  EXPECT_TRUE(Fails(outcome_.value(), KVF_PEER_LOST, "to accept"));
}

TEST_F(Sending, SpendsNoRetryOnCatchingUpWithALivePeer) {
  EXPECT_EQ(Retired(Retirement::kByPeer), "retry");
  EXPECT_EQ(Retired(Retirement::kBroken), "retry");
  EXPECT_EQ(Retired(Retirement::kByPeer), "retry");
  Hear(Ready{.credit = {0, {7}}});
  EXPECT_EQ(Retired(Retirement::kByPeer), "fail");
}

TEST_F(Sending, RepeatsAnExtensionThatMayHaveOvertakenControl) {
  EXPECT_EQ(Did(machine_.ExtendDeadline(kDeadline + seconds(1), kStart)),
            "EXTEND");
  EXPECT_EQ(Hear(Ready{.credit = {0, {7}}}), "EXTEND");
  EXPECT_EQ(Hear(Credit{1, {8}}), "");
}

TEST_F(Sending, NeverRetriesAfterAnAnswer) {
  BeginBothFills();
  Filled(0);
  EXPECT_EQ(Retired(Retirement::kBroken), "quarantine 0");
  EXPECT_EQ(Filled(1), "recycle 1, fail");
  EXPECT_TRUE(machine_.done());
}

TEST_F(Sending, NeverRetriesADeadPeer) {
  EXPECT_EQ(Retired(Retirement::kPeerLost), "fail");
}

TEST_F(Sending, KeepsToAnExtendedDeadline) {
  machine_.ExtendDeadline(kDeadline + seconds(1), kStart);
  EXPECT_EQ(Did(machine_.OnTimer(kDeadline)), "");
  EXPECT_EQ(Did(machine_.OnTimer(kDeadline + seconds(1))), "ABORT 0, fail");
}

// Four chunks on two rails, all of which left before the connections broke.
class SendingAgain : public MachineTest {
 protected:
  SendingAgain() {
    Did(machine_.Admit());
    Hear(Ready{.credit = {0, {5, 6, 7, 8}}});
    while (machine_.next_fill()) Send();
    Did(machine_.OnTransmitted(0, kStart));
    EXPECT_EQ(Break(), "quarantine 1, quarantine 2, quarantine 3, retry");
  }

  std::string Hear(const MessageBody& message) {
    return Did(machine_.OnMessage(message, kStart));
  }
  std::string Break() {
    return Did(
        machine_.OnConnectionRetired(kLost, Retirement::kBroken, kStart));
  }
  std::string Send() {
    const uint64_t chunk = machine_.next_fill().value().chunk;
    machine_.BeginFill();
    return Did(machine_.OnFilled(chunk, kOk, kStart));
  }

  SendMachine machine_{{{0, 40, 10}, false, 4, kDeadline, kSettle, true, 2}};
};

TEST_F(SendingAgain, SendsOnlyWhatTheReceiverLacks) {
  Hear(Credit{3, {9}, {}, {1}});
  EXPECT_FALSE(machine_.next_fill());
  Hear(Ready{.credit = {1, {8, kAlreadyArrived}}});
  EXPECT_EQ(Send(), "transmit 1");
  EXPECT_EQ(machine_.next_fill().value().rail, 1);
  EXPECT_EQ(Send(), "transmit 3");
  EXPECT_EQ(Hear(Result{}), "succeed");
}

TEST_F(SendingAgain, TakesAResultThatTheBreakHadSwallowed) {
  EXPECT_EQ(Hear(Result{}), "succeed");
}

TEST_F(SendingAgain, RefusesACreditOnARailThatDoesNotExist) {
  EXPECT_EQ(Hear(Ready{.credit = {1, {8}, {}, {2}}}), "ABORT 1, fail");
}

TEST_F(SendingAgain, RepeatsAnAbortThatMayBeLost) {
  EXPECT_EQ(Did(machine_.Cancel(kGaveUp, kStart)), "ABORT 0, fail");
  EXPECT_EQ(Break(), "ABORT 0");
}

TEST_F(SendingAgain, GivesUpOnAPathThatNeverCarriesAChunk) {
  for (int attempt = 0; attempt < 20 && !outcome_; ++attempt) {
    Hear(Ready{.credit = {1, {8}}});
    Send();
    Break();
  }
  EXPECT_TRUE(Fails(outcome_.value(), KVF_PEER_LOST, "no chunk got through"));
}

// Four chunks, of which the first and the third arrived before a break.
class ReceivingAgain : public MachineTest {
 protected:
  ReceivingAgain() {
    Did(machine_.Start());
    Did(machine_.OnValidated(kOk, kStart));
    while (machine_.next_chunk()) machine_.OnPosted(1);
    Did(machine_.FlushCredits());
    for (const uint64_t chunk : {0, 2}) Land(chunk);
    EXPECT_EQ(
        Did(machine_.OnConnectionRetired(kLost, Retirement::kBroken, kStart)),
        "cancel 1, cancel 3, quarantine 1, quarantine 3");
  }

  std::string Land(uint64_t chunk) {
    Did(machine_.OnReceived(chunk, kOk, kStart));
    return Did(machine_.OnScattered(chunk, kOk, kStart));
  }

  ReceiveMachine machine_{{{0, 40, 10}, 4, kDeadline, kSettle, true}};
};

TEST_F(ReceivingAgain, CreditsWhatItLacksOnceTheSenderIsBack) {
  EXPECT_FALSE(machine_.next_chunk());
  EXPECT_TRUE(machine_.Resume(kDeadline));
  while (machine_.next_chunk()) machine_.OnPosted(9);
  const ReceiveActions actions = machine_.FlushCredits();
  const Credit& credit =
      std::get<Ready>(std::get<action::Say>(actions.at(0)).body).credit;
  EXPECT_EQ(credit.first_chunk, 1);
  EXPECT_EQ(absl::StrJoin(credit.memories, " "), "9 0 9");
  Land(3);
  EXPECT_EQ(Land(1), "recycle 1, RESULT, succeed");
}

TEST_F(ReceivingAgain, FailsIfTheSenderNeverComesBack) {
  EXPECT_EQ(machine_.next_timer(), kStart + kSettle);
  EXPECT_EQ(Did(machine_.OnTimer(machine_.next_timer())), "REFUSAL, fail");
  EXPECT_TRUE(Fails(outcome_.value(), KVF_PEER_LOST, "did not resume"));
}

// One chunk of header, then two of payload.
class Receiving : public MachineTest {
 protected:
  std::string PostAll() {
    while (machine_.next_chunk()) machine_.OnPosted(1);
    return Did(machine_.FlushCredits());
  }
  std::string Received(uint64_t chunk, const absl::Status& status = kOk,
                       Time now = kStart) {
    return Did(machine_.OnReceived(chunk, status, now));
  }
  std::string Scattered(uint64_t chunk, const absl::Status& status = kOk) {
    return Did(machine_.OnScattered(chunk, status, kStart));
  }
  std::string Hear(const MessageBody& message) {
    return Did(machine_.OnMessage(message, kStart));
  }
  void TakeHeader() {
    EXPECT_EQ(Did(machine_.Start()), "");
    EXPECT_EQ(PostAll(), "READY");
    EXPECT_EQ(Received(0), "absorb 0, recycle 0, validate");
  }
  void CreditPayload() {
    TakeHeader();
    Did(machine_.OnValidated(kOk, kStart));
    EXPECT_EQ(PostAll(), "CREDIT 1");
  }

  ReceiveMachine machine_{{{5, 20, 10}, 4, kDeadline, kSettle}};
};

TEST_F(Receiving, CreditsNoPayloadUntilTheDestinationIsValid) {
  TakeHeader();
  EXPECT_FALSE(machine_.next_chunk());
  EXPECT_EQ(Did(machine_.OnValidated(Invalid("overlap"), kStart)),
            "ABORT, fail");
  EXPECT_FALSE(machine_.next_chunk());
  EXPECT_TRUE(machine_.done());
}

TEST_F(Receiving, SaysResultOnlyAfterTheLastCopy) {
  CreditPayload();
  EXPECT_EQ(Received(2), "scatter 2");
  EXPECT_EQ(Received(1), "scatter 1");
  EXPECT_EQ(Scattered(2), "recycle 2");
  EXPECT_EQ(Scattered(1), "recycle 1, RESULT, succeed");
  EXPECT_TRUE(machine_.done());
}

TEST_F(Receiving, FailsIfTheLastCopyFails) {
  CreditPayload();
  Received(1);
  Received(2);
  Scattered(1);
  EXPECT_EQ(Scattered(2, Error(KVF_CORRUPTED, "checksum")),
            "recycle 2, ABORT, fail");
}

TEST_F(Receiving, ReportsACancelOnceItsCopiesDrainAndLandsNothingLater) {
  CreditPayload();
  Received(1);
  EXPECT_EQ(Did(machine_.Cancel(kGaveUp, kStart)), "ABORT");
  EXPECT_TRUE(machine_.draining());
  EXPECT_EQ(Scattered(1), "recycle 1, fail");
  EXPECT_EQ(Received(2), "recycle 2");
  EXPECT_TRUE(machine_.done());
}

TEST_F(Receiving, CancelsOnlyTheReceivesThatTheSenderWillNotFill) {
  CreditPayload();
  EXPECT_EQ(Did(machine_.Cancel(kGaveUp, kStart)), "ABORT, fail");
  EXPECT_EQ(Hear(AbortAck{true, 2}), "cancel 2");
  EXPECT_EQ(Received(2, kGaveUp), "recycle 2");
  EXPECT_FALSE(machine_.done());
  EXPECT_EQ(Received(1), "recycle 1");
  EXPECT_TRUE(machine_.done());
}

TEST_F(Receiving, TakesTheCountFromAnAbortThatCrossesItsOwn) {
  CreditPayload();
  Did(machine_.Cancel(kGaveUp, kStart));
  EXPECT_EQ(Hear(Abort{true, kGaveUp, 1}), "cancel 1, cancel 2");
}

TEST_F(Receiving, QuarantinesItsReceivesIfNoCountComes) {
  CreditPayload();
  Did(machine_.Cancel(kGaveUp, kStart));
  EXPECT_EQ(Did(machine_.OnTimer(machine_.next_timer())),
            "cancel 1, cancel 2, quarantine 1, quarantine 2");
  EXPECT_TRUE(machine_.done());
}

TEST_F(Receiving, WaitsForItsCopyButNotForALostPeer) {
  CreditPayload();
  Received(1);
  EXPECT_EQ(
      Did(machine_.OnConnectionRetired(kLost, Retirement::kBroken, kStart)),
      "cancel 2, quarantine 2");
  EXPECT_EQ(Scattered(1), "recycle 1, fail");
  EXPECT_TRUE(Fails(outcome_.value(), KVF_PEER_LOST, "while receiving"));
}

TEST_F(Receiving, ScattersNothingPastTheDeadlineThoughNoTimerHasFired) {
  CreditPayload();
  EXPECT_EQ(Received(1, kOk, kDeadline), "ABORT, recycle 1, fail");
  EXPECT_TRUE(Fails(outcome_.value(), KVF_DEADLINE_EXCEEDED));
}

TEST_F(Receiving, KeepsToAnExtendedDeadline) {
  CreditPayload();
  Hear(Extend{seconds(61)});
  EXPECT_EQ(Received(1, kOk, kDeadline), "scatter 1");
}

}  // namespace
}  // namespace kvf
