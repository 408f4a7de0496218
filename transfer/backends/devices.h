// What sysfs says about the host's RDMA adapters.
#ifndef KVFERRY_TRANSFER_BACKENDS_DEVICES_H_
#define KVFERRY_TRANSFER_BACKENDS_DEVICES_H_

#include <string>
#include <string_view>
#include <vector>

namespace kvf {

struct RdmaPort {
  std::string name;  // "mlx5_0:1"
  std::string pci_device;
  std::string driver;
  // The network interfaces that it serves, some perhaps of other namespaces.
  std::vector<std::string> interfaces;
  bool active = false;
  // Why this process cannot use it, or empty.
  std::string fault;

  std::string adapter() const { return name.substr(0, name.rfind(':')); }
};

// Every port, sorted by name.
std::vector<RdmaPort> ListRdmaPorts(const std::string& sysfs = "/sys",
                                    const std::string& dev = "/dev");

// Of the ports that can be used, those nearest to `near_pci_device`. Without
// one, those on the NUMA nodes where this thread may run, or else all.
std::vector<RdmaPort> NearestRdmaPorts(std::vector<RdmaPort> ports,
                                       std::string_view near_pci_device,
                                       const std::string& sysfs = "/sys");

// The PCI device of an RDMA adapter such as "mlx5_0", or empty.
std::string PciDeviceOfAdapter(std::string_view adapter,
                               const std::string& sysfs = "/sys");

// Higher for PCI devices ("0000:3b:00.0") that share more bridges, or failing
// that a NUMA node. 0 if they share neither, or if either is unknown.
int PciCloseness(std::string_view first, std::string_view second,
                 const std::string& sysfs = "/sys");

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BACKENDS_DEVICES_H_
