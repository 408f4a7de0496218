#include "common/process/network.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <filesystem>

#include "common/process/descriptor.h"

namespace kvf::process {

int ResetTcpConnections() {
  int count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/self/fd")) {
    // A copy, since another thread may close the number and use it again.
    const Descriptor socket(
        fcntl(std::stoi(entry.path().filename()), F_DUPFD_CLOEXEC, 0));
    int protocol = 0;
    socklen_t size = sizeof protocol;
    sockaddr_storage peer{};
    socklen_t peer_size = sizeof peer;
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    if (getsockopt(socket.get(), SOL_SOCKET, SO_PROTOCOL, &protocol, &size) ==
            0 &&
        protocol == IPPROTO_TCP &&
        getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer),
                    &peer_size) == 0 &&
        connect(socket.get(), &nowhere, sizeof nowhere) == 0)
      ++count;
  }
  return count;
}

bool EnterNetwork(const std::string& path) {
  const Descriptor target(
      path.empty() ? -1 : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const int entered =
      path.empty() ? unshare(CLONE_NEWNET) : setns(target.get(), CLONE_NEWNET);
  // UCX finds devices in /sys, which must show this namespace's.
  return entered == 0 && unshare(CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("sysfs", "/sys", "sysfs", 0, nullptr) == 0;
}

}  // namespace kvf::process
