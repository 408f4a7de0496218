#ifndef KVFERRY_TRANSFER_AGENT_CONFIG_ADDRESS_H_
#define KVFERRY_TRANSFER_AGENT_CONFIG_ADDRESS_H_

#include <string>
#include <string_view>

#include "transfer/agent/config/options.h"
#include "transfer/base/host_port.h"

namespace kvf {

struct OwnAddresses {
  HostPort listen;     // Numeric.
  HostPort advertise;  // As given. Port 0 means the one that is bound.
  // Numeric, and of this host. Backends with ports of their own listen there.
  std::string backend_host;
};

// Looks names up, so it may block. Refuses to leave loopback without a secret.
absl::StatusOr<OwnAddresses> ResolveOwnAddresses(const Options& options);

inline constexpr std::string_view kLoopbackCure =
    "a loopback address reaches only its own host or container, so a peer "
    "elsewhere needs "
    "the option listen, with an address that this side can reach, and a secret";

// Refuses an agent that listens on a loopback address of another host.
absl::Status CheckNotOnOthersLoopback(std::string_view encoded_info);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONFIG_ADDRESS_H_
