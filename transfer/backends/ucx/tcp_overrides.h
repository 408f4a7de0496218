// Takes the place of a few of UCX's socket functions, unless the host loaded
// UCX before this plugin. No setting does their job: UCX's TCP transport
// listens at the first address of an interface, talks only to peers that are
// routed through that interface, and cannot take a port that is in TIME_WAIT.
#ifndef KVFERRY_TRANSFER_BACKENDS_UCX_TCP_OVERRIDES_H_
#define KVFERRY_TRANSFER_BACKENDS_UCX_TCP_OVERRIDES_H_

#include <string>

#include "transfer/backends/socket_address.h"

namespace kvf::ucx {

struct TcpOverrides {
  // UCX takes `host` for the address of `interface`.
  SocketAddress host;
  std::string interface;
  // The index of an interface that holds the address while others carry its
  // packets, or 0.
  unsigned routed_interface = 0;
  bool reuse_ports = false;
  // Set once UCX has been given `host`.
  bool took_effect = false;
};

// The overrides hold on this thread and in this scope, so the host's own use of
// UCX is unaffected.
class TcpScope {
 public:
  explicit TcpScope(TcpOverrides& overrides);
  TcpScope(const TcpScope&) = delete;
  TcpScope& operator=(const TcpScope&) = delete;
  ~TcpScope();

 private:
  TcpOverrides* const outer_;
};

// Whether UCX would choose `host` by itself. Call it outside any scope.
bool IsFirstAddress(const SocketAddress& host, const std::string& interface);

}  // namespace kvf::ucx

#endif  // KVFERRY_TRANSFER_BACKENDS_UCX_TCP_OVERRIDES_H_
