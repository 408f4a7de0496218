#ifndef KVFERRY_TRANSFER_AGENT_LINK_PRIVACY_H_
#define KVFERRY_TRANSFER_AGENT_LINK_PRIVACY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "transfer/agent/link/identity.h"

namespace kvf {

// Whether writes to one peer are encrypted, and the keys that they take. Loop
// thread only.
class Privacy {
 public:
  // `last_serial` is the agent's, since the keys outlive a peer that is
  // forgotten, and no nonce may repeat.
  Privacy(const Identity& self, const AgentInfo& peer, uint64_t& last_serial);

  // RDMA and shared memory, given a rail's name such as "ucx/rc_mlx5".
  static bool IsPrivateTransport(std::string_view name);

  // Why nothing may pass between the two, or OK.
  const absl::Status& refusal() const { return refusal_; }
  bool can_encrypt() const { return cipher_.has_value(); }
  // This side would encrypt, but the peer does not.
  bool is_denied() const { return wanted_ && !cipher_; }
  bool MustEncrypt(bool route_is_private) const {
    return cipher_ && (required_ || !route_is_private);
  }
  // A signed message has shown that the peer can encrypt. If its info said
  // otherwise, this sets the refusal and returns false.
  bool ConfirmPeerCanEncrypt();

  // These three are for when it can encrypt.
  std::shared_ptr<const ChunkStage> Encrypting(ChunkPlace place) {
    return cipher_.value().Encrypting(place, ++last_serial_);
  }
  std::shared_ptr<const ChunkStage> Decrypting(ChunkPlace place) const {
    return cipher_.value().Decrypting(place);
  }
  // What rides in CONTROL.
  void Encrypt(TransferId transfer, Control& control);

  // Decrypts what rides in CONTROL, or refuses the write.
  absl::Status Admit(TransferId transfer, Control& control) const;

 private:
  uint64_t& last_serial_;
  bool wanted_;
  bool required_;
  std::optional<PairCipher> cipher_;
  absl::Status refusal_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_PRIVACY_H_
