#include "transfer/protocol/cipher.h"

#include <sodium.h>

#include <algorithm>
#include <cstring>

namespace kvf {
namespace {

using Key = std::array<uint8_t, crypto_aead_aegis128l_KEYBYTES>;
using Nonce = std::array<uint64_t, 2>;  // The serial, and the piece's number.
static_assert(sizeof(Nonce) == crypto_aead_aegis128l_NPUBBYTES);
static_assert(kCipherGrowth.per_piece == crypto_aead_aegis128l_ABYTES);

template <typename T>
const uint8_t* BytesOf(const T& value) {
  return reinterpret_cast<const uint8_t*>(&value);
}

// The bytes stay where they are. After them come the serial and the tags.
class CipherStage final : public ChunkStage {
 public:
  CipherStage(const std::array<uint8_t, 32>& session_key, ChunkPlace place,
              uint64_t serial)
      : place_(place), serial_(serial) {
    std::copy_n(session_key.begin(), key_.size(), key_.begin());
  }

  void Apply(std::span<std::byte> chunk, uint64_t offset,
             uint64_t length) const override {
    if (offset == 0)
      std::memcpy(chunk.data() + chunk.size(), &serial_, sizeof serial_);
    const Context context = {place_.transfer, place_.chunk, chunk.size()};
    for (uint64_t at = offset; at < offset + length; at += kStagePieceBytes) {
      const Piece piece = PieceAt(chunk, at, serial_);
      crypto_aead_aegis128l_encrypt_detached(
          piece.bytes, piece.tag, nullptr, piece.bytes, piece.length,
          BytesOf(context), sizeof context, nullptr, BytesOf(piece.nonce),
          key_.data());
    }
  }

  bool Undo(std::span<std::byte> chunk, uint64_t offset,
            uint64_t length) const override {
    uint64_t serial = 0;
    std::memcpy(&serial, chunk.data() + chunk.size(), sizeof serial);
    const Context context = {place_.transfer, place_.chunk, chunk.size()};
    for (uint64_t at = offset; at < offset + length; at += kStagePieceBytes) {
      const Piece piece = PieceAt(chunk, at, serial);
      if (crypto_aead_aegis128l_decrypt_detached(
              piece.bytes, nullptr, piece.bytes, piece.length, piece.tag,
              BytesOf(context), sizeof context, BytesOf(piece.nonce),
              key_.data()) != 0)
        return false;
    }
    return true;
  }

 private:
  using Context = std::array<uint64_t, 3>;

  struct Piece {
    uint8_t* bytes;
    uint64_t length;
    uint8_t* tag;
    Nonce nonce;
  };

  static Piece PieceAt(std::span<std::byte> chunk, uint64_t offset,
                       uint64_t serial) {
    auto* bytes = reinterpret_cast<uint8_t*>(chunk.data());
    return {bytes + offset,
            std::min(kStagePieceBytes, chunk.size() - offset),
            bytes + chunk.size() + kCipherGrowth.Of(offset),
            {serial, offset / kStagePieceBytes}};
  }

  Key key_{};
  ChunkPlace place_;
  uint64_t serial_;
};

}  // namespace

std::shared_ptr<const ChunkStage> PairCipher::Encrypting(
    ChunkPlace place, uint64_t serial) const {
  return std::make_shared<CipherStage>(outgoing_, place, serial);
}

std::shared_ptr<const ChunkStage> PairCipher::Decrypting(
    ChunkPlace place) const {
  return std::make_shared<CipherStage>(incoming_, place, 0);
}

KeyExchange::KeyExchange(const Seed& seed) {
  crypto_kx_seed_keypair(public_.data(), secret_.data(), seed.data());
}

std::optional<PairCipher> KeyExchange::With(std::string_view peers_key) const {
  std::array<uint8_t, crypto_kx_PUBLICKEYBYTES> theirs{};
  if (peers_key.size() != theirs.size()) return std::nullopt;
  std::ranges::copy(peers_key, theirs.begin());
  const auto derive = public_ < theirs ? crypto_kx_client_session_keys
                                       : crypto_kx_server_session_keys;
  PairCipher cipher;
  if (derive(cipher.incoming_.data(), cipher.outgoing_.data(), public_.data(),
             secret_.data(), theirs.data()) != 0)
    return std::nullopt;
  // An agent that writes to itself has one direction.
  if (public_ == theirs) cipher.incoming_ = cipher.outgoing_;
  return cipher;
}

}  // namespace kvf
