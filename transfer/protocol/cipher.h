// Encryption between two agents: libsodium's key exchange (X25519 and BLAKE2b),
// and its AEGIS-128L. docs/security.md has the format.
#ifndef KVFERRY_TRANSFER_PROTOCOL_CIPHER_H_
#define KVFERRY_TRANSFER_PROTOCOL_CIPHER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "transfer/plan/chunk_stage.h"
#include "transfer/protocol/messages.h"

namespace kvf {

// A serial number, and a tag for each piece.
inline constexpr Growth kCipherGrowth = {.per_chunk = 8, .per_piece = 32};

// The most that a write's stages add to a chunk.
constexpr Growth GrowthOf(bool compressed, bool encrypted) {
  return (compressed ? kCompressionGrowth : Growth())
      .Then(encrypted ? kCipherGrowth : Growth());
}

// What some encrypted bytes are. They decrypt as nothing else, and at no other
// length.
struct ChunkPlace {
  // In place of a chunk's number: the header that rides in CONTROL.
  static constexpr uint64_t kRidingHeader = UINT64_MAX;

  TransferId transfer = 0;
  uint64_t chunk = 0;
};

// The keys of one pair of incarnations, one for each direction.
class PairCipher {
 public:
  // `serial` must never be given twice for one pair: it makes the nonces.
  std::shared_ptr<const ChunkStage> Encrypting(ChunkPlace place,
                                               uint64_t serial) const;
  std::shared_ptr<const ChunkStage> Decrypting(ChunkPlace place) const;

 private:
  friend class KeyExchange;

  std::array<uint8_t, 32> incoming_{};
  std::array<uint8_t, 32> outgoing_{};
};

// One incarnation's half of every pair's keys.
class KeyExchange {
 public:
  using Seed = std::array<uint8_t, 32>;

  explicit KeyExchange(const Seed& seed);

  std::string public_key() const { return {public_.begin(), public_.end()}; }
  // Nothing, if `peers_key` is no public key.
  std::optional<PairCipher> With(std::string_view peers_key) const;

 private:
  std::array<uint8_t, 32> public_{};
  std::array<uint8_t, 32> secret_{};
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_CIPHER_H_
