#include "orchestration/plane/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <cerrno>
#include <memory>

#include "transfer/base/log.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"

namespace kvf {
namespace {

constexpr Duration kSecondLook = std::chrono::milliseconds(5);
constexpr Duration kWarningGap = std::chrono::seconds(10);

bool SetOption(int socket, int level, int option, int value) {
  return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

}  // namespace

absl::StatusOr<Listener> Listener::Open(const HostPort& address) {
  const std::string what = "cannot listen on " + address.ToString();
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(),
                      &hints, &found)) {
    return error == EAI_MEMORY ? SystemError(what, ENOMEM)
                               : Invalid(what, ": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> local(found,
                                                             freeaddrinfo);
  Listener listener;
  listener.timer_.Reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!listener.timer_.valid()) return SystemError(what, errno);
  const int fd = listener.socket_ =
      ::socket(local->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  listener.owned_.Reset(fd);
  if (fd >= 0 && SetOption(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
      (local->ai_family != AF_INET6 ||
       SetOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
      bind(fd, local->ai_addr, local->ai_addrlen) == 0 &&
      listen(fd, kMaxPeers) == 0) {
    return listener;
  }
  return IsShortage(errno) ? SystemError(what, errno)
                           : Invalid(what, ": ", ErrnoText(errno));
}

void Listener::Check() {
  pollfd waiting = {.fd = socket_, .events = POLLIN};
  if (poll(&waiting, 1, 0) == 0) return;
  // The descriptors may yet run out before ZeroMQ has accepted everyone.
  const itimerspec once = {.it_value = {.tv_nsec = kSecondLook.count()}};
  timerfd_settime(timer(), 0, &once, nullptr);
  const absl::Status room =
      RequireHeadroom("turning callers away", {.descriptors = 1});
  if (room.ok()) return;
  TurnAwayCallers(socket_);
  if (const Time now = Clock::now(); now >= next_warning_) {
    next_warning_ = now + kWarningGap;
    Log(KVF_LOG_WARNING, room.message());
  }
}

}  // namespace kvf
