#ifndef KVFERRY_TRANSFER_PROTOCOL_AUTHENTICATOR_H_
#define KVFERRY_TRANSFER_PROTOCOL_AUTHENTICATOR_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transfer/protocol/messages.h"

namespace kvf {

// Signs with the first of the cluster's secrets, and accepts all of them. It
// never changes, so it is thread-safe, and a copy is cheap.
class Authenticator {
 public:
  using Key = std::array<uint8_t, 32>;
  using Mac = std::array<uint8_t, 16>;

  // Each has keys of its own, so that nothing signed for one serves another.
  enum class Purpose : uint8_t { kMessages, kSessionPlane, kInfo, kPort };

  // With no secret, or an empty one, it signs nothing.
  Authenticator() = default;
  explicit Authenticator(std::string_view secret);
  static Authenticator Of(std::span<const std::string> secrets) {
    return Authenticator().RotatedTo(secrets);
  }
  Authenticator RotatedTo(std::span<const std::string> secrets) const;

  bool keyed() const { return keys_ != nullptr; }
  // One for each secret, in their order.
  std::span<const Key> keys(Purpose purpose) const;

  // All zeros without a secret.
  Mac Sign(std::string_view bytes, Purpose purpose = Purpose::kMessages) const;
  bool Verify(std::string_view bytes, const Mac& mac,
              Purpose purpose = Purpose::kMessages) const;
  // The same, for a MAC that travels as text.
  std::string Signature(std::string_view bytes, Purpose purpose) const;
  bool VerifySignature(std::string_view bytes, std::string_view signature,
                       Purpose purpose) const;

  // Ties a streamed header to its CONTROL: a MAC, or else a plain hash.
  std::string Digest(std::string_view bytes) const;
  bool HasDigest(std::string_view bytes, std::string_view digest) const;
  // Lets a peer see a wrong secret before it sends anything. Empty without one.
  std::string Proof(Incarnation incarnation) const;
  bool VerifyProof(Incarnation incarnation, std::string_view proof) const;

 private:
  struct Keys;

  std::shared_ptr<const Keys> keys_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_AUTHENTICATOR_H_
