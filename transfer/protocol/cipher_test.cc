#include "transfer/protocol/cipher.h"

#include <gtest/gtest.h>

#include <string>

#include "transfer/protocol/codec.h"

namespace kvf {
namespace {

constexpr ChunkPlace kPlace = {5, 2};
constexpr uint64_t kLength = 2 * kStagePieceBytes + 100;

std::span<std::byte> BytesOf(std::string& text) {
  return std::as_writable_bytes(std::span(text).first(kLength));
}

PairCipher Between(uint8_t ours, uint8_t theirs) {
  return KeyExchange({ours}).With(KeyExchange({theirs}).public_key()).value();
}

std::string Encrypt(const PairCipher& cipher, uint64_t serial) {
  std::string chunk(kLength + kCipherGrowth.Of(kLength), 'k');
  cipher.Encrypting(kPlace, serial)->Apply(BytesOf(chunk), 0, kLength);
  return chunk;
}

bool Decrypts(const PairCipher& cipher, std::string chunk,
              ChunkPlace place = kPlace) {
  return cipher.Decrypting(place)->Undo(BytesOf(chunk), 0, kLength) &&
         chunk.starts_with(std::string(kLength, 'k'));
}

TEST(Cipher, DecryptsOnlyAtTheOtherEndOfThatPair) {
  const std::string chunk = Encrypt(Between(1, 2), 1);
  EXPECT_EQ(chunk.find("kkkkkk"), std::string::npos);
  EXPECT_TRUE(Decrypts(Between(2, 1), chunk));
  EXPECT_FALSE(Decrypts(Between(1, 2), chunk)) << "reflected";
  EXPECT_FALSE(Decrypts(Between(3, 1), chunk));
  EXPECT_TRUE(Decrypts(Between(1, 1), Encrypt(Between(1, 1), 1)));
}

TEST(Cipher, DecryptsOnlyInItsOwnPlace) {
  const std::string chunk = Encrypt(Between(1, 2), 1);
  EXPECT_FALSE(Decrypts(Between(2, 1), chunk, {6, 2}));
  EXPECT_FALSE(Decrypts(Between(2, 1), chunk, {5, 3}));
}

TEST(Cipher, RefusesAnyChangeToTheBytesTheSerialOrATag) {
  const PairCipher receiver = Between(2, 1);
  const std::string chunk = Encrypt(Between(1, 2), 1);
  for (size_t at = 0; at < chunk.size(); at += at < kLength - 4096 ? 4093 : 7) {
    std::string changed = chunk;
    changed[at] ^= 1;
    EXPECT_FALSE(Decrypts(receiver, changed)) << at;
  }
}

TEST(Cipher, RepeatsNoKeyStreamBetweenPiecesOrSerials) {
  const std::string first = Encrypt(Between(1, 2), 1);
  EXPECT_NE(first.substr(0, 16), first.substr(kStagePieceBytes, 16));
  EXPECT_NE(first.substr(0, 16), Encrypt(Between(1, 2), 2).substr(0, 16));
}

TEST(Cipher, TakesPiecesInAnyOrder) {
  std::string chunk(kLength + kCipherGrowth.Of(kLength), 'k');
  const auto stage = Between(1, 2).Encrypting(kPlace, 1);
  stage->Apply(BytesOf(chunk), kStagePieceBytes, kStagePieceBytes + 100);
  stage->Apply(BytesOf(chunk), 0, kStagePieceBytes);
  EXPECT_EQ(chunk, Encrypt(Between(1, 2), 1));
}

TEST(Growth, IsUndoneAndAddsUp) {
  for (const uint64_t pieces : {0, 1, 2, 819, 16384}) {
    for (uint64_t more = 1; more < kStagePieceBytes + 300;
         more += 1 + more / 64) {
      const uint64_t length = (pieces + 1) * kStagePieceBytes + 200 - more;
      if (length == 0 || length > uint64_t{2} << 30) continue;
      EXPECT_EQ(kCipherGrowth.Before(length + kCipherGrowth.Of(length)),
                length);
      const uint64_t compressed = length + kCompressionGrowth.Of(length);
      EXPECT_GE(length + GrowthOf(true, true).Of(length),
                compressed + kCipherGrowth.Of(compressed));
    }
  }
  EXPECT_EQ(kCipherGrowth.Before(40), std::nullopt);
  EXPECT_EQ(kCipherGrowth.Before(kStagePieceBytes + 41), std::nullopt);
}

TEST(KeyExchange, RefusesWhatIsNoKey) {
  for (const std::string& key :
       {std::string(), std::string(31, 'x'), std::string(32, 0)})
    EXPECT_FALSE(KeyExchange({1}).With(key).has_value());
}

TEST(AgentInfo, IsSignedInEveryByte) {
  const Authenticator secret("secret");
  const std::string info =
      EncodeAgentInfo({.incarnation = 1,
                       .chunk_bytes = 256,
                       .exchange_key = KeyExchange({1}).public_key()},
                      secret);
  EXPECT_EQ(DecodeAgentInfo(info).value().exchange_key,
            KeyExchange({1}).public_key());
  EXPECT_TRUE(IsSignedAgentInfo(info, secret));
  EXPECT_FALSE(IsSignedAgentInfo(info, Authenticator("another")));
  for (size_t at = 0; at < info.size(); ++at) {
    std::string changed = info;
    changed[at] ^= 1;
    EXPECT_FALSE(IsSignedAgentInfo(changed, secret)) << at;
    EXPECT_FALSE(IsSignedAgentInfo(info.substr(0, at), secret)) << at;
  }
}

TEST(Rotation, SignsWithTheFirstSecretAndAcceptsAll) {
  const std::vector<std::string> both = {"new", "old"};
  const Authenticator old("old"), rotating = old.RotatedTo(both);
  const Authenticator rotated = rotating.RotatedTo(std::span(both).first(1));
  EXPECT_TRUE(rotating.Verify("text", old.Sign("text")));
  EXPECT_TRUE(rotating.VerifyProof(7, old.Proof(7)));
  EXPECT_EQ(rotating.Sign("text"), Authenticator("new").Sign("text"));
  EXPECT_FALSE(rotated.Verify("text", old.Sign("text")));
  EXPECT_FALSE(rotated.VerifyProof(7, old.Proof(7)));
  EXPECT_TRUE(rotated.HasDigest("header", old.Digest("header")))
      << "a write that has waited";
  EXPECT_FALSE(rotated.HasDigest("another", old.Digest("header")));
}

}  // namespace
}  // namespace kvf
