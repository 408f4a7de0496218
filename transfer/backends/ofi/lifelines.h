#ifndef KVFERRY_TRANSFER_BACKENDS_OFI_LIFELINES_H_
#define KVFERRY_TRANSFER_BACKENDS_OFI_LIFELINES_H_

#include <unordered_map>
#include <utility>
#include <vector>

#include "transfer/backends/backend.h"
#include "transfer/backends/poller.h"
#include "transfer/backends/socket_address.h"

namespace kvf::ofi {

// For a lifeline and the provider's own connection, each way.
inline constexpr Headroom kRoomToConnect = {.descriptors = 4,
                                            .bytes = size_t{4} << 20};

// libfabric gives no notice of a dead peer: a send to one is retried for ever,
// exactly like a send to a slow one. So each endpoint keeps a silent TCP
// connection to its peer, which the peer's kernel refuses or ends on its death.
// A peer with no room for the connections says so on it, and hangs up.
class Lifelines {
 public:
  // Others may add to `poller`, with key 0.
  explicit Lifelines(Poller& poller) : poller_(poller) {}

  // Returns the address that it listens on.
  absl::StatusOr<SocketAddress> Listen(const SocketAddress& host,
                                       PortRange ports);
  absl::Status Attach(EndpointId endpoint, const SocketAddress& peer);
  void Detach(EndpointId endpoint) { Drop(endpoint); }

  // The endpoints whose peers have gone. Each is reported once.
  std::vector<std::pair<EndpointId, absl::Status>> Poll();

 private:
  absl::Status Keep(uint64_t key, UniqueFd socket);
  void Drop(uint64_t key);
  void Accept();

  Poller& poller_;
  SocketAddress host_;
  UniqueFd listener_;
  std::unordered_map<uint64_t, UniqueFd> sockets_;
  uint64_t accepted_ = 0;
};

}  // namespace kvf::ofi

#endif  // KVFERRY_TRANSFER_BACKENDS_OFI_LIFELINES_H_
