#include "transfer/agent/link/privacy.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "transfer/protocol/features.h"

namespace kvf {
namespace {

// How UCX's transports and libfabric's providers begin. Any other is exposed.
constexpr std::array<std::string_view, 12> kPrivateTransports = {
    "rc_", "dc_", "ud_", "srd", "verbs", "efa",
    "cxi", "psm", "opx", "shm", "posix", "sysv"};

std::span<std::byte> BytesOf(std::string& text, size_t length) {
  return std::as_writable_bytes(std::span(text).first(length));
}

absl::Status WhyNoPair(const AgentInfo& self, const AgentInfo& peer) {
  if (!self.requires_encryption) {
    return Error(KVF_UNSUPPORTED, "peer ", peer.name, " has encrypt=on, and ",
                 self.name, " does not encrypt");
  }
  return Error(KVF_UNSUPPORTED, self.name, " has encrypt=on, and peer ",
               peer.name, " cannot encrypt: ",
               Features::FromNames(peer.features).Has(Feature::kEncryption)
                   ? "it has encrypt=off"
                   : "it runs an earlier release of kvferry");
}

}  // namespace

Privacy::Privacy(const Identity& self, const AgentInfo& peer,
                 uint64_t& last_serial)
    : last_serial_(last_serial),
      wanted_(self.key_exchange.has_value()),
      required_(self.info.requires_encryption || peer.requires_encryption) {
  if (self.key_exchange) cipher_ = self.key_exchange->With(peer.exchange_key);
  if (required_ && !cipher_) refusal_ = WhyNoPair(self.info, peer);
}

bool Privacy::IsPrivateTransport(std::string_view name) {
  name.remove_prefix(name.find('/') + 1);
  return std::ranges::any_of(
      kPrivateTransports,
      [name](std::string_view start) { return name.starts_with(start); });
}

bool Privacy::ConfirmPeerCanEncrypt() {
  if (!is_denied()) return true;
  refusal_ = Error(KVF_UNAUTHENTICATED,
                   "the peer can encrypt, but its info was changed on its way "
                   "to say that it cannot");
  return false;
}

void Privacy::Encrypt(TransferId transfer, Control& control) {
  const auto encrypt = [&](uint64_t chunk, std::string_view plain) {
    std::string bytes(plain.size() + kCipherGrowth.Of(plain.size()), '\0');
    std::ranges::copy(plain, bytes.begin());
    Encrypting({transfer, chunk})
        ->Apply(BytesOf(bytes, plain.size()), 0, plain.size());
    return bytes;
  };
  control.encrypted = true;
  if (!control.header.empty())
    control.header = encrypt(ChunkPlace::kRidingHeader, control.header);
  if (control.payload)
    control.payload = SharedBytes(encrypt(0, control.payload.view()));
}

absl::Status Privacy::Admit(TransferId transfer, Control& control) const {
  KVF_RETURN_IF_ERROR(refusal_);
  if (!control.encrypted) {
    return required_ ? Error(KVF_UNSUPPORTED, "the write is not encrypted")
                     : absl::OkStatus();
  }
  if (!cipher_) return Error(KVF_UNSUPPORTED, "this side does not encrypt");
  // The codec has checked the sizes.
  const auto decrypt = [&](uint64_t chunk, uint64_t length,
                           std::string& bytes) {
    if (!Decrypting({transfer, chunk})
             ->Undo(BytesOf(bytes, length), 0, length)) {
      return Error(KVF_CORRUPTED,
                   "the write was changed on its way, and does not decrypt");
    }
    bytes.resize(length);
    return absl::OkStatus();
  };
  if (!control.header.empty()) {
    KVF_RETURN_IF_ERROR(decrypt(ChunkPlace::kRidingHeader,
                                control.header_bytes(), control.header));
  }
  if (!control.payload) return absl::OkStatus();
  std::string payload(control.payload.view());
  KVF_RETURN_IF_ERROR(decrypt(0, control.payload_bytes, payload));
  control.payload = SharedBytes(std::move(payload));
  return absl::OkStatus();
}

}  // namespace kvf
