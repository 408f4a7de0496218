#ifndef KVFERRY_TRANSFER_AGENT_CONFIG_ADDRESS_H_
#define KVFERRY_TRANSFER_AGENT_CONFIG_ADDRESS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "transfer/agent/config/options.h"
#include "transfer/base/status.h"

namespace kvf {

struct HostPort {
  std::string host;
  uint16_t port = 0;

  std::string ToString() const;
};

// "host:port", "[::1]:port", or a host alone, whose port is 0. "tcp://" may
// lead.
absl::StatusOr<HostPort> ParseHostPort(std::string_view text);

// The numeric address of a host. It may block.
absl::StatusOr<std::string> LookUp(const std::string& host);

struct OwnAddresses {
  HostPort listen;     // Numeric.
  HostPort advertise;  // As given. Port 0 means the one that is bound.
  std::string backend_host;
};

// Looks names up, so it may block. Refuses to leave loopback without a secret.
absl::StatusOr<OwnAddresses> ResolveOwnAddresses(const Options& options);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONFIG_ADDRESS_H_
