#ifndef KVFERRY_TRANSFER_PROTOCOL_AGENT_INFO_H_
#define KVFERRY_TRANSFER_PROTOCOL_AGENT_INFO_H_

#include <cstdint>
#include <string>
#include <vector>

#include "transfer/protocol/messages.h"

namespace kvf {

// Agents of one major version work together. All other change is additive.
inline constexpr uint32_t kMajorVersion = 1;

inline absl::Status OtherVersion(uint32_t version) {
  return Error(KVF_WRONG_VERSION, "the peer speaks protocol version ", version,
               ", and this side version ", kMajorVersion);
}

struct AgentInfo {
  struct BackendAddress {
    std::string name;
    std::string address;
    uint64_t max_message_bytes = 0;
    std::string network;  // Of its device, such as "10.1.0.0/24", if known.
  };

  uint32_t major_version = kMajorVersion;
  std::vector<std::string> features;  // See features.h.
  Incarnation incarnation = 0;
  std::string name;  // "HOST:PORT" or "HOST/PID", for people to read.
  uint64_t chunk_bytes = 0;
  bool checksum = false;
  std::string secret_proof;
  // In order of preference. After those come the further devices of each, which
  // an agent without Feature::kRails never looks at.
  std::vector<BackendAddress> backends;
  // Its public key for this incarnation, if it can encrypt.
  std::string exchange_key;
  bool requires_encryption = false;
  // It has compress=on. With compress=off, it lacks Feature::kCompression.
  bool wants_compression = false;

  std::string host() const { return name.substr(0, name.find_last_of(":/")); }
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_AGENT_INFO_H_
