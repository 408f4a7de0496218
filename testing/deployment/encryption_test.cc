// What someone on the network sees, and what they can do to it.
#include "testing/faults/fixture.h"
#include "testing/faults/proxy.h"
#include "transfer/protocol/codec.h"

namespace kvf::test {
namespace {

class Encryption : public FaultTest {
 protected:
  static kvferry::Options With(const std::string& encrypt) {
    return Patient({{"secret", "shared"}, {"encrypt", encrypt}});
  }
};
KVF_FOR_EACH_BACKEND(Encryption);

TEST_P(Encryption, OnServesEveryBackendAndEveryKindOfWrite) {
  Agent sender(4 * kMiB, With("auto")), receiver(4 * kMiB, With("on"));
  List many;  // Too long to ride in CONTROL.
  for (uint64_t i = 0; i < 50'000; ++i)
    many.spans.push_back({0, 61 * i, 1 + i % 7});
  for (const Write& write :
       {Write{Span(0, 0), Span(0, 0)}, Write{Span(3, 1), Span(5, 1)},
        Write{Span(0, 60 * kKiB), Span(1, 60 * kKiB)},
        Write{Span(1, 3 * kMiB + 1), Span(0, 3 * kMiB + 1)},
        Write{many, many}}) {
    sender.Refill();
    const Op op = sender.Start(receiver, write);
    ASSERT_TRUE(Succeeds(op));
    EXPECT_TRUE(op.Wait().encrypted);
    receiver.Model(sender, write);
    ASSERT_EQ(receiver.Difference(), "");
  }
}

TEST_P(Encryption, AutoIsOnBetweenHostsAndOffInSharedMemory) {
  Rank sender(PlainCache(), With("auto")), receiver(PlainCache(), With("auto"));
  const Request request = PlainRequest("a", 0, 16);
  const Op send = sender.Offer(request),
           receive = receiver.Receive(request, sender);
  ASSERT_TRUE(Arrives(receive, receiver, request));
  for (const Op& op : {send, receive})
    EXPECT_EQ(op.Wait().encrypted, GetParam() != "shm");
  EXPECT_EQ(sender.Stats().unencrypted_peers, 0U);
}

TEST_P(Encryption, APeerThatDoesNotEncryptIsCountedByAutoAndRefusedByOn) {
  Rank plain(PlainCache(), With("off")), willing(PlainCache(), With("auto")),
      strict(PlainCache(), With("on"));
  EXPECT_TRUE(Moves(willing, plain, PlainRequest("served", 0, 4)));
  EXPECT_EQ(willing.Stats().unencrypted_peers, GetParam() == "shm" ? 0U : 1U);
  const Request request = PlainRequest("refused", 4, 4);
  EXPECT_TRUE(Fails(strict.Receive(request, plain), KVF_UNSUPPORTED,
                    {"encrypt=on", plain.address() + " cannot encrypt"}));
  strict.Offer(request.Renamed("the other way"));
  EXPECT_TRUE(Fails(plain.Receive(request.Renamed("the other way"), strict),
                    KVF_UNSUPPORTED, {strict.address() + " has encrypt=on"}));
  EXPECT_EQ(strict.Stats().bytes_sent, 0U);
}

TEST_P(Encryption, InfoThatWasChangedOnItsWayForcesNoDowngrade) {
  Agent receiver(kMiB, With("auto"));
  const AgentInfo honest = DecodeAgentInfo(receiver.target().info).value();
  const Write write{Span(0, 100), Span(0, 100)};
  Target target = receiver.target();

  AgentInfo swapped = honest;
  swapped.exchange_key = std::string(32, 9);
  target.info = EncodeAgentInfo(swapped, Authenticator("a guess"));
  Agent sender(kMiB, With("auto"));
  EXPECT_TRUE(Refused([&] { sender.Start(target, write); }, KVF_UNAUTHENTICATED,
                      {"changed"}));

  AgentInfo as_released = honest;
  as_released.features.clear();
  as_released.exchange_key.clear();
  target.info = EncodeAgentInfo(as_released);
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_TRUE(
        Fails(sender.Start(target, write), KVF_UNAUTHENTICATED, {"changed"}));
  EXPECT_EQ(receiver.Difference(), "");
}

class Eavesdropper : public FaultTest {
 protected:
  static kvferry::Options Behind(const Proxy& proxy,
                                 const std::string& encrypt) {
    return Patient({{"secret", "shared"},
                    {"encrypt", encrypt},
                    {"chunk_size", "256KiB"},
                    {"listen", proxy.inner_address()},
                    {"advertise", proxy.address()}});
  }

  // Whether the payload, or the notice, can be read on the wire.
  static std::pair<bool, bool> Sees(const std::string& encrypt, uint64_t length,
                                    size_t notice_length) {
    Proxy proxy({.records = true});
    Agent sender(kMiB, Patient({{"secret", "shared"}})),
        receiver(kMiB, Behind(proxy, encrypt));
    sender.Run([](LocalAgent& self) { Paint(77, self.buffer); });
    std::string sample(32, '\0');
    Paint(77, 0, std::as_writable_bytes(std::span(sample)));
    const std::string notice(notice_length, 'n');
    EXPECT_TRUE(Succeeds(sender.Start(
        receiver, {Span(0, length), Span(0, length), {}, "", notice})));
    std::string wire;
    for (const std::string& way : proxy.Recordings()) wire += way;
    EXPECT_GT(wire.size(), length + notice_length);
    return {wire.find(sample) != std::string::npos,
            wire.find(notice.substr(0, 32)) != std::string::npos};
  }
};
INSTANTIATE_TEST_SUITE_P(, Eavesdropper, ::testing::Values("tcp"));

TEST_P(Eavesdropper, ReadsNeitherPayloadNorNotice) {
  for (const auto& [length, notice] :
       {std::pair(kKiB, 100), std::pair(kMiB, 200'000)}) {
    EXPECT_EQ(Sees("off", length, notice), std::pair(true, true));
    EXPECT_EQ(Sees("auto", length, notice), std::pair(false, false));
  }
}

TEST_P(Eavesdropper, WhoPutsInTheInfoOfAnUnencryptedRankReadsNothing) {
  Proxy proxy({.records = true});
  Agent sender(kMiB, Patient({{"secret", "shared"}})),
      meant(kMiB, Patient({{"secret", "shared"}})),
      plain(kMiB, Behind(proxy, "off"));
  Target target = meant.target();
  target.info = plain.target().info;
  const std::string notice(100, 'n');
  EXPECT_TRUE(Fails(
      sender.Start(target, {Span(0, kKiB), Span(0, kKiB), {}, "", notice}),
      KVF_NOT_GRANTED));
  ASSERT_FALSE(proxy.Recordings().empty());
  for (const std::string& way : proxy.Recordings())
    EXPECT_EQ(way.find(notice), std::string::npos);
}

TEST_P(Eavesdropper, WhoChangesAByteFailsTheWriteAndLandsNothingOfThatPiece) {
  for (const uint64_t length : {30 * kKiB, 128 * kKiB}) {
    Proxy proxy({.damages = 20 * kKiB});
    Agent sender(kMiB, Patient({{"secret", "shared"}})),
        receiver(kMiB, Behind(proxy, "auto"));
    EXPECT_TRUE(
        Fails(sender.Start(receiver, {Span(0, length), Span(0, length)}),
              KVF_CORRUPTED, {"does not decrypt"}));
    // The piece after it is sound.
    const Write rest{Span(64 * kKiB, 64 * kKiB), Span(64 * kKiB, 64 * kKiB)};
    ASSERT_TRUE(Lands(sender, receiver, rest));
    EXPECT_EQ(receiver.Difference(), "");
  }
}

TEST_P(Eavesdropper, SeesAChunkThatIsSentAgainUnderAnotherNonce) {
  Proxy proxy({.records = true, .bytes_per_second = 512 * kKiB});
  Agent sender(kMiB, Patient({{"secret", "shared"}})),
      receiver(kMiB, Behind(proxy, "auto"));
  const Op op =
      sender.Start(receiver, {Span(0, 256 * kKiB), Span(0, 256 * kKiB)});
  ASSERT_TRUE(Eventually([&] {
    const auto ways = proxy.Recordings();
    return !ways.empty() && ways[0].size() > 8 * kKiB;
  }));
  proxy.Cut();
  ASSERT_TRUE(Succeeds(op));
  const std::vector<std::string> ways = proxy.Recordings();
  const std::string sample = ways[0].substr(ways[0].find("KVFD") + 64, 32);
  ASSERT_GE(ways.size(), 4U);
  for (size_t i = 1; i < ways.size(); ++i)
    EXPECT_EQ(ways[i].find(sample), std::string::npos);
}

}  // namespace
}  // namespace kvf::test
