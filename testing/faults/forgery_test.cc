// A sender that is late, faulty, or of another release.
#include "testing/faults/fixture.h"
#include "testing/faults/forger.h"

namespace kvf::test {
namespace {

constexpr uint64_t kOffset = 100, kLength = 50'000;
constexpr uint64_t kSeed = 7;
constexpr size_t kVersionOffset = 4;  // In a frame, after the magic number.

class ForgedSender : public FaultTest {
 protected:
  explicit ForgedSender(const std::string& secret = "")
      : victim_(kMiB, Patient({{"secret", secret}})),
        honest_(kMiB, Patient({{"secret", secret}})),
        forger_(GetParam(), victim_.target(), secret) {
    victim_.Bind(grant_, "label", Span(kOffset, kLength));
    Paint(kSeed, 0, payload_);
  }

  // Of a write of one chunk.
  Control Announcement() const {
    return {.token = std::to_array(grant_.token.bytes),
            .payload_bytes = kLength,
            .chunk_bytes = 64 * kKiB,
            .timeout = std::chrono::minutes(10),
            .labelled = true,
            .destination_bytes = 5,
            .header = "label"};
  }

  Ready Announce(TransferId transfer, const Control& control) {
    forger_.Say(transfer, control);
    return forger_.Await<Ready>(transfer);
  }

  void ExpectRefusalOf(const std::string& frame) {
    const uint64_t before = victim_.Stats().messages_refused;
    forger_.SendFrame(frame);
    EXPECT_TRUE(Eventually([&] {
      return victim_.Stats().messages_refused > before;
    })) << "a frame of "
        << frame.size() << " bytes";
  }

  void ExpectNoHarm() {
    EXPECT_EQ(victim_.Difference(), "");
    EXPECT_TRUE(Lands(honest_, victim_, {Span(0, kMiB), Span(0, kMiB)}));
  }

  void ExpectAWriteLands(TransferId transfer) {
    forger_.SendChunk(transfer, Announce(transfer, Announcement()),
                      forger_.Seal(transfer, payload_));
    forger_.Await<Result>(transfer);
    victim_.Stats();  // Visits the loop: TSan cannot see an order via the peer.
    EXPECT_EQ(victim_.Run(
                  [](LocalAgent& self, const std::vector<std::byte>& bytes) {
                    return Compare(self.buffer, kOffset, bytes);
                  },
                  payload_),
              "");
    victim_.Stats();
  }

  Agent victim_, honest_;
  Forger forger_;
  const Grant grant_ = victim_.OpenGrant(Span(0, kMiB));
  std::vector<std::byte> payload_{kLength};
};
KVF_FOR_EACH_BACKEND(ForgedSender);

TEST_P(ForgedSender, WithAnUnknownFeatureFlagOrMessageIsServed) {
  forger_.info().features = {"a feature of a later release"};
  forger_.Say(1, Unknown{});
  ExpectAWriteLands(2);
  EXPECT_EQ(victim_.Stats().messages_refused, 0U);
}

TEST_P(ForgedSender, AReceiverWithAnUnknownFeatureFlagIsWrittenTo) {
  Target target = victim_.target();
  AgentInfo info = DecodeAgentInfo(target.info).value();
  info.features.emplace_back("a feature of a later release");
  target.info = EncodeAgentInfo(info);
  const Write write{Span(0, kMiB), Span(0, kMiB)};
  EXPECT_TRUE(Succeeds(honest_.Start(target, write)));
  victim_.Model(honest_, write);
  EXPECT_EQ(victim_.Difference(), "");
}

TEST_P(ForgedSender, OfANewerMajorVersionIsRefusedWithBothVersions) {
  std::string frame = forger_.Frame(1, Announcement());
  ++frame[kVersionOffset];
  ExpectRefusalOf(frame);
  forger_.info().major_version = kMajorVersion + 76;
  ExpectRefusalOf(forger_.Frame(2, Announcement()));
  EXPECT_TRUE(Refused(
      [&] { victim_.Start(Target{EncodeAgentInfo(forger_.info())}, {}); },
      KVF_WRONG_VERSION,
      {"version " + std::to_string(kMajorVersion + 76),
       "version " + std::to_string(kMajorVersion)}));
  ExpectNoHarm();
}

TEST_P(ForgedSender, ABundleIsServedAsFarAsItsFirstBadFrame) {
  Control unknown_grant = Announcement();
  unknown_grant.token = {};
  ExpectRefusalOf(forger_.Frame(0, Ping{}) + forger_.Frame(1, unknown_grant) +
                  "x" + forger_.Frame(3, Announcement()));
  EXPECT_FALSE(forger_.Await<Ready>(1).refusal.ok());
  // Had 3 been heard, 2 would count as over.
  ExpectAWriteLands(2);
}

TEST_P(ForgedSender, MalformedFramesAreCountedAndDropped) {
  const std::string valid = forger_.Frame(1, Announcement());
  Control absurd = Announcement();
  absurd.payload_bytes = UINT64_MAX;
  for (const std::string& frame :
       {std::string("x"), std::string(500, '\xff'), "x" + valid,
        valid.substr(0, valid.size() - 1), forger_.Frame(1, absurd)}) {
    ExpectRefusalOf(frame);
  }
  ExpectNoHarm();
}

TEST_P(ForgedSender, OversizedFramesDoNotUseUpTheControlReceives) {
  if (GetParam() == "shm") GTEST_SKIP() << "shm cannot send a frame this long";
  for (int i = 0; i < 100; ++i) {
    ExpectRefusalOf(std::string(kControlBufferBytes + 1 + i * 1000, 'x'));
    if (HasFailure()) return;
  }
  ExpectNoHarm();
}

TEST_P(ForgedSender, DataHeldUntilTheGrantHasClosedNeverLands) {
  const Ready ready = Announce(1, Announcement());
  ASSERT_TRUE(ready.refusal.ok()) << ready.refusal;
  victim_.CloseGrant(grant_);
  victim_.Refill();
  EXPECT_EQ(CodeOf(forger_.Await<Abort>(1).cause), KVF_NOT_GRANTED);
  forger_.SendChunk(1, ready, forger_.Seal(1, payload_));
  forger_.Say(1, AbortAck{.from_sender = true, .chunks_sent = 1});
  EXPECT_TRUE(Settles(victim_));
  EXPECT_EQ(victim_.Stats().buffers_quarantined, 0U);
  EXPECT_EQ(CodeOf(Announce(2, Announcement()).refusal), KVF_NOT_GRANTED);
  ExpectNoHarm();
}

TEST_P(ForgedSender, AChunkOfAnotherTransferUnderTheRightTagNeverLands) {
  forger_.SendChunk(1, Announce(1, Announcement()), forger_.Seal(9, payload_));
  EXPECT_EQ(CodeOf(forger_.Await<Abort>(1).cause), KVF_CORRUPTED);
  ExpectNoHarm();
}

TEST_P(ForgedSender, ATransferIdIsNeverAcceptedTwice) {
  ExpectAWriteLands(1);
  victim_.Refill();
  Control replay = Announcement();
  replay.payload = SharedBytes(std::string(kLength, 'x'));
  forger_.Say(1, replay);
  forger_.Say(0, Ping{.wants_reply = true});
  forger_.Await<Ping>(0);
  EXPECT_TRUE(Settles(victim_));
  ExpectNoHarm();
}

TEST_P(ForgedSender, AWrongChecksumFailsTheWriteAndARightOnePasses) {
  Control control = Announcement();
  control.checksum = true;
  forger_.SendChunk(1, Announce(1, control), forger_.Seal(1, payload_, 12345));
  const absl::Status cause = forger_.Await<Abort>(1).cause;
  EXPECT_EQ(CodeOf(cause), KVF_CORRUPTED);
  EXPECT_NE(cause.message().find("checksum"), std::string::npos) << cause;

  // One side's option is enough, whichever it is.
  Agent careful(kMiB, Patient({{"checksum", "on"}}));
  for (const uint64_t length : {uint64_t{10}, kMiB - 3}) {
    const Write write{Span(1, length), Span(2, length)};
    careful.Refill();
    victim_.Refill();
    EXPECT_TRUE(Lands(careful, victim_, write));
    EXPECT_TRUE(Lands(honest_, careful, write));
  }
}

class ForgedSenderWithSecret : public ForgedSender {
 protected:
  ForgedSenderWithSecret() : ForgedSender("right") {}
};
KVF_FOR_EACH_BACKEND(ForgedSenderWithSecret);

TEST_P(ForgedSenderWithSecret, FramesThatAreAlteredOrWronglySignedAreRefused) {
  std::string altered = forger_.Frame(1, Announcement());
  altered.back() ^= 1;
  ExpectRefusalOf(altered);
  for (const char* secret : {"wrong", ""}) {
    ExpectRefusalOf(
        Forger(GetParam(), victim_.target(), secret).Frame(1, Announcement()));
  }
  EXPECT_EQ(victim_.Stats().live_writes, 0U);
  ExpectNoHarm();
  ExpectAWriteLands(1);
}

}  // namespace
}  // namespace kvf::test
