#include "transfer/protocol/authenticator.h"

#include <sodium.h>
#include <xxhash.h>

#include <algorithm>

namespace kvf {
namespace {

using Key = Authenticator::Key;
using Mac = Authenticator::Mac;

// In the order of Purpose.
constexpr std::array<std::string_view, 4> kPurposes = {
    "backend messages", "session plane", "agent info", "port"};
constexpr size_t kMostRetiredKeys = 8;

const uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

Key DeriveKey(std::string_view secret, std::string_view purpose) {
  // This selects the fastest code. The portable kind works if it fails.
  [[maybe_unused]] static const int initialised = sodium_init();
  const std::string input = absl::StrCat("kvferry 1 ", purpose, "\n", secret);
  Key key{};
  crypto_generichash(key.data(), key.size(), BytesOf(input), input.size(),
                     nullptr, 0);
  return key;
}

Mac SignWith(const Key& key, std::string_view bytes) {
  Mac mac{};
  crypto_generichash(mac.data(), mac.size(), BytesOf(bytes), bytes.size(),
                     key.data(), key.size());
  return mac;
}

bool IsSignedByAny(std::span<const Key> keys, std::string_view bytes,
                   std::span<const uint8_t> mac) {
  return mac.size() == sizeof(Mac) &&
         std::ranges::any_of(keys, [&](const Key& key) {
           return crypto_verify_16(SignWith(key, bytes).data(), mac.data()) ==
                  0;
         });
}

std::string StatementOf(Incarnation incarnation) {
  return absl::StrCat("proof ", incarnation);
}

}  // namespace

struct Authenticator::Keys {
  std::array<std::vector<Key>, kPurposes.size()> by_purpose;
  // Of messages, latest first. They only check digests, since a write may have
  // waited through a rotation. Its CONTROL vouches for the digest.
  std::vector<Key> retired;
};

Authenticator::Authenticator(std::string_view secret) {
  if (!secret.empty()) *this = Of(std::array{std::string(secret)});
}

Authenticator Authenticator::RotatedTo(
    std::span<const std::string> secrets) const {
  Authenticator rotated;
  if (secrets.empty()) return rotated;
  auto fresh = std::make_shared<Keys>();
  for (size_t purpose = 0; purpose < kPurposes.size(); ++purpose) {
    for (const std::string& secret : secrets)
      fresh->by_purpose[purpose].push_back(
          DeriveKey(secret, kPurposes[purpose]));
  }
  rotated.keys_ = fresh;
  if (!keyed()) return rotated;
  for (const auto earlier :
       {keys(Purpose::kMessages), std::span(keys_->retired)}) {
    for (const Key& key : earlier) {
      if (fresh->retired.size() < kMostRetiredKeys &&
          std::ranges::count(rotated.keys(Purpose::kMessages), key) == 0)
        fresh->retired.push_back(key);
    }
  }
  return rotated;
}

std::span<const Key> Authenticator::keys(Purpose purpose) const {
  if (!keyed()) return {};
  return keys_->by_purpose[static_cast<size_t>(purpose)];
}

Mac Authenticator::Sign(std::string_view bytes, Purpose purpose) const {
  return keyed() ? SignWith(keys(purpose).front(), bytes) : Mac{};
}

bool Authenticator::Verify(std::string_view bytes, const Mac& mac,
                           Purpose purpose) const {
  return keyed() ? IsSignedByAny(keys(purpose), bytes, mac) : mac == Mac{};
}

std::string Authenticator::Signature(std::string_view bytes,
                                     Purpose purpose) const {
  const Mac mac = Sign(bytes, purpose);
  return {mac.begin(), mac.end()};
}

bool Authenticator::VerifySignature(std::string_view bytes,
                                    std::string_view signature,
                                    Purpose purpose) const {
  Mac mac{};
  if (signature.size() != mac.size()) return false;
  std::ranges::copy(signature, mac.begin());
  return Verify(bytes, mac, purpose);
}

std::string Authenticator::Digest(std::string_view bytes) const {
  if (keyed()) return Signature(bytes, Purpose::kMessages);
  XXH64_canonical_t hash;
  XXH64_canonicalFromHash(&hash, XXH3_64bits(bytes.data(), bytes.size()));
  return {std::begin(hash.digest), std::end(hash.digest)};
}

bool Authenticator::HasDigest(std::string_view bytes,
                              std::string_view digest) const {
  if (!keyed()) return Digest(bytes) == digest;
  return VerifySignature(bytes, digest, Purpose::kMessages) ||
         IsSignedByAny(keys_->retired, bytes, {BytesOf(digest), digest.size()});
}

std::string Authenticator::Proof(Incarnation incarnation) const {
  return keyed() ? Digest(StatementOf(incarnation)) : "";
}

bool Authenticator::VerifyProof(Incarnation incarnation,
                                std::string_view proof) const {
  return keyed() ? VerifySignature(StatementOf(incarnation), proof,
                                   Purpose::kMessages)
                 : proof.empty();
}

}  // namespace kvf
