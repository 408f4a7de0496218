#include "transfer/agent/link/privacy.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transfer/protocol/features.h"

namespace kvf {
namespace {

using ::testing::HasSubstr;

enum Kind : uint8_t { kAuto, kOn, kOff, kReleased };

Identity Make(Kind kind, uint8_t seed) {
  Identity identity{.info = {.name = absl::StrCat("rank", seed),
                             .requires_encryption = kind == kOn}};
  if (kind != kReleased) identity.info.features = Features::All().Names();
  if (kind == kAuto || kind == kOn)
    identity.info.exchange_key =
        identity.key_exchange.emplace(KeyExchange::Seed{seed}).public_key();
  return identity;
}

struct Sides {
  Sides(Kind our_kind, Kind their_kind)
      : ours(Make(our_kind, 1), Make(their_kind, 2).info, serial),
        theirs(Make(their_kind, 2), Make(our_kind, 1).info, serial) {}

  uint64_t serial = 0;
  Privacy ours;
  Privacy theirs;
};

Control Riding() {
  return {.payload_bytes = 7,
          .destination_bytes = 6,
          .header = "header",
          .payload = SharedBytes("payload")};
}

TEST(Privacy, AutoEncryptsExposedRoutesAndOnEncryptsAll) {
  EXPECT_TRUE(Sides(kAuto, kAuto).ours.MustEncrypt(/*route_is_private=*/false));
  EXPECT_FALSE(Sides(kAuto, kAuto).ours.MustEncrypt(true));
  EXPECT_TRUE(Sides(kAuto, kOn).ours.MustEncrypt(true));
  EXPECT_TRUE(Sides(kOn, kAuto).ours.MustEncrypt(true));
  for (const Kind kind : {kOff, kReleased}) {
    const Sides sides(kAuto, kind);
    EXPECT_TRUE(sides.ours.refusal().ok() && sides.ours.is_denied());
    EXPECT_FALSE(sides.ours.MustEncrypt(false) || sides.theirs.is_denied());
  }
}

TEST(Privacy, OnRefusesAPeerThatCannotEncryptByName) {
  EXPECT_THAT(Sides(kOn, kReleased).ours.refusal().message(),
              HasSubstr("rank2 cannot encrypt: it runs an earlier release"));
  EXPECT_THAT(Sides(kOn, kOff).ours.refusal().message(),
              HasSubstr("it has encrypt=off"));
  EXPECT_THAT(Sides(kOn, kOff).theirs.refusal().message(),
              HasSubstr("peer rank1 has encrypt=on"));
  Control plain = Riding();
  EXPECT_EQ(CodeOf(Sides(kOn, kAuto).ours.Admit(1, plain)), KVF_UNSUPPORTED);
}

TEST(Privacy, TakesOnlyKnownTransportsForPrivate) {
  for (const char* name :
       {"shm", "ucx/rc_mlx5", "ucx/dc_mlx5", "ofi/verbs", "ofi/efa"})
    EXPECT_TRUE(Privacy::IsPrivateTransport(name)) << name;
  for (const char* name :
       {"", "tcp", "ucx", "ucx/tcp", "ofi/sockets", "ofi/udp", "novel"})
    EXPECT_FALSE(Privacy::IsPrivateTransport(name)) << name;
}

TEST(Privacy, EncryptsWhatRidesAfreshEachTime) {
  Sides sides(kAuto, kAuto);
  Control first = Riding(), again = Riding();
  sides.ours.Encrypt(1, first);
  sides.ours.Encrypt(1, again);
  EXPECT_NE(first.header.substr(0, 6), again.header.substr(0, 6));
  EXPECT_NE(first.payload.view().substr(0, 7),
            again.payload.view().substr(0, 7));
  ASSERT_EQ(sides.theirs.Admit(1, first), absl::OkStatus());
  EXPECT_EQ(first.header + std::string(first.payload.view()), "headerpayload");
  EXPECT_EQ(CodeOf(sides.theirs.Admit(2, again)), KVF_CORRUPTED);
}

}  // namespace
}  // namespace kvf
