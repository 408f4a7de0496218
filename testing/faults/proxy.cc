#include "testing/faults/proxy.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "testing/harness/test.h"

namespace kvf::test {
namespace {

constexpr int kTickMilliseconds = 2;

sockaddr_in Loopback(int port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

UniqueFd NewSocket() {
  UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

// Until it listens, it only keeps the port from being handed to anyone else.
std::string BindAnyPort(const UniqueFd& fd) {
  sockaddr_in address = Loopback(0);
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(fd.get(), generic, length) != 0 ||
      getsockname(fd.get(), generic, &length) != 0) {
    throw std::system_error(errno, std::generic_category(), "bind");
  }
  return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

}  // namespace

UniqueFd Dial(const std::string& address) {
  UniqueFd fd = NewSocket();
  const sockaddr_in to =
      Loopback(std::stoi(address.substr(address.rfind(':') + 1)));
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) !=
      0) {
    fd.Reset();
  }
  return fd;
}

// One direction of one connection.
struct Proxy::Way {
  UniqueFd from;
  size_t recording;
  std::string unsent;
  uint64_t bytes = 0;
  double next_read_at = 0;
};

Proxy::Proxy(Manner manner)
    : manner_(manner),
      listener_(NewSocket()),
      inner_reservation_(NewSocket()),
      address_(BindAnyPort(listener_)),
      inner_address_(BindAnyPort(inner_reservation_)) {
  listen(listener_.get(), SOMAXCONN);
  thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
}

void Proxy::Cut() {
  cutting_ = true;
  cutting_.wait(true);
}

std::vector<std::string> Proxy::Recordings() const {
  const std::lock_guard lock(mutex_);
  return recordings_;
}

void Proxy::Serve(const std::stop_token& stop) {
  std::vector<std::array<Way, 2>> connections;
  while (!stop.stop_requested()) {
    if (cutting_) {
      connections.clear();
      cutting_ = false;
      cutting_.notify_all();
    }
    std::vector<pollfd> watched = {{listener_.get(), POLLIN}};
    for (const auto& ways : connections) {
      for (const Way& way : ways) {
        if (way.unsent.empty() && Now() >= way.next_read_at)
          watched.push_back({way.from.get(), POLLIN});
      }
    }
    poll(watched.data(), stalled_ ? 0 : watched.size(), kTickMilliseconds);
    if (stalled_) continue;
    std::erase_if(connections, [this](std::array<Way, 2>& ways) {
      return !Forward(ways[0], ways[1].from) || !Forward(ways[1], ways[0].from);
    });
    if (watched[0].revents == 0) continue;
    const std::lock_guard lock(mutex_);
    connections.push_back(
        {{{UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
           recordings_.size()},
          {Dial(inner_address_), recordings_.size() + 1}}});
    recordings_.resize(recordings_.size() + 2);
  }
}

// Returns false once either end has closed.
bool Proxy::Forward(Way& way, const UniqueFd& to) {
  if (way.unsent.empty() && Now() >= way.next_read_at) {
    std::array<char, 1 << 16> bytes;
    const ssize_t count =
        recv(way.from.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    way.unsent.assign(bytes.data(), count);
    if (manner_.damages > 0 && manner_.damages - way.bytes < way.unsent.size())
      way.unsent[manner_.damages - way.bytes] ^= 1;
    way.bytes += count;
    if (manner_.bytes_per_second > 0)
      way.next_read_at =
          Now() + static_cast<double>(count) /
                      static_cast<double>(manner_.bytes_per_second);
    const std::lock_guard lock(mutex_);
    if (manner_.records) recordings_[way.recording] += way.unsent;
  }
  const ssize_t sent = send(to.get(), way.unsent.data(), way.unsent.size(),
                            MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent < 0) return errno == EAGAIN;
  way.unsent.erase(0, sent);
  return true;
}

}  // namespace kvf::test
