#include "cli/doctor/machine.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <system_error>

#include "cli/process/child.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

using Path = std::filesystem::path;

std::string FirstLine(const Path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

// Sorted, and empty if there is no such folder.
std::vector<Path> Entries(const Path& folder) {
  std::error_code absent;
  std::vector<Path> entries(std::filesystem::directory_iterator(folder, absent),
                            {});
  std::ranges::sort(entries);
  return entries;
}

std::string VerbsFileOf(const std::string& adapter, const Path& sysfs) {
  for (const Path& verbs : Entries(sysfs / "class/infiniband_verbs")) {
    if (FirstLine(verbs / "ibdev") == adapter) return verbs.filename();
  }
  return "";
}

uint64_t SoftLimit(decltype(RLIMIT_NOFILE) resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

}  // namespace

std::vector<RdmaPort> FindRdmaPorts(const std::string& sysfs) {
  std::vector<RdmaPort> ports;
  for (const Path& device : Entries(Path(sysfs) / "class/infiniband")) {
    for (const Path& port : Entries(device / "ports")) {
      // Such as "4: ACTIVE".
      const std::string line = FirstLine(port / "state");
      const std::string state = line.substr(line.rfind(' ') + 1);
      ports.push_back(
          {Cat(device.filename().string(), ":", port.filename().string()),
           state == "ACTIVE",
           Join({state, FirstLine(port / "link_layer"),
                 FirstLine(port / "rate")},
                ", "),
           VerbsFileOf(device.filename(), sysfs)});
    }
  }
  return ports;
}

Findings CheckRdma(const std::vector<RdmaPort>& ports, const std::string& dev) {
  if (ports.empty()) {
    return {{"RDMA", Finding::kWarning,
             "no adapter, so hosts will talk over TCP",
             "if there is one, load its driver and give the container the "
             "device"}};
  }
  const Path folder = Path(dev) / "infiniband";
  const auto opens = [&](const RdmaPort& port) {
    const Descriptor file(
        open((folder / port.verbs_file).c_str(), O_RDWR | O_CLOEXEC));
    return port.active && file.get() >= 0;
  };
  Findings findings;
  for (const RdmaPort& port : ports) {
    Finding& finding = findings.emplace_back(
        Finding{"RDMA " + port.name, Finding::kOk, port.description});
    if (opens(port)) continue;
    finding.status = Finding::kWarning;
    finding.remedy =
        port.active
            ? "if this rank should use it, give the container its device file"
            : "check its cable, and the subnet manager or switch";
    if (port.active) finding.detail += "; skipped, as it cannot be opened";
  }
  if (std::ranges::any_of(ports, &RdmaPort::active) &&
      std::ranges::none_of(ports, opens)) {
    findings.push_back(
        {"RDMA", Finding::kFault,
         Cat("no uverbs device in ", folder.string(), " can be opened"),
         "load ib_uverbs, and give this user or container that folder"});
  }
  return findings;
}

Findings CheckInterfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) {
    return {{"NIC", Finding::kFault, "the interfaces cannot be listed",
             "allow netlink sockets, which the backends need too"}};
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  std::map<std::string, std::vector<std::string>> addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0)
      continue;
    const int family = entry->ifa_addr->sa_family;
    std::array<char, NI_MAXHOST> host{};
    if ((family == AF_INET || family == AF_INET6) &&
        getnameinfo(
            entry->ifa_addr,
            family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
            host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0)
      addresses[entry->ifa_name].emplace_back(host.data());
  }
  Findings findings;
  for (auto& [name, facts] : addresses) {
    const Path folder = Path("/sys/class/net") / name;
    if (const std::string mtu = FirstLine(folder / "mtu"); !mtu.empty())
      facts.push_back("MTU " + mtu);
    const std::string speed = FirstLine(folder / "speed");
    if (!speed.empty() && speed != "-1") facts.push_back(speed + " Mb/s");
    findings.push_back({"NIC " + name, {}, Join(facts, ", ")});
  }
  return findings;
}

uint64_t LockableBytes() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  // The capability lifts the limit only outside a user namespace.
  const bool exempt =
      syscall(SYS_capget, &header, sets.data()) == 0 &&
      (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 &&
      FirstLine("/proc/self/uid_map").ends_with(Cat(UINT32_MAX));
  return exempt ? UINT64_MAX : SoftLimit(RLIMIT_MEMLOCK);
}

Finding CheckLockedMemory(uint64_t lockable, uint64_t staging, bool rdma) {
  const std::string limit =
      lockable == UINT64_MAX ? "unlimited" : FormatSize(lockable);
  if (lockable >= staging) return {"locked memory", {}, limit};
  return {
      "locked memory", rdma ? Finding::kFault : Finding::kWarning,
      Cat(limit, ", and staging with quarantine may take ", FormatSize(staging),
          "; RDMA needs it pinned, TCP and shm do not"),
      "raise `ulimit -l` (Docker: --ulimit memlock=-1; systemd: "
      "LimitMEMLOCK=infinity), or lower staging_size"};
}

Findings CheckFallback(const std::vector<RdmaPort>& ports,
                       const std::vector<std::string>& transports) {
  if (std::ranges::none_of(ports, &RdmaPort::active)) return {};
  // The tcp backend has nothing to fall back from, so it counts only if no
  // library's backend works. Those name their transport after a slash.
  const bool has_library =
      std::ranges::any_of(transports, [](const std::string& transport) {
        return transport.find('/') != std::string::npos;
      });
  Findings findings;
  for (const std::string& transport : transports) {
    if (transport == "tcp" && !has_library) {
      findings.push_back(
          {"RDMA fallback", Finding::kWarning,
           "this host has RDMA, but only the tcp backend reaches other hosts",
           "put ucx or ofi in the backend option, and see their plugin lines"});
    }
    if (!transport.ends_with("/tcp")) continue;
    findings.push_back(
        {"RDMA fallback", Finding::kWarning,
         Cat("this host has RDMA, but the self-test took ", transport),
         "set listen to an address beyond loopback, and see the RDMA lines; "
         "require_rdma makes this an error that names the cause"});
  }
  return findings;
}

Finding CheckNumaBinding() {
  // Of no pages, and with the default policy: only a filter refuses that.
  if (syscall(SYS_mbind, nullptr, 0, 0, nullptr, 0, 0) == 0)
    return {"NUMA binding", {}, "allowed"};
  return {"NUMA binding", Finding::kWarning,
          Cat("mbind: ", std::generic_category().message(errno),
              ", so staging may lie far from the GPU"),
          "on a host with several sockets, give the container the capability "
          "SYS_NICE"};
}

Finding CheckDescriptors() {
  constexpr uint64_t kComfortable = 4096;
  const uint64_t limit = SoftLimit(RLIMIT_NOFILE);
  if (limit >= kComfortable) return {"open files", {}, Grouped(limit)};
  return {"open files", Finding::kWarning,
          Cat(Grouped(limit), ", and each peer takes several"),
          "raise `ulimit -n`, if a rank has many peers"};
}

}  // namespace kvf::cli
