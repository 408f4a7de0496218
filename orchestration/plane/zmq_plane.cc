#include "orchestration/plane/zmq_plane.h"

#include <sodium.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <set>
#include <utility>
#include <vector>
#include <zmq.hpp>

#include "orchestration/plane/name_resolver.h"
#include "orchestration/plane/relays.h"
#include "orchestration/plane/zmq_calls.h"
#include "orchestration/plane/zmtp_greeting.h"
#include "transfer/agent/config/address.h"
#include "transfer/backends/introduction.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"
#include "transfer/base/thread.h"
#include "transfer/plan/limits.h"

namespace kvf {
namespace {

constexpr int64_t kLongestMessage = 1 << 20;
constexpr int kQueuedToSend = 16384;
constexpr int kQueuedToRead = 256;
constexpr int kMessagesPerTurn = 128;
constexpr uint64_t kResolverId = 0;
// Of a name whose address does not answer, since it may have a new one.
constexpr Duration kLookUpGap = std::chrono::milliseconds(250);

// ZeroMQ aborts if it cannot start its two threads, open their descriptors or
// allocate, so the room for that is checked first.
constexpr Headroom kRoomToOpen = {
    .descriptors = 12, .bytes = size_t{4} << 20, .threads = 2};
constexpr Headroom kRoomToDial = {.descriptors = 4, .bytes = size_t{1} << 20};
// The most that any backend asks for, to connect both ways.
constexpr Headroom kRoomForPeer = {.descriptors = 8, .bytes = size_t{16} << 20};

using Key = Authenticator::Key;

std::string_view TextOf(const Key& key) {
  return {reinterpret_cast<const char*>(key.data()), key.size()};
}

// Every rank derives the same pair, so holding it proves holding the secret.
Key PublicKeyOf(const Key& secret_key) {
  Key public_key{};
  crypto_scalarmult_base(public_key.data(), secret_key.data());
  return public_key;
}

class ZmqPlane final : public Plane, private Port::Protocol {
 public:
  ZmqPlane(Port& port, Poller poller)
      : port_(port),
        poller_(std::move(poller)),
        relays_(poller_, std::bind_front(&ZmqPlane::ConnectRouter, this),
                std::bind_front(&ZmqPlane::DisconnectRouter, this)) {
    if (resolver_.wait_fd() < 0) throw zmq::error_t();
    WatchFd(resolver_.wait_fd(), kResolverId);
    context_.set(zmq::ctxopt::max_sockets, 4 * kMaxPeers + 8);
    context_.set(zmq::ctxopt::blocky, 0);
    // The thread that reaps sockets gets its heap now, and not in a shortage.
    NewSocket(zmq::socket_type::pair).close();
    zmq::socket_t router = NewSocket(zmq::socket_type::router);
    router.set(zmq::sockopt::router_mandatory, true);
    router.set(zmq::sockopt::router_handover, true);
    // It dials each relay once, and keeps nothing for one that has gone.
    router.set(zmq::sockopt::reconnect_ivl, -1);
    router.set(zmq::sockopt::immediate, true);
    if (!keys().empty()) {
      zmq::socket_t gate(context_, zmq::socket_type::rep);
      Attach(zmq_bind, gate, "inproc://zeromq.zap.01");
      Add(Role::kGate, {}, std::move(gate));
      router.set(zmq::sockopt::curve_server, true);
    }
    router_ = Add(Role::kRouter, {}, std::move(router));
    port_.Serve(introduction::kPortSignature.front(), this);
  }

  absl::Status Dial(const std::string& address) override try {
    KVF_ASSIGN_OR_RETURN(const HostPort peer, ParseHostPort(address));
    KVF_RETURN_IF_ERROR(
        RequireHeadroom("cannot dial " + Quoted(address), kRoomToDial));
    const bool numeric = peer.numeric();
    if (!numeric) KVF_RETURN_IF_ERROR(resolver_.Start(address, peer));
    zmq::socket_t dealer = NewSocket(zmq::socket_type::dealer);
    dealer.set(zmq::sockopt::reconnect_ivl, 50);
    dealer.set(zmq::sockopt::connect_timeout, 2000);
    const Key key = keys().empty() ? Key() : keys().front();
    if (!keys().empty()) {
      const Key public_key = PublicKeyOf(key);
      dealer.set(zmq::sockopt::curve_serverkey, TextOf(public_key));
      dealer.set(zmq::sockopt::curve_publickey, TextOf(public_key));
      dealer.set(zmq::sockopt::curve_secretkey, TextOf(key));
    }
    const std::string watch = absl::StrCat("inproc://watch-", last_id_);
    constexpr int kEvents =
        ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED |
        ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
        ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;
    zmq::socket_t monitor(context_, zmq::socket_type::pair);
    ++last_id_;
    Must([&] {
      return zmq_socket_monitor(dealer.handle(), watch.c_str(), kEvents);
    });
    Attach(zmq_connect, monitor, watch);
    if (numeric) Attach(zmq_connect, dealer, Prepare(dealer, peer));
    lines_[address] = {Add(Role::kDealer, address, std::move(dealer)),
                       Add(Role::kMonitor, address, std::move(monitor)),
                       peer,
                       peer,
                       key,
                       Clock::now()};
    return absl::OkStatus();
  } catch (const zmq::error_t& error) {
    return Failure("cannot dial " + Quoted(address), error);
  }

  ~ZmqPlane() override {
    port_.Serve(introduction::kPortSignature.front(), nullptr);
    while (!lines_.empty()) Drop(lines_.begin()->first);
  }

  void HangUp(const std::string& address) override { Drop(address); }

  std::string Resolved(const std::string& address) const override {
    const auto line = lines_.find(address);
    return line == lines_.end() ? "" : line->second.peer.ToString();
  }

  void SendToDialled(const std::string& address,
                     std::string_view bytes) override {
    const auto found = lines_.find(address);
    if (found == lines_.end()) return;
    Line& line = found->second;
    if (!line.connected && !line.given.numeric() &&
        Clock::now() >= line.looked_up + kLookUpGap) {
      line.looked_up = Clock::now();
      resolver_.Start(address, line.given).IgnoreError();
    }
    if (!TrySend(sockets_.at(line.dealer).socket, bytes)) line.unsent = bytes;
    unchecked_.insert(line.dealer);
  }

  void SendToCaller(const std::string& route, std::string_view bytes) override {
    zmq::socket_t& router = sockets_.at(router_).socket;
    if (TrySend(router, route, true)) TrySend(router, bytes);
    unchecked_.insert(router_);
  }

  bool Poll(Handler& handler) override {
    bool moved = !redialled_.empty();
    for (const std::string& address : std::exchange(redialled_, {}))
      handler.OnDisconnected(address, absl::OkStatus());
    for (const epoll_event& ready : poller_.Ready()) {
      if ((ready.data.u64 & Relays::kKeyBit) == 0) {
        unchecked_.insert(ready.data.u64);
      } else {
        relays_.OnReady(ready.data.u64, ready.events);
        moved = true;
      }
    }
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

  int wait_fd() const override { return poller_.fd(); }
  bool needs_poll() const override {
    return !unchecked_.empty() || !redialled_.empty();
  }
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
    HostPort given;
    HostPort peer;  // Numeric, once it is resolved.
    Key key;
    Time looked_up;
    bool connected = false;
    bool has_answered = false;
    uint64_t probe = 0;    // See Probe.
    bool greeted = false;  // The probe has reached a ZeroMQ socket.
    int failed_handshakes = 0;
    std::string unsent;  // Sent as soon as the name is resolved.
  };

  std::span<const Key> keys() const {
    return port_.authenticator().keys(Authenticator::Purpose::kSessionPlane);
  }

  Challenge MakeChallenge() const override {
    return zmtp::Greeting(!keys().empty());
  }

  bool Admit(Port::Caller& caller) override {
    const Key* key = zmtp::KeyOfHello(caller.answer, keys());
    if (key == nullptr && !keys().empty()) return false;
    // ZeroMQ aborts if it cannot allocate for a connection.
    if (RequireHeadroom("", kRoomToDial).ok())
      relays_.Add(std::move(caller), key);
    return true;
  }

  // Lines move to the secret that signs, before the peers retire the other.
  void OnSecretsChanged() override {
    relays_.KeepOnly(keys());
    std::vector<std::string> outdated;
    for (const auto& [address, line] : lines_) {
      if (line.key != keys().front()) outdated.push_back(address);
    }
    for (const std::string& address : outdated) {
      Drop(address);
      Dial(address).IgnoreError();  // Whoever gets no answer dials again.
      redialled_.insert(address);
    }
  }

  bool ConnectRouter(const std::string& endpoint, const Key* key) {
    zmq::socket_t& router = sockets_.at(router_).socket;
    if (key != nullptr) router.set(zmq::sockopt::curve_secretkey, TextOf(*key));
    unchecked_.insert(router_);
    return Uninterrupted(
        [&] { return zmq_connect(router.handle(), endpoint.c_str()); });
  }

  void DisconnectRouter(const std::string& endpoint) {
    Detach(router_, endpoint);
  }

  void Detach(uint64_t id, const std::string& endpoint) {
    Uninterrupted([&] {
      return zmq_disconnect(sockets_.at(id).socket.handle(), endpoint.c_str());
    });
    unchecked_.insert(id);
  }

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

  void WatchFd(int fd, uint64_t id) {
    if (!poller_.Add(fd, id).ok()) throw zmq::error_t();
  }

  void OnResolved(const NameResolver::Answer& answer, Handler& handler) {
    const auto found = lines_.find(answer.key);
    if (found == lines_.end()) return;
    Line& line = found->second;
    const bool first = !line.peer.numeric();
    if (!answer.address.ok()) {
      // The name of a rank that is restarting may be gone for a while.
      if (first) handler.OnDisconnected(answer.key, answer.address.status());
      return;
    }
    if (line.connected || line.peer == *answer.address) return;
    if (!first) Detach(line.dealer, "tcp://" + line.peer.ToString());
    Remove(std::exchange(line.probe, 0));
    line.peer = *answer.address;
    zmq::socket_t& dealer = sockets_.at(line.dealer).socket;
    const std::string endpoint = Prepare(dealer, line.peer);
    Uninterrupted(
        [&] { return zmq_connect(dealer.handle(), endpoint.c_str()); });
    unchecked_.insert(line.dealer);
    if (!line.unsent.empty())
      SendToDialled(answer.key, std::exchange(line.unsent, {}));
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
    poller_.Remove(removed.mapped().socket.get(zmq::sockopt::fd));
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
    if (event == ZMQ_EVENT_CONNECT_RETRIED) {
      // Between two ranks on loopback, the other may only be slow to start.
      if (line.has_answered || line.failed_handshakes > 0 || line.probe != 0 ||
          !line.peer.loopback() || port_.address().loopback())
        return;
      return handler.OnDisconnected(
          address,
          Error(KVF_PEER_LOST, "nothing listens there: ", kLoopbackCure));
    }
    line.connected = event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
    if (line.connected) {
      line.has_answered = true;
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
    const bool known =
        request.size() == 7 && std::ranges::any_of(keys(), [&](const Key& key) {
          return request[6].to_string_view() == TextOf(PublicKeyOf(key));
        });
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

  Port& port_;
  zmq::context_t context_;
  Poller poller_;
  Relays relays_;
  NameResolver resolver_;
  std::map<uint64_t, Socket> sockets_;
  std::map<std::string, Line> lines_;
  uint64_t router_ = 0;
  uint64_t last_id_ = 0;
  // ZMQ_FD signals edges, and any call on the socket may swallow one.
  std::set<uint64_t> unchecked_;
  // The peer cannot answer on these until it has been spoken to.
  std::set<std::string> redialled_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Plane>> OpenZmqPlane(Port& port) try {
  const SignalsBlocked blocked;
  Poller poller;
  KVF_RETURN_IF_ERROR(poller.Open());
  KVF_RETURN_IF_ERROR(RequireHeadroom("cannot start ZeroMQ", kRoomToOpen));
  return std::make_unique<ZmqPlane>(port, std::move(poller));
} catch (const zmq::error_t& error) {
  return Failure("cannot start ZeroMQ", error);
}

}  // namespace kvf
