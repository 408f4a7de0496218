#ifndef KVFERRY_TRANSFER_BACKENDS_POLLER_H_
#define KVFERRY_TRANSFER_BACKENDS_POLLER_H_

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <string_view>

#include "transfer/base/shortage.h"
#include "transfer/base/status.h"
#include "transfer/base/text.h"
#include "transfer/base/unique_fd.h"

namespace kvf {

// For listen. The kernel lowers it to its limit, which SOMAXCONN understates.
inline constexpr int kLongestBacklog = 65535;

// What errno says about a call that needed descriptors or memory.
inline absl::Status SystemError(std::string_view what) {
  return SystemError(what, errno);
}

// An epoll set. Its own descriptor is readable while any member is ready.
class Poller {
 public:
  absl::Status Open() {
    epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
    return epoll_.valid() ? absl::OkStatus() : SystemError("epoll_create");
  }
  int fd() const { return epoll_.get(); }

  absl::Status Add(int fd, uint64_t key, uint32_t events = EPOLLIN) {
    return Control(EPOLL_CTL_ADD, fd, key, events);
  }
  absl::Status Change(int fd, uint64_t key, uint32_t events) {
    return Control(EPOLL_CTL_MOD, fd, key, events);
  }
  // Closing is not enough: a forked child may hold the same socket.
  void Remove(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  // Never blocks. The result lasts until the next call.
  std::span<const epoll_event> Ready() {
    const int count = epoll_wait(epoll_.get(), ready_.data(),
                                 static_cast<int>(ready_.size()), 0);
    return {ready_.data(), static_cast<size_t>(std::max(count, 0))};
  }

 private:
  absl::Status Control(int operation, int fd, uint64_t key, uint32_t events) {
    epoll_event event = {.events = events, .data = {.u64 = key}};
    return epoll_ctl(epoll_.get(), operation, fd, &event) == 0
               ? absl::OkStatus()
               : SystemError("epoll_ctl");
  }

  UniqueFd epoll_;
  std::array<epoll_event, 64> ready_{};
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BACKENDS_POLLER_H_
