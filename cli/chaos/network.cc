#include "cli/chaos/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "cli/process/tcp.h"
#include "cli/support/error.h"
#include "cli/support/options.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

void RunIp(const std::vector<std::string>& commands) {
  // NOLINTNEXTLINE(cert-env33-c): a fixed command, whose input is ours.
  FILE* ip = popen("PATH=$PATH:/usr/sbin:/sbin ip -batch -", "we");
  if (ip != nullptr) std::fputs(Cat(Join(commands, "\n"), "\n").c_str(), ip);
  if (ip == nullptr || pclose(ip) != 0)
    throw std::runtime_error(
        "--links needs iproute2, and a kernel with veth and bridges");
}

// Moves this process into it.
Descriptor NewNamespace() {
  if (unshare(CLONE_NEWNET) != 0)
    ThrowErrno("--links needs root, to make network namespaces");
  return Descriptor(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
}

std::string PathOf(const Descriptor& held) {
  return Cat("/proc/", getpid(), "/fd/", held.get());
}

bool SetUp(const std::string& link, bool up) {
  const Descriptor any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  link.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(any.get(), SIOCGIFFLAGS, &request) != 0) return false;
  request.ifr_flags = static_cast<int16_t>(up ? request.ifr_flags | IFF_UP
                                              : request.ifr_flags & ~IFF_UP);
  return ioctl(any.get(), SIOCSIFFLAGS, &request) == 0;
}

// While a link is down, so that Ctrl-C does not leave it so.
void HoldOffStopping(bool hold) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    sigaddset(&signals, signal);
  pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace

Network Network::Existing(uint32_t workers,
                          const std::vector<std::string>& hosts,
                          const std::vector<std::string>& links) {
  Network network;
  for (const std::string& link : links) {
    if (if_nametoindex(link.c_str()) == 0)
      throw UsageError(Cat("--cut: there is no interface ", Quoted(link)));
  }
  for (uint32_t worker = 0; worker < workers; ++worker) {
    const std::string host =
        hosts.empty() ? "127.0.0.1" : hosts[worker % hosts.size()];
    const size_t equals = host.find('=');
    network.held_.push_back(BindTcp(OnAnyPort(host.substr(0, equals))));
    network.places_.push_back(
        {LocalAddress(network.held_.back()),
         equals == std::string::npos ? "" : host.substr(equals + 1), "",
         links});
  }
  return network;
}

Network Network::Isolated(uint32_t workers, uint32_t rails) {
  Network network;
  network.held_.push_back(NewNamespace());
  const std::string switches = PathOf(network.held_[0]);
  std::vector<std::string> at_switches;
  for (uint32_t link = 0; link <= rails; ++link)
    at_switches.push_back(Cat("link add switch", link, " up type bridge"));

  for (uint32_t worker = 0; worker < workers; ++worker) {
    network.held_.push_back(NewNamespace());
    std::vector<std::string> commands = {"link set lo up"};
    std::vector<std::string> devices;
    std::vector<std::string> ports;
    for (uint32_t link = 0; link <= rails; ++link) {
      const std::string own = Cat("link", link);
      const std::string port = Cat("worker", worker, own);
      commands.push_back(Cat("link add ", own, " type veth peer name ", port,
                             " netns ", switches));
      commands.push_back(
          Cat("address add 198.18.", link, ".", worker + 1, "/24 dev ", own));
      commands.push_back(Cat("link set ", own, " up"));
      at_switches.push_back(
          Cat("link set ", port, " master switch", link, " up"));
      if (link == 0) continue;
      devices.push_back(own);
      ports.push_back(port);
    }
    RunIp(commands);
    network.places_.push_back({Cat("198.18.0.", worker + 1, ":5555"),
                               Join(devices, ","), PathOf(network.held_.back()),
                               ports});
  }
  if (setns(network.held_[0].get(), CLONE_NEWNET) != 0)
    ThrowErrno("cannot enter a namespace");
  RunIp(at_switches);
  // The kernel takes up to a second to report a carrier, and UCX needs one.
  AwaitInput({}, 1.1);
  return network;
}

Network::~Network() {
  for (const std::string& link : cut_) SetUp(link, true);
}

void Network::Cut(const std::string& link) {
  Mend();
  HoldOffStopping(true);
  if (!SetUp(link, false)) ThrowErrno(Cat("cannot take ", link, " down"));
  cut_.push_back(link);
}

void Network::Mend() {
  for (const std::string& link : std::exchange(cut_, {})) {
    if (!SetUp(link, true)) ThrowErrno(Cat("cannot bring ", link, " up"));
    HoldOffStopping(false);
  }
}

}  // namespace kvf::cli
