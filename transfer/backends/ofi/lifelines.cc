#include "transfer/backends/ofi/lifelines.h"

#include <netinet/tcp.h>

#include <array>
#include <cerrno>
#include <tuple>

#include "transfer/base/text.h"

namespace kvf::ofi {
namespace {

// Keys below this are endpoint ids, and those above are accepted sockets.
constexpr uint64_t kListenerKey = uint64_t{1} << 63;
constexpr int kKeepaliveAfterSeconds = 60;
constexpr Headroom kRoomToAccept = {.descriptors = 2, .bytes = size_t{4} << 20};

UniqueFd NewSocket(const SocketAddress& address) {
  return UniqueFd(socket(address.get()->sa_family,
                         SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

template <typename T>
void SetOption(int socket, int level, int option, const T& value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

// A timeout may only mean a firewall, with the fabric itself working.
bool ProvesDeath(int error) {
  return error == 0 || error == ECONNREFUSED || error == ECONNRESET;
}

absl::Status Gone(int error) {
  return Error(KVF_PEER_LOST, error == 0 ? "the peer closed the connection"
                                         : ErrnoText(error));
}

// Why the peer has ended this lifeline, or OK if it may not have.
absl::Status CauseOfEnd(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
  std::array<char, 256> farewell{};
  if (const ssize_t length = recv(socket, farewell.data(), farewell.size(), 0);
      length > 0) {
    return Error(KVF_RESOURCE_EXHAUSTED,
                 Printable({farewell.data(), static_cast<size_t>(length)}));
  }
  return ProvesDeath(error) ? Gone(error) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<SocketAddress> Lifelines::Listen(const SocketAddress& host,
                                                PortRange ports) {
  host_ = host;
  KVF_RETURN_IF_ERROR(ListenInRange(
      host, ports.first, ports.last,
      [this](const SocketAddress& address) -> absl::StatusOr<bool> {
        listener_ = NewSocket(address);
        if (!listener_.valid()) return SystemError("socket");
        if (address.port() != 0)
          SetOption(listener_.get(), SOL_SOCKET, SO_REUSEADDR, 1);
        if (bind(listener_.get(), address.get(), address.size()) == 0 &&
            listen(listener_.get(), kLongestBacklog) == 0)
          return true;
        if (errno == EADDRINUSE) return false;
        return Invalid("cannot listen: ", ErrnoText(errno));
      }));
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  if (getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&bound),
                  &size) != 0)
    return SystemError("getsockname");
  // Edge-triggered, or a lack of descriptors would keep the loop awake.
  KVF_RETURN_IF_ERROR(
      poller_.Add(listener_.get(), kListenerKey, EPOLLIN | EPOLLET));
  return SocketAddress::FromBytes(&bound, size).value_or(host);
}

absl::Status Lifelines::Attach(EndpointId endpoint, const SocketAddress& peer) {
  UniqueFd socket = NewSocket(peer);
  if (!socket.valid()) return SystemError("socket");
  // The peer may have no route back to the address that the kernel would take.
  SetOption(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  std::ignore = bind(socket.get(), host_.get(), host_.size());
  if (connect(socket.get(), peer.get(), peer.size()) != 0 &&
      errno != EINPROGRESS) {
    return ProvesDeath(errno) ? Gone(errno) : absl::OkStatus();
  }
  // Closing with a reset leaves no port in TIME_WAIT.
  SetOption(socket.get(), SOL_SOCKET, SO_LINGER,
            linger{.l_onoff = 1, .l_linger = 0});
  return Keep(endpoint, std::move(socket));
}

std::vector<std::pair<EndpointId, absl::Status>> Lifelines::Poll() {
  std::vector<std::pair<EndpointId, absl::Status>> gone;
  for (const epoll_event& event : poller_.Ready()) {
    const uint64_t key = event.data.u64;
    if (key == kListenerKey) Accept();
    const auto found = sockets_.find(key);
    if (found == sockets_.end()) continue;
    if (key < kListenerKey) {
      if (absl::Status cause = CauseOfEnd(found->second.get()); !cause.ok())
        gone.emplace_back(key, std::move(cause));
    }
    Drop(key);
  }
  return gone;
}

absl::Status Lifelines::Keep(uint64_t key, UniqueFd socket) {
  // So that the sockets of a host that has vanished are closed in the end.
  SetOption(socket.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket.get(), IPPROTO_TCP, TCP_KEEPIDLE, kKeepaliveAfterSeconds);
  KVF_RETURN_IF_ERROR(poller_.Add(socket.get(), key));
  sockets_[key] = std::move(socket);
  return absl::OkStatus();
}

void Lifelines::Drop(uint64_t key) {
  if (const auto dropped = sockets_.extract(key))
    poller_.Remove(dropped.mapped().get());
}

void Lifelines::Accept() {
  while (true) {
    const absl::Status room =
        RequireHeadroom("cannot accept a connection", kRoomToAccept);
    if (!room.ok()) return TurnAwayCallers(listener_.get(), room.message());
    UniqueFd socket(accept4(listener_.get(), nullptr, nullptr,
                            SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket.valid()) {
      Keep(kListenerKey + ++accepted_, std::move(socket)).IgnoreError();
    } else if (errno != ECONNABORTED) {
      return;
    }
  }
}

}  // namespace kvf::ofi
