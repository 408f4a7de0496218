#ifndef KVFERRY_TRANSFER_AGENT_CONFIG_RAIL_DEVICES_H_
#define KVFERRY_TRANSFER_AGENT_CONFIG_RAIL_DEVICES_H_

#include <string>
#include <string_view>
#include <vector>

#include "transfer/backends/devices.h"
#include "transfer/backends/socket_address.h"

namespace kvf {

// What one instance of a backend is opened on.
struct RailDevice {
  std::string name;
  std::string host;       // The address that peers dial.
  std::string rdma_port;  // Empty for a plain interface.
  std::string network;    // Empty if it has no address of its own.

  bool operator==(const RailDevice&) const = default;
};

// A rank's view of its host's network devices.
struct HostDevices {
  // With a loopback `listen` it finds nothing, since no device may be used.
  static absl::StatusOr<HostDevices> Find(const std::string& listen,
                                          std::string_view near_pci_device);

  // Those that the option `devices` names. One that exists and cannot be used
  // is left out with a warning, unless none is left.
  absl::StatusOr<std::vector<RailDevice>> Named(
      const std::vector<std::string>& names) const;
  // The nearest RDMA ports. Empty if there is nothing to choose among.
  std::vector<RailDevice> Defaults() const;
  // Even if this process cannot open it.
  bool has_rdma() const;

  SocketAddress listen;
  std::vector<InterfaceAddress> addresses;
  std::vector<RdmaPort> ports;
  std::vector<RdmaPort> nearest_ports;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONFIG_RAIL_DEVICES_H_
