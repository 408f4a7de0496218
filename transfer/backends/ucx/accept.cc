// Takes the place of UCX's own ucs_socket_accept, unless the host loaded UCX
// before this plugin.
//
// UCX cannot bear an accept that fails. Its connection manager tries again
// without pause, and logs each time. Its TCP transport closes the listener for
// good, after which no new peer can be reached.

#include <sys/socket.h>
#include <ucs/sys/sock.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "transfer/base/shortage.h"

// NOLINTNEXTLINE(readability-identifier-naming): UCX's symbol.
extern "C" KVF_API ucs_status_t ucs_socket_accept(int fd, sockaddr* addr,
                                                  socklen_t* length_ptr,
                                                  int* accept_fd) {
  *accept_fd = accept(fd, addr, length_ptr);
  if (*accept_fd >= 0) return UCS_OK;
  if (errno == EBADF || errno == EINVAL) return UCS_ERR_IO_ERROR;
  if (kvf::IsShortage(errno)) {
    kvf::TurnAwayCallers(fd);
    // In case that failed too, and UCX comes straight back.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return UCS_ERR_NO_PROGRESS;
}
