#include "orchestration/plane/relays.h"

#include <sodium.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "orchestration/plane/zmtp_greeting.h"
#include "transfer/plan/limits.h"

namespace kvf {
namespace {

constexpr size_t kMostRelays = 4 * kMaxPeers;
// Well over what is left of a handshake.
constexpr uint64_t kMostBytesFromStranger = 2 << 10;

// In the abstract namespace, so that it leaves no file.
UniqueFd ListenLocally(const std::string& name) {
  UniqueFd listener(
      socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t size = offsetof(sockaddr_un, sun_path) + 1 +
                      name.copy(&address.sun_path[1], name.size());
  if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(listener.get(), 1) != 0)
    listener.Reset();
  return listener;
}

// Returns how much of it went, or -1.
ssize_t SendSome(const UniqueFd& socket, std::string_view bytes) {
  if (bytes.empty()) return 0;
  const ssize_t sent =
      send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return sent < 0 && errno == EAGAIN ? 0 : sent;
}

}  // namespace

Relays::Relays(Poller& poller, Connect connect, Disconnect disconnect)
    : poller_(poller),
      connect_(std::move(connect)),
      disconnect_(std::move(disconnect)) {}

void Relays::Add(Port::Caller caller, const Authenticator::Key* key) {
  std::array<uint64_t, 2> random{};
  randombytes_buf(random.data(), sizeof random);
  const std::string name =
      absl::StrCat("kvferry-", absl::Hex(random[0]), absl::Hex(random[1]));
  UniqueFd listener = ListenLocally(name);
  if (!listener.valid() || relays_.size() >= kMostRelays) return;
  const uint64_t id = ++last_id_;
  Relay& relay = relays_[id];
  relay.ends[kCaller].socket = std::move(caller.socket);
  relay.pass = std::move(caller.pass);
  relay.ends[kZeroMq] = {std::move(listener), std::move(caller.answer)};
  relay.endpoint = "ipc://@" + name;
  if (key != nullptr) relay.key = *key;
  if (!connect_(relay.endpoint, key) || !Watch(id, relay)) Remove(id);
}

void Relays::OnReady(uint64_t key, uint32_t events) {
  const uint64_t id = (key & ~kKeyBit) / 2;
  const auto side = static_cast<Side>(key % 2);
  const auto found = relays_.find(id);
  if (found == relays_.end()) return;
  Relay& relay = found->second;
  End& end = relay.ends[side];
  bool alive = true;
  if (!relay.joined) {
    alive = side == kZeroMq && Join(relay);
  } else if (const ssize_t sent = SendSome(end.socket, end.unsent); sent < 0) {
    alive = false;
  } else {
    end.unsent.erase(0, sent);
    // The kernel reports a hang-up whether or not that end is being read.
    alive = (end.watched & EPOLLIN) != 0
                ? Carry(relay, side)
                : (events & (EPOLLHUP | EPOLLERR)) == 0;
  }
  if (!alive || !Watch(id, relay)) Remove(id);
}

void Relays::KeepOnly(std::span<const Authenticator::Key> keys) {
  std::vector<uint64_t> retired;
  for (const auto& [id, relay] : relays_) {
    if (std::ranges::count(keys, relay.key) == 0) retired.push_back(id);
  }
  for (const uint64_t id : retired) Remove(id);
}

bool Relays::Join(Relay& relay) {
  End& end = relay.ends[kZeroMq];
  UniqueFd accepted(accept4(end.socket.get(), nullptr, nullptr,
                            SOCK_NONBLOCK | SOCK_CLOEXEC));
  ucred who{};
  socklen_t size = sizeof who;
  if (getsockopt(accepted.get(), SOL_SOCKET, SO_PEERCRED, &who, &size) != 0 ||
      who.pid != getpid())
    return false;
  poller_.Remove(end.socket.get());
  end.socket = std::move(accepted);
  end.watched = 0;
  return relay.joined = true;
}

bool Relays::Carry(Relay& relay, Side from) {
  const ssize_t got =
      recv(relay.ends[from].socket.get(), buffer_.data(), buffer_.size(), 0);
  if (got < 0) return errno == EAGAIN;
  End& to = relay.ends[1 - from];
  if (got == 0) {
    // ZeroMQ reads the caller's last words, and then hangs up in turn.
    relay.caller_done = true;
    return from == kCaller && shutdown(to.socket.get(), SHUT_WR) == 0;
  }
  std::string_view bytes(buffer_.data(), got);
  if (from == kCaller && relay.pass &&
      (relay.bytes_from_stranger += got) > kMostBytesFromStranger) {
    relay.pass->Drop();
    return false;
  }
  if (from == kZeroMq) {
    const uint64_t before =
        std::exchange(relay.bytes_from_zeromq, relay.bytes_from_zeromq + got);
    // The port has said that part for it.
    if (before < zmtp::kGreetingBytes)
      bytes.remove_prefix(
          std::min<uint64_t>(zmtp::kGreetingBytes - before, got));
    if (relay.bytes_from_zeromq >
        zmtp::BytesBeforeProof(relay.key != Authenticator::Key{}))
      relay.pass = nullptr;
  }
  const ssize_t sent = SendSome(to.socket, bytes);
  if (sent >= 0) to.unsent = bytes.substr(sent);
  return sent >= 0;
}

bool Relays::Watch(uint64_t id, Relay& relay) {
  for (const Side side : {kCaller, kZeroMq}) {
    End& end = relay.ends[side];
    uint32_t wanted = EPOLLHUP;
    if (relay.ends[1 - side].unsent.empty() &&
        (side != kCaller || !relay.caller_done))
      wanted |= EPOLLIN;
    if (!end.unsent.empty()) wanted |= EPOLLOUT;
    const uint32_t watched = std::exchange(end.watched, wanted);
    if (watched == wanted) continue;
    const uint64_t key = kKeyBit | (2 * id + side);
    if (!(watched == 0 ? poller_.Add(end.socket.get(), key, wanted)
                       : poller_.Change(end.socket.get(), key, wanted))
             .ok())
      return false;
  }
  return true;
}

void Relays::Remove(uint64_t id) {
  const auto removed = relays_.extract(id);
  for (const End& end : removed.mapped().ends) {
    poller_.Remove(end.socket.get());
    shutdown(end.socket.get(), SHUT_RDWR);  // A forked child may hold it too.
  }
  disconnect_(removed.mapped().endpoint);
}

}  // namespace kvf
