#include "transfer/backends/ucx/settings.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace kvf::ucx {
namespace {

// The operator's value, or null.
const char* Given(std::string_view name) {
  return secure_getenv(absl::StrCat("UCX_", name).c_str());
}

// A UCX allow-list with `item` in it. "all" and deny-lists are left alone.
std::string Including(std::string_view list, std::string_view item) {
  const std::vector<std::string_view> items = absl::StrSplit(list, ',');
  const bool leave = list == "all" || list.starts_with('^') ||
                     std::ranges::count(items, item) > 0;
  return leave ? std::string(list) : absl::StrCat(list, ",", item);
}

}  // namespace

std::map<std::string, std::string> Settings(const Host& host) {
  std::map<std::string, std::string> settings = {
      // Shared memory is the shm backend's job: UCX's own can deliver a reused
      // buffer's bytes with success. Staging is never on a GPU.
      {"TLS", host.loopback ? "tcp" : "^sm,self,cuda,rocm"},
      {"NET_DEVICES", host.interface},
      {"TCP_AF_PRIO", host.ipv6 ? "inet6" : "inet"},
      // An eager message that is half received can never be completed or
      // cancelled. So each is one fragment, and anything longer is a
      // rendezvous.
      {"PROTO_ENABLE", "y"},
      {"PROTOS", "^egr/multi/*"},
      {"RNDV_THRESH", "128K"},
      // A control message is one TCP fragment, so it never waits for its sender
      // while it holds a receive.
      {"TCP_TX_SEG_SIZE", "256K"},
      {"TCP_RX_SEG_SIZE", "256K"},
      {"TCP_CONN_NB", "y"},
      // Deregistering must revoke the remote key, which a cache would keep.
      {"RCACHE_ENABLE", "n"},
  };
  for (const RdmaPort& port : host.rdma_ports)
    absl::StrAppend(&settings["NET_DEVICES"], ",", port.name);
  // rdmacm would take the adapter that has the address, which is not this
  // rail's.
  const bool address_is_elsewhere =
      host.is_one_rail && !host.rdma_ports.empty() &&
      std::ranges::count(host.rdma_ports[0].interfaces, host.interface) == 0;
  if (host.rdma_ports.empty() || address_is_elsewhere || host.interface == "lo")
    settings["SOCKADDR_TLS_PRIORITY"] = "tcp";
  if (host.rdma_ports.empty()) {
    // The one scheme in which TCP reads straight into the receive's buffer.
    settings["RNDV_SCHEME"] = "put_zcopy";
  }
  std::erase_if(settings, [&](const auto& setting) {
    return Given(setting.first) != nullptr &&
           !(host.is_one_rail && setting.first == "NET_DEVICES");
  });

  // One port, since UCX searches a full range for ever.
  if (host.port != 0) settings["TCP_PORT_RANGE"] = absl::StrCat(host.port);

  // Connections are set up over the host's own interface.
  if (const char* devices = Given("NET_DEVICES");
      devices != nullptr && !host.is_one_rail) {
    settings["NET_DEVICES"] =
        host.loopback ? host.interface : Including(devices, host.interface);
  }
  if (const char* transports = Given("TLS");
      transports != nullptr && host.loopback) {
    settings["TLS"] = Including(transports, "tcp");
  }
  return settings;
}

}  // namespace kvf::ucx
