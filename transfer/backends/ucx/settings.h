#ifndef KVFERRY_TRANSFER_BACKENDS_UCX_SETTINGS_H_
#define KVFERRY_TRANSFER_BACKENDS_UCX_SETTINGS_H_

#include <map>
#include <span>
#include <string>

#include "transfer/backends/devices.h"

namespace kvf::ucx {

struct Host {
  std::string interface;
  bool loopback = false;
  bool ipv6 = false;
  std::span<const RdmaPort> rdma_ports;
  // The agent has chosen these devices, so UCX_NET_DEVICES does not.
  bool is_one_rail = false;
  // For the TCP transport, or 0.
  uint16_t port = 0;
};

// The values to give ucp_config_modify, by name. They yield to the operator's
// UCX_* variables, except where a connection could not be made at all, or
// loopback would be left.
std::map<std::string, std::string> Settings(const Host& host);

}  // namespace kvf::ucx

#endif  // KVFERRY_TRANSFER_BACKENDS_UCX_SETTINGS_H_
