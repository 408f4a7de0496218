#ifndef KVFERRY_TRANSFER_BACKENDS_UCX_WORKER_H_
#define KVFERRY_TRANSFER_BACKENDS_UCX_WORKER_H_

#include <ucp/api/ucp.h>

#include <memory>
#include <string_view>

#include "transfer/backends/backend.h"
#include "transfer/backends/socket_address.h"
#include "transfer/backends/ucx/settings.h"
#include "transfer/backends/ucx/tcp_overrides.h"
#include "transfer/base/shortage.h"

namespace kvf::ucx {

template <auto Destroy>
struct Deleter {
  void operator()(auto* handle) const { Destroy(handle); }
};
template <typename T, auto Destroy>
using Handle = std::unique_ptr<T, Deleter<Destroy>>;

// For a connection each way. UCX says only "input/output error" when it runs
// short, and aborts if it cannot grow some of its pools.
inline constexpr Headroom kRoomToConnect = {.descriptors = 6,
                                            .bytes = size_t{16} << 20};

absl::Status Failure(kvf_code code, std::string_view what, ucs_status_t status);

// A tuned UCP context, and its one worker.
class Worker {
 public:
  absl::Status Open(const BackendConfig& config, const SocketAddress& host);

  // For the calls in which UCX listens, or chooses an endpoint's transports.
  TcpScope OverrideTcp() { return TcpScope(overrides_); }
  // Whether connections must be dialled from the backend's own address. A peer
  // seeks the TCP transport at the address that they come from.
  bool needs_own_source() const { return needs_own_source_; }

  ucp_context_h context() const { return context_.get(); }
  ucp_worker_h get() const { return worker_.get(); }
  // -1 if the worker must be polled.
  int wait_fd() const { return wait_fd_; }
  // Ends all of the worker's ops, and keeps the context and its registrations.
  void Stop() { worker_.reset(); }

 private:
  // Among the process's open workers, from first to last.
  struct Counted {
    Counted();
    Counted(const Counted&) = delete;
    Counted& operator=(const Counted&) = delete;
    ~Counted();
  };

  // Returns false if the port of `host` is in use.
  absl::StatusOr<bool> Start(const Host& host);

  Counted counted_;
  TcpOverrides overrides_;
  bool needs_own_source_ = false;
  Handle<ucp_context, ucp_cleanup> context_;
  Handle<ucp_worker, ucp_worker_destroy> worker_;
  int wait_fd_ = -1;
};

}  // namespace kvf::ucx

#endif  // KVFERRY_TRANSFER_BACKENDS_UCX_WORKER_H_
