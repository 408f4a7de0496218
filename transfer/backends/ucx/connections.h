#ifndef KVFERRY_TRANSFER_BACKENDS_UCX_CONNECTIONS_H_
#define KVFERRY_TRANSFER_BACKENDS_UCX_CONNECTIONS_H_

#include <string>
#include <unordered_map>
#include <vector>

#include "transfer/backends/events.h"
#include "transfer/backends/ucx/worker.h"

namespace kvf::ucx {

// A worker's endpoints: those that we send on, and those that peers opened.
//
// They are made through a listener, so that each is a connection of its own,
// whose end both sides see. Endpoints made from worker addresses are paired by
// their sequence numbers instead: once one side has reconnected, the other's
// next endpoint is paired with a closed one.
class Connections {
 public:
  explicit Connections(EventQueue& events) : events_(events) {}

  // Returns the address that it listens on.
  absl::StatusOr<SocketAddress> Listen(ucp_worker_h worker,
                                       const SocketAddress& host,
                                       PortRange ports);
  // Otherwise the routing table chooses the address and the adapter, and where
  // several are on one network it chooses the same for all.
  void DialFrom(const SocketAddress& host) { source_ = host; }
  absl::StatusOr<EndpointId> Connect(const SocketAddress& peer);
  void Close(EndpointId id);
  // These three close it, in this order.
  void CloseAll();
  // UCX would crash on a request that came from a caller whom its listener had
  // accepted, once that was gone. Returns whether no such caller is left.
  bool HangUpOnCallers();
  void StopListening();

  // Fails once the endpoint has.
  absl::StatusOr<ucp_ep_h> Find(EndpointId id) const;
  // Final once a send has completed.
  std::string Transport(EndpointId id) const;

  // Acts on what UCX has reported, outside its callbacks.
  void Settle();

 private:
  struct Connection {
    Connections* owner;
    EndpointId id;
    bool accepted;
    ucp_ep_h endpoint = nullptr;
    ucs_status_t failure = UCS_OK;
  };

  ucs_status_t ListenAt(const SocketAddress& address);
  void OnRequest(ucp_conn_request_h request);
  absl::StatusOr<EndpointId> Create(ucp_ep_params_t params, bool accepted);

  EventQueue& events_;
  ucp_worker_h worker_ = nullptr;
  std::optional<SocketAddress> source_;
  Handle<ucp_listener, ucp_listener_destroy> listener_;
  std::unordered_map<EndpointId, Connection> connections_;
  std::vector<ucp_conn_request_h> requests_;
  std::vector<EndpointId> failed_;
  std::optional<SocketAddress> listening_;
  bool closing_ = false;
  bool hung_up_ = false;
  EndpointId last_id_ = 0;
};

}  // namespace kvf::ucx

#endif  // KVFERRY_TRANSFER_BACKENDS_UCX_CONNECTIONS_H_
