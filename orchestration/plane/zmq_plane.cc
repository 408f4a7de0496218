#include "orchestration/plane/zmq_plane.h"

#include <sodium.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>
#include <zmq.hpp>

#include "orchestration/plane/listener.h"
#include "orchestration/plane/name_resolver.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"
#include "transfer/base/thread.h"
#include "transfer/base/unique_fd.h"
#include "transfer/plan/limits.h"
#include "transfer/protocol/authenticator.h"

namespace kvf {
namespace {

constexpr int64_t kLongestMessage = 1 << 20;
constexpr int kQueuedToSend = 16384;
constexpr int kQueuedToRead = 256;
constexpr int kMessagesPerTurn = 128;
constexpr uint64_t kResolverId = 0;
constexpr uint64_t kListenerId = UINT64_MAX;

// ZeroMQ aborts if it cannot start its two threads, open their descriptors or
// allocate, so the room for that is checked first.
constexpr Headroom kRoomToOpen = {
    .descriptors = 12, .bytes = size_t{4} << 20, .threads = 2};
constexpr Headroom kRoomToDial = {.descriptors = 4, .bytes = size_t{1} << 20};
// The most that any backend asks for, to connect both ways.
constexpr Headroom kRoomForPeer = {.descriptors = 8, .bytes = size_t{16} << 20};

struct CurveKeys {
  std::string secret_key;
  std::string public_key;
};

// Every rank derives the same pair, so holding it proves holding the secret.
CurveKeys DeriveKeys(std::string_view secret) {
  const Authenticator::Key secret_key =
      Authenticator::DeriveKey(secret, "session plane");
  Authenticator::Key public_key{};
  crypto_scalarmult_base(public_key.data(), secret_key.data());
  return {{secret_key.begin(), secret_key.end()},
          {public_key.begin(), public_key.end()}};
}

// Readies a socket for a numeric address, and returns that as an endpoint.
std::string Prepare(zmq::socket_t& socket, const HostPort& address) {
  socket.set(zmq::sockopt::ipv6, address.host.find(':') != std::string::npos);
  return "tcp://" + address.ToString();
}

// Even a call that never waits polls a descriptor, which a profiler's signal
// can interrupt. Giving up between two frames would shift all later ones.
template <typename Call>
bool Uninterrupted(const Call& call) {
  while (call() < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

template <typename Call>
void Must(const Call& call) {
  if (!Uninterrupted(call)) throw zmq::error_t();
}

// `attach` is zmq_bind or zmq_connect.
void Attach(int (*attach)(void*, const char*), zmq::socket_t& socket,
            const std::string& endpoint) {
  Must([&] { return attach(socket.handle(), endpoint.c_str()); });
}

absl::Status Failure(const std::string& what, const zmq::error_t& error) {
  return IsShortage(error.num()) ? SystemError(what, error.num())
                                 : Invalid(what, ": ", error.what());
}

bool TrySend(zmq::socket_t& socket, std::string_view bytes, bool more = false) {
  return Uninterrupted([&] {
    return zmq_send(socket.handle(), bytes.data(), bytes.size(),
                    ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0));
  });
}

// All frames of the next message, up to a few. Empty if there is none.
std::vector<zmq::message_t> TryReceive(zmq::socket_t& socket) {
  std::vector<zmq::message_t> frames;
  for (bool more = true; more;) {
    zmq::message_t frame;
    const auto receive = [&] {
      return zmq_msg_recv(frame.handle(), socket.handle(), ZMQ_DONTWAIT);
    };
    if (!Uninterrupted(receive)) break;
    more = frame.more();
    if (frames.size() < 8) frames.push_back(std::move(frame));
  }
  return frames;
}

class ZmqPlane final : public Plane {
 public:
  ZmqPlane(std::string_view secret, Listener listener)
      : epoll_(epoll_create1(EPOLL_CLOEXEC)), listener_(std::move(listener)) {
    if (!epoll_.valid() || resolver_.wait_fd() < 0) throw zmq::error_t();
    WatchFd(resolver_.wait_fd(), kResolverId);
    context_.set(zmq::ctxopt::max_sockets, 4 * kMaxPeers + 8);
    context_.set(zmq::ctxopt::blocky, 0);
    if (!secret.empty()) keys_ = DeriveKeys(secret);
  }

  uint16_t Listen(const HostPort& listen) {
    zmq::socket_t router = NewSocket(zmq::socket_type::router);
    router.set(zmq::sockopt::router_mandatory, true);
    router.set(zmq::sockopt::router_handover, true);
    router.set(zmq::sockopt::use_fd, listener_.socket());
    if (keys_) {
      zmq::socket_t gate(context_, zmq::socket_type::rep);
      Attach(zmq_bind, gate, "inproc://zeromq.zap.01");
      Add(Role::kGate, {}, std::move(gate));
      router.set(zmq::sockopt::curve_server, true);
      router.set(zmq::sockopt::curve_secretkey, keys_->secret_key);
    }
    for (const int fd : {listener_.socket(), listener_.timer()})
      WatchFd(fd, kListenerId, EPOLLIN | EPOLLET);
    Attach(zmq_bind, router, Prepare(router, listen));
    listener_.HandOver();
    const uint16_t port = ParseHostPort(router.get(zmq::sockopt::last_endpoint))
                              .value_or(listen)
                              .port;
    router_ = Add(Role::kRouter, {}, std::move(router));
    return port;
  }

  absl::Status Dial(const std::string& address) override try {
    KVF_ASSIGN_OR_RETURN(const HostPort peer, ParseHostPort(address));
    KVF_RETURN_IF_ERROR(
        RequireHeadroom("cannot dial " + Quoted(address), kRoomToDial));
    const bool numeric = NameResolver::IsNumeric(peer.host);
    if (!numeric) KVF_RETURN_IF_ERROR(resolver_.Start(address, peer));
    zmq::socket_t dealer = NewSocket(zmq::socket_type::dealer);
    dealer.set(zmq::sockopt::reconnect_ivl, 50);
    dealer.set(zmq::sockopt::connect_timeout, 2000);
    if (keys_) {
      dealer.set(zmq::sockopt::curve_serverkey, keys_->public_key);
      dealer.set(zmq::sockopt::curve_publickey, keys_->public_key);
      dealer.set(zmq::sockopt::curve_secretkey, keys_->secret_key);
    }
    const std::string watch = absl::StrCat("inproc://watch-", last_id_);
    constexpr int kEvents =
        ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
        ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
        ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;
    zmq::socket_t monitor(context_, zmq::socket_type::pair);
    ++last_id_;
    Must([&] {
      return zmq_socket_monitor(dealer.handle(), watch.c_str(), kEvents);
    });
    Attach(zmq_connect, monitor, watch);
    if (numeric) Attach(zmq_connect, dealer, Prepare(dealer, peer));
    lines_[address] = {Add(Role::kDealer, address, std::move(dealer)),
                       Add(Role::kMonitor, address, std::move(monitor)), peer};
    return absl::OkStatus();
  } catch (const zmq::error_t& error) {
    return Failure("cannot dial " + Quoted(address), error);
  }

  ~ZmqPlane() override {
    while (!lines_.empty()) Drop(lines_.begin()->first);
  }

  void HangUp(const std::string& address) override { Drop(address); }

  void SendToDialled(const std::string& address,
                     std::string_view bytes) override {
    const auto line = lines_.find(address);
    if (line == lines_.end()) return;
    if (!TrySend(sockets_.at(line->second.dealer).socket, bytes))
      line->second.unsent = bytes;
    unchecked_.insert(line->second.dealer);
  }

  void SendToCaller(const std::string& route, std::string_view bytes) override {
    zmq::socket_t& router = sockets_.at(router_).socket;
    if (TrySend(router, route, true)) TrySend(router, bytes);
    unchecked_.insert(router_);
  }

  bool Poll(Handler& handler) override {
    std::array<epoll_event, 64> ready{};
    const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), 0);
    for (int i = 0; i < count; ++i) unchecked_.insert(ready[i].data.u64);
    bool moved = false;
    if (unchecked_.erase(kListenerId) > 0) listener_.Check();
    if (unchecked_.erase(kResolverId) > 0) {
      for (const NameResolver::Answer& answer : resolver_.Take())
        OnResolved(answer, handler);
    }
    for (const uint64_t id : std::exchange(unchecked_, {})) {
      int taken = 0;
      while (taken < kMessagesPerTurn && ReadOne(id, handler)) ++taken;
      if (taken == kMessagesPerTurn) unchecked_.insert(id);
      moved = moved || taken > 0;
    }
    return moved;
  }

  int wait_fd() const override { return epoll_.get(); }
  bool needs_poll() const override { return !unchecked_.empty(); }
  absl::Status CheckRoomForPeer() const override {
    return RequireHeadroom("no room for a peer's connections", kRoomForPeer);
  }

 private:
  enum class Role : uint8_t { kRouter, kGate, kDealer, kMonitor, kProbe };

  struct Socket {
    Role role;
    std::string address;
    zmq::socket_t socket;
  };
  struct Line {
    uint64_t dealer;
    uint64_t monitor;
    HostPort peer;         // Numeric, once it is resolved.
    uint64_t probe = 0;    // See Probe.
    bool greeted = false;  // The probe has reached a ZeroMQ socket.
    int failed_handshakes = 0;
    std::string unsent;  // Sent as soon as the name is resolved.
  };

  zmq::socket_t NewSocket(zmq::socket_type type) {
    zmq::socket_t socket(context_, type);
    socket.set(zmq::sockopt::maxmsgsize, kLongestMessage);
    socket.set(zmq::sockopt::sndhwm, kQueuedToSend);
    socket.set(zmq::sockopt::rcvhwm, kQueuedToRead);

    // These clear away connections whose other end vanished without a reset.
    socket.set(zmq::sockopt::tcp_keepalive, 1);
    socket.set(zmq::sockopt::tcp_keepalive_idle, 30);
    socket.set(zmq::sockopt::tcp_keepalive_intvl, 5);
    socket.set(zmq::sockopt::tcp_maxrt, 30000);
    return socket;
  }

  void WatchFd(int fd, uint64_t id, uint32_t events = EPOLLIN) {
    epoll_event event{.events = events, .data = {.u64 = id}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
      throw zmq::error_t();
  }

  void OnResolved(const NameResolver::Answer& answer, Handler& handler) {
    const auto line = lines_.find(answer.key);
    if (line == lines_.end()) return;
    if (!answer.address.ok())
      return handler.OnDisconnected(answer.key, answer.address.status());
    zmq::socket_t& dealer = sockets_.at(line->second.dealer).socket;
    line->second.peer = *answer.address;
    const std::string endpoint = Prepare(dealer, *answer.address);
    Uninterrupted(
        [&] { return zmq_connect(dealer.handle(), endpoint.c_str()); });
    unchecked_.insert(line->second.dealer);
    if (!line->second.unsent.empty())
      SendToDialled(answer.key, std::exchange(line->second.unsent, {}));
  }

  uint64_t Add(Role role, const std::string& address, zmq::socket_t socket) {
    WatchFd(socket.get(zmq::sockopt::fd), ++last_id_);
    sockets_.emplace(last_id_, Socket{role, address, std::move(socket)});
    unchecked_.insert(last_id_);
    return last_id_;
  }

  void Drop(const std::string& address) {
    const auto line = lines_.extract(address);
    if (!line) return;
    // With its reader gone, a monitor would block ZeroMQ's own thread.
    zmq_socket_monitor(sockets_.at(line.mapped().dealer).socket.handle(),
                       nullptr, 0);
    const Line& dropped = line.mapped();
    for (const uint64_t id : {dropped.dealer, dropped.monitor, dropped.probe})
      Remove(id);
  }

  void Remove(uint64_t id) {
    const auto removed = sockets_.extract(id);
    if (!removed) return;
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL,
              removed.mapped().socket.get(zmq::sockopt::fd), nullptr);
  }

  // A server that wants a key may hang up before its greeting has said so,
  // which looks the same as a proxy with no server behind it, or a server that
  // is out of descriptors. But it starts to greet a connection that says
  // nothing.
  void Probe(const std::string& address, Line& line) try {
    if (line.probe != 0) return;
    zmq::socket_t probe = NewSocket(zmq::socket_type::stream);
    Attach(zmq_connect, probe, Prepare(probe, line.peer));
    line.probe = Add(Role::kProbe, address, std::move(probe));
  } catch (const zmq::error_t&) {
    line.greeted = false;  // The next failed handshake tries again.
  }

  // A handler may hang up, so the socket is looked up anew for each message.
  bool ReadOne(uint64_t id, Handler& handler) {
    const auto found = sockets_.find(id);
    if (found == sockets_.end()) return false;
    const std::vector<zmq::message_t> frames = TryReceive(found->second.socket);
    if (frames.empty()) return false;
    const std::string address = found->second.address;
    switch (found->second.role) {
      case Role::kRouter:
        handler.OnCallerMessage(
            frames[0].to_string(),
            frames.size() == 2 ? frames[1].to_string_view() : "");
        break;
      case Role::kDealer:
        handler.OnDialledMessage(
            address, frames.size() == 1 ? frames[0].to_string_view() : "");
        break;
      case Role::kMonitor:
        OnMonitorEvent(address, frames[0], handler);
        break;
      case Role::kProbe:
        // An empty frame tells of a connection's start or end.
        lines_.at(address).greeted =
            frames.back().to_string_view().starts_with('\xff');
        break;
      case Role::kGate:
        AnswerGate(found->second.socket, frames);
        break;
    }
    return true;
  }

  void OnMonitorEvent(const std::string& address, const zmq::message_t& frame,
                      Handler& handler) {
    uint16_t event = 0;
    std::memcpy(&event, frame.data(), std::min(frame.size(), sizeof event));
    Line& line = lines_.at(address);
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      line.failed_handshakes = 0;
      line.greeted = false;
      return Remove(std::exchange(line.probe, 0));
    }
    const bool hung_up = event == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL;
    if (hung_up && !line.greeted) {
      line.failed_handshakes = 0;
      Probe(address, line);
    }
    // A server with another key just hangs up, as does one that is dying: only
    // repetition tells them apart.
    if (event == ZMQ_EVENT_DISCONNECTED ||
        (hung_up && ++line.failed_handshakes < 4)) {
      return handler.OnDisconnected(address, absl::OkStatus());
    }
    handler.OnDisconnected(address, Error(KVF_UNAUTHENTICATED,
                                          "the handshake failed: the secrets "
                                          "differ, or that is no transceiver"));
  }

  // Without an answer to this (RFC 27), CURVE would admit any client's key.
  void AnswerGate(zmq::socket_t& gate,
                  const std::vector<zmq::message_t>& request) {
    const bool known = keys_ && request.size() == 7 &&
                       request[6].to_string_view() == keys_->public_key;
    const std::array<std::string_view, 6> answer = {
        "1.0",
        request.size() > 1 ? request[1].to_string_view() : "",
        known ? "200" : "400",
        "",
        "",
        ""};
    for (size_t i = 0; i < answer.size(); ++i)
      TrySend(gate, answer[i], i + 1 < answer.size());
  }

  zmq::context_t context_;
  UniqueFd epoll_;
  Listener listener_;
  NameResolver resolver_;
  std::optional<CurveKeys> keys_;
  std::map<uint64_t, Socket> sockets_;
  std::map<std::string, Line> lines_;
  uint64_t router_ = 0;
  uint64_t last_id_ = 0;
  // ZMQ_FD signals edges, and any call on the socket may swallow one.
  std::set<uint64_t> unchecked_;
};

}  // namespace

absl::StatusOr<ListeningPlane> OpenZmqPlane(const HostPort& listen,
                                            std::string_view secret) try {
  const SignalsBlocked blocked;
  KVF_ASSIGN_OR_RETURN(Listener listener, Listener::Open(listen));
  KVF_RETURN_IF_ERROR(RequireHeadroom("cannot start ZeroMQ", kRoomToOpen));
  auto plane = std::make_unique<ZmqPlane>(secret, std::move(listener));
  const uint16_t port = plane->Listen(listen);
  return ListeningPlane{std::move(plane), port};
} catch (const zmq::error_t& error) {
  return Failure("cannot listen on " + listen.ToString(), error);
}

}  // namespace kvf
