#include "transfer/backends/devices.h"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"
#include "transfer/base/unique_fd.h"

namespace kvf {
namespace {

namespace fs = std::filesystem;

// Empty if there is no such file.
fs::path Resolve(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

fs::directory_iterator Children(const fs::path& folder) {
  std::error_code ignored;
  return {folder, ignored};
}

std::string FirstLine(const fs::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

fs::path PciFolder(std::string_view device, const fs::path& sysfs) {
  // NVML writes the domain with eight digits, and in capitals.
  constexpr size_t kLength = std::string_view("0000:00:00.0").size();
  while (device.size() > kLength && device[0] == '0') device.remove_prefix(1);
  if (device.empty()) return {};
  return Resolve(sysfs / "bus/pci/devices" / absl::AsciiStrToLower(device));
}

// A container sees all of its host's adapters in sysfs, but is given the device
// files of few or none.
std::string WhyUnopenable(const std::string& adapter, const fs::path& sysfs,
                          const fs::path& dev) {
  for (const fs::path& verbs : Children(sysfs / "class/infiniband_verbs")) {
    if (FirstLine(verbs / "ibdev") != adapter) continue;
    const fs::path file = dev / "infiniband" / verbs.filename();
    const UniqueFd opened(open(file.c_str(), O_RDWR | O_CLOEXEC));
    const int error = errno;
    if (opened.valid() || IsShortage(error)) return "";
    return absl::StrCat("cannot open ", file.native(), ": ", ErrnoText(error));
  }
  return "it has no uverbs device; load ib_uverbs";
}

// RoCE names them beside its addresses, and IPoIB under the PCI device.
std::vector<std::string> InterfacesOf(const fs::path& port) {
  std::vector<std::string> names;
  for (const fs::path& entry : Children(port / "gid_attrs/ndevs")) {
    const std::string name = FirstLine(entry);
    if (!name.empty() && std::ranges::count(names, name) == 0)
      names.push_back(name);
  }
  for (const fs::path& entry : Children(port / "../../device/net")) {
    int from_zero = 0;
    if (absl::SimpleAtoi(FirstLine(entry / "dev_port"), &from_zero) &&
        port.filename() == absl::StrCat(from_zero + 1))
      names.push_back(entry.filename());
  }
  return names;
}

bool IsLocalToThisThread(std::string_view pci_device, const fs::path& sysfs) {
  const fs::path folder = PciFolder(pci_device, sysfs);
  cpu_set_t allowed;
  if (folder.empty() || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return false;
  // Such as "0-15,32-47".
  for (const std::string_view range :
       absl::StrSplit(FirstLine(folder / "local_cpulist"), ',')) {
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(range.substr(0, range.find('-')), &first) ||
        !absl::SimpleAtoi(range.substr(range.find('-') + 1), &last))
      continue;
    for (int cpu = first; cpu <= std::min(last, CPU_SETSIZE - 1); ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<RdmaPort> ListRdmaPorts(const std::string& sysfs,
                                    const std::string& dev) {
  std::vector<RdmaPort> ports;
  for (const fs::path& folder :
       Children(fs::path(sysfs) / "class/infiniband")) {
    const std::string adapter = folder.filename();
    for (const fs::path& port : Children(folder / "ports")) {
      const std::string state = FirstLine(port / "state");  // "4: ACTIVE"
      const bool active = state.ends_with(" ACTIVE");
      ports.push_back(
          {.name = absl::StrCat(adapter, ":", port.filename().native()),
           .pci_device = PciDeviceOfAdapter(adapter, sysfs),
           .driver = Resolve(folder / "device/driver").filename(),
           .interfaces = InterfacesOf(port),
           .active = active,
           .fault =
               active ? WhyUnopenable(adapter, sysfs, dev)
                      : "its state is " + state.substr(state.rfind(' ') + 1)});
    }
  }
  std::ranges::sort(ports, {}, &RdmaPort::name);
  return ports;
}

std::vector<RdmaPort> NearestRdmaPorts(std::vector<RdmaPort> ports,
                                       std::string_view near_pci_device,
                                       const std::string& sysfs) {
  std::vector<RdmaPort> nearest;
  int best = 0;
  for (RdmaPort& port : ports) {
    const int closeness =
        near_pci_device.empty()
            ? static_cast<int>(IsLocalToThisThread(port.pci_device, sysfs))
            : PciCloseness(port.pci_device, near_pci_device, sysfs);
    if (!port.fault.empty() || closeness < best) continue;
    if (closeness > best) nearest.clear();
    best = closeness;
    nearest.push_back(std::move(port));
  }
  return nearest;
}

std::string PciDeviceOfAdapter(std::string_view adapter,
                               const std::string& sysfs) {
  return Resolve(fs::path(sysfs) / "class/infiniband" / adapter / "device")
      .filename();
}

int PciCloseness(std::string_view first, std::string_view second,
                 const std::string& sysfs) {
  const fs::path one = PciFolder(first, sysfs);
  const fs::path other = PciFolder(second, sysfs);
  if (one.empty() || other.empty()) return 0;
  int closeness =
      FirstLine(one / "numa_node") == FirstLine(other / "numa_node") ? 1 : 0;
  // A device's folder lies inside those of its root complex and its bridges.
  for (auto a = one.begin(), b = other.begin();
       a != one.end() && b != other.end() && *a == *b; ++a, ++b) {
    if (a->native().find(':') != std::string::npos) ++closeness;
  }
  return closeness;
}

}  // namespace kvf
