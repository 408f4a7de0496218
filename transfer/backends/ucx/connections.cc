#include "transfer/backends/ucx/connections.h"

#include <fcntl.h>

#include <array>
#include <bit>
#include <filesystem>
#include <new>
#include <span>
#include <utility>

#include "absl/strings/numbers.h"
#include "transfer/base/unique_fd.h"

namespace kvf::ucx {
namespace {

absl::Status Broken(ucs_status_t status) {
  KVF_RETURN_IF_ERROR(
      RequireHeadroom("the UCX connection failed", kRoomToConnect));
  return Failure(KVF_PEER_LOST,
                 status == UCS_ERR_REJECTED
                     ? "the peer refused the UCX connection, as it does when "
                       "it lacks descriptors or memory"
                     : "the UCX connection failed",
                 status);
}

void ForceClose(ucp_ep_h endpoint) {
  if (endpoint == nullptr) return;
  const ucp_request_param_t forced = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                      .flags = UCP_EP_CLOSE_FLAG_FORCE};
  ucs_status_ptr_t request = ucp_ep_close_nbx(endpoint, &forced);
  if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
}

bool IsBoundTo(int socket, const SocketAddress& address) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&storage), &size) != 0)
    return false;
  const auto bound = SocketAddress::FromBytes(&storage, size);
  return bound && bound->SameHost(address) && bound->port() == address.port();
}

// An endpoint also has lanes that only set it up or keep it alive.
int Importance(std::string_view transport) {
  if (transport == "tcp") return 1;
  return transport.starts_with("ud") ? 2 : 3;
}

}  // namespace

absl::StatusOr<SocketAddress> Connections::Listen(ucp_worker_h worker,
                                                  const SocketAddress& host,
                                                  PortRange ports) {
  worker_ = worker;
  KVF_RETURN_IF_ERROR(ListenInRange(
      host, ports.first, ports.last,
      [this](const SocketAddress& address) -> absl::StatusOr<bool> {
        const ucs_status_t status = ListenAt(address);
        if (status == UCS_OK || status == UCS_ERR_BUSY) return status == UCS_OK;
        return Failure(KVF_UNSUPPORTED, "UCX cannot listen", status);
      }));
  ucp_listener_attr_t bound = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
  const ucs_status_t status = ucp_listener_query(listener_.get(), &bound);
  const auto address =
      SocketAddress::FromBytes(&bound.sockaddr, sizeof bound.sockaddr);
  if (status == UCS_OK && address) return *(listening_ = address);
  return Failure(KVF_UNSUPPORTED, "UCX cannot listen", status);
}

ucs_status_t Connections::ListenAt(const SocketAddress& address) {
  const ucp_listener_params_t params = {
      .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                    UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
      .sockaddr = {address.get(), address.size()},
      .conn_handler = {[](ucp_conn_request_h request, void* self) {
                         static_cast<Connections*>(self)->OnRequest(request);
                       },
                       this},
  };
  ucp_listener_h listener = nullptr;
  const ucs_status_t status = ucp_listener_create(worker_, &params, &listener);
  if (status == UCS_OK) listener_.reset(listener);
  return status;
}

// No exception may pass through UCX.
void Connections::OnRequest(ucp_conn_request_h request) try {
  requests_.push_back(request);
} catch (const std::bad_alloc&) {
  ucp_listener_reject(listener_.get(), request);
}

absl::StatusOr<EndpointId> Connections::Connect(const SocketAddress& peer) {
  KVF_RETURN_IF_ERROR(RequireHeadroom("cannot connect", kRoomToConnect));
  ucp_ep_params_t params = {
      .field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
      .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
      .sockaddr = {peer.get(), peer.size()}};
  if (source_) {
    params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
    params.local_sockaddr = {source_->get(), source_->size()};
  }
  return Create(params, /*accepted=*/false);
}

absl::StatusOr<EndpointId> Connections::Create(ucp_ep_params_t params,
                                               bool accepted) {
  const EndpointId id = ++last_id_;
  // So that the error handler allocates nothing.
  failed_.reserve(std::bit_ceil(failed_.size() + connections_.size() + 1));
  Connection& connection = connections_[id] = {this, id, accepted};
  params.field_mask |=
      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler = {
      [](void* argument, ucp_ep_h /*endpoint*/, ucs_status_t status) {
        auto& failed = *static_cast<Connection*>(argument);
        failed.failure = status;
        failed.owner->failed_.push_back(failed.id);
      },
      &connection};
  const ucs_status_t status =
      ucp_ep_create(worker_, &params, &connection.endpoint);
  if (status == UCS_OK) return id;
  connections_.erase(id);
  return Broken(status);
}

void Connections::Close(EndpointId id) {
  if (const auto closed = connections_.extract(id))
    ForceClose(closed.mapped().endpoint);
}

void Connections::CloseAll() {
  closing_ = true;
  while (!connections_.empty()) Close(connections_.begin()->first);
}

bool Connections::HangUpOnCallers() {
  if (!listening_) return true;
  int sockets = 0;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    int number = -1;
    if (!absl::SimpleAtoi(entry.path().filename().native(), &number) ||
        !IsBoundTo(number, *listening_))
      continue;
    // By now the number may be another's, which a copy's cannot become.
    const UniqueFd copy(fcntl(number, F_DUPFD_CLOEXEC, 0));
    if (!IsBoundTo(copy.get(), *listening_)) continue;
    shutdown(copy.get(), SHUT_RDWR);
    ++sockets;
  }
  const bool was_listening = !std::exchange(hung_up_, true);
  return sockets <= 1 && !was_listening;
}

void Connections::StopListening() {
  for (ucp_conn_request_h request : std::exchange(requests_, {}))
    ucp_listener_reject(listener_.get(), request);
  listener_.reset();
}

absl::StatusOr<ucp_ep_h> Connections::Find(EndpointId id) const {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return EndpointClosed();
  if (found->second.failure != UCS_OK) return Broken(found->second.failure);
  return found->second.endpoint;
}

std::string Connections::Transport(EndpointId id) const {
  const absl::StatusOr<ucp_ep_h> endpoint = Find(id);
  std::array<ucp_transport_entry_t, 64> lanes{};
  ucp_ep_attr_t attributes = {
      .field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
      .transports = {lanes.data(), static_cast<unsigned>(lanes.size()),
                     sizeof lanes[0]}};
  if (!endpoint.ok() || ucp_ep_query(*endpoint, &attributes) != UCS_OK)
    return "";
  std::string_view best;
  for (const ucp_transport_entry_t& lane :
       std::span(lanes).first(attributes.transports.num_entries)) {
    if (*lane.device_name == '\0') continue;  // The connection manager's.
    const std::string_view name = lane.transport_name;
    if (best.empty() || Importance(name) > Importance(best)) best = name;
  }
  return std::string(best);
}

void Connections::Settle() {
  while (!requests_.empty()) {
    ucp_conn_request_h request = requests_.back();
    const bool has_room = !closing_ && RequireHeadroom("", kRoomToConnect).ok();
    requests_.pop_back();
    if (!has_room) {
      ucp_listener_reject(listener_.get(), request);
      continue;
    }
    // UCX refuses the peer if this fails, and the peer reports that.
    Create({.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
            .conn_request = request},
           /*accepted=*/true)
        .IgnoreError();
  }
  while (!failed_.empty()) {
    const auto found = connections_.find(failed_.back());
    failed_.pop_back();
    if (found == connections_.end()) continue;
    Connection& connection = found->second;
    ForceClose(std::exchange(connection.endpoint, nullptr));
    if (connection.accepted) {
      connections_.erase(found);
    } else {
      events_.EndpointFailed(connection.id, Broken(connection.failure));
    }
  }
}

}  // namespace kvf::ucx
