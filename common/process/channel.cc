#include "common/process/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "common/process/archive.h"
#include "common/process/clock.h"

namespace kvf::process {
namespace {

constexpr uint64_t kLongestMessage = uint64_t{1} << 30;
constexpr int kSendPatienceMs = 60'000;

bool WouldBlock() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

void Channel::Send(std::string_view message) {
  const std::string frame = Encode(uint64_t{message.size()}).append(message);
  std::string_view rest = frame;
  while (!rest.empty() && !ended_) {
    const ssize_t sent =
        send(fd(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
      continue;
    }
    // Reading goes on to find the end, after the other side's last words.
    if (!WouldBlock()) return;
    // Both ends may be sending more than the socket holds.
    pollfd ready{fd(), POLLIN | POLLOUT, 0};
    ended_ = poll(&ready, 1, kSendPatienceMs) == 0;
    ReadSome();
  }
}

void Channel::HangUp() const { shutdown(fd(), SHUT_WR); }

void Channel::ReadSome() {
  std::array<char, 65536> buffer;
  const ssize_t count = recv(fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count > 0) {
    inbox_.append(buffer.data(), count);
  } else if (count == 0 || !WouldBlock()) {
    ended_ = true;
  }
  RequireWellFormed(inbox_.size() <= 2 * kLongestMessage);
}

std::optional<std::string> Channel::TakeMessage() {
  constexpr size_t kHeader = sizeof(uint64_t);
  if (inbox_.size() < kHeader) return std::nullopt;
  const auto length = Decode<uint64_t>({inbox_.data(), kHeader});
  RequireWellFormed(length <= kLongestMessage);
  if (inbox_.size() < kHeader + length) return std::nullopt;
  std::string message = inbox_.substr(kHeader, length);
  inbox_.erase(0, kHeader + length);
  return message;
}

std::optional<std::string> Channel::TryReceive() {
  if (auto message = TakeMessage()) return message;
  ReadSome();
  return TakeMessage();
}

std::string Channel::Receive(double limit) {
  const double deadline = Now() + limit;
  while (true) {
    if (auto message = TryReceive()) return *std::move(message);
    if (ended_) throw std::runtime_error("the other process went away");
    if (Now() > deadline) {
      throw std::runtime_error("the other process did not answer");
    }
    AwaitInput(std::array{fd()}, deadline - Now());
  }
}

void AwaitInput(std::span<const int> fds, double seconds) {
  std::vector<pollfd> wanted;
  for (const int fd : fds) wanted.push_back({fd, POLLIN, 0});
  poll(wanted.data(), wanted.size(),
       static_cast<int>(std::ceil(std::clamp(seconds, 0.0, 3600.0) * 1000)));
}

}  // namespace kvf::process
