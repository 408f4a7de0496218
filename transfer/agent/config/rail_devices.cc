#include "transfer/agent/config/rail_devices.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/str_join.h"
#include "transfer/base/log.h"
#include "transfer/base/text.h"
#include "transfer/protocol/messages.h"

namespace kvf {
namespace {

bool Serves(const RdmaPort& port, const std::string& interface) {
  return std::ranges::count(port.interfaces, interface) > 0;
}

// Peers reach only addresses of the family that the rank listens on.
template <typename Wanted>
const InterfaceAddress* FindAddress(const HostDevices& host, Wanted wanted) {
  const auto found =
      std::ranges::find_if(host.addresses, [&](const InterfaceAddress& local) {
        return local.address.ipv6() == host.listen.ipv6() &&
               !local.address.link_local() && !local.address.loopback() &&
               wanted(local);
      });
  return found == host.addresses.end() ? nullptr : &*found;
}

RailDevice OnPort(const HostDevices& host, const RdmaPort& port, bool dial_it) {
  const InterfaceAddress* own = FindAddress(
      host, [&](const auto& local) { return Serves(port, local.interface); });
  return {port.name,
          (own != nullptr && dial_it ? own->address : host.listen).Host(),
          port.name, own == nullptr ? "" : own->network};
}

absl::Status NoSuchDevice(const HostDevices& host, const std::string& name) {
  std::set<std::string> known;
  for (const RdmaPort& port : host.ports) known.insert(port.name);
  FindAddress(host, [&](const auto& local) {
    known.insert(local.interface);
    return false;
  });
  return Invalid("option devices: ", Quoted(name),
                 " is no RDMA adapter, and no interface with an ",
                 host.listen.Realm(), " address; this host has ",
                 absl::StrJoin(known, ", "));
}

// KVF_UNSUPPORTED if it exists and cannot be used.
absl::StatusOr<RailDevice> Resolve(const HostDevices& host,
                                   const std::string& name) {
  const RdmaPort* unusable = nullptr;
  for (const RdmaPort& port : host.ports) {
    if (port.name != name && port.adapter() != name) continue;
    if (port.fault.empty()) return OnPort(host, port, /*dial_it=*/true);
    unusable = &port;
  }
  if (unusable != nullptr)
    return Error(KVF_UNSUPPORTED, unusable->name, ": ", unusable->fault);

  const InterfaceAddress* own = FindAddress(host, [&](const auto& local) {
    return local.interface == name || local.address.Host() == name;
  });
  if (own == nullptr) return NoSuchDevice(host, name);
  const auto port = std::ranges::find_if(host.ports, [&](const RdmaPort& one) {
    return one.fault.empty() && Serves(one, own->interface);
  });
  return RailDevice{name, own->address.Host(),
                    port == host.ports.end() ? "" : port->name, own->network};
}

}  // namespace

absl::StatusOr<HostDevices> HostDevices::Find(
    const std::string& listen, std::string_view near_pci_device) {
  HostDevices host;
  KVF_ASSIGN_OR_RETURN(host.listen, SocketAddress::FromHost(listen));
  if (host.listen.loopback()) return host;
  KVF_ASSIGN_OR_RETURN(host.addresses, ListInterfaceAddresses());
  host.ports = ListRdmaPorts();
  host.nearest_ports = NearestRdmaPorts(host.ports, near_pci_device);
  for (const RdmaPort& port : host.ports) {
    if (!port.fault.empty())
      Log(KVF_LOG_INFO, "going without RDMA port ", port.name, ": ",
          port.fault);
  }
  return host;
}

absl::StatusOr<std::vector<RailDevice>> HostDevices::Named(
    const std::vector<std::string>& names) const {
  if (listen.loopback()) {
    return Invalid(
        "option devices would open the cache to other hosts, but listen "
        "is a loopback address; set listen too");
  }
  std::vector<RailDevice> devices;
  std::vector<std::string> faults;
  for (const std::string& name : names) {
    const absl::StatusOr<RailDevice> device = Resolve(*this, name);
    if (CodeOf(device.status()) == KVF_UNSUPPORTED) {
      faults.emplace_back(device.status().message());
      continue;
    }
    KVF_RETURN_IF_ERROR(device.status());
    const auto is_the_same = [&](const RailDevice& other) {
      return other.host == device->host && other.rdma_port == device->rdma_port;
    };
    if (std::ranges::none_of(devices, is_the_same)) devices.push_back(*device);
  }
  if (devices.empty()) {
    return Error(KVF_UNSUPPORTED, "option devices: none can be used. ",
                 absl::StrJoin(faults, ". "));
  }
  for (const std::string& fault : faults)
    Log(KVF_LOG_WARNING, "going without device ", fault);
  return devices;
}

std::vector<RailDevice> HostDevices::Defaults() const {
  if (std::ranges::count(ports, "", &RdmaPort::fault) < 2) return {};
  // Every peer reaches `listen`, so rails are set up through it, unless it is
  // on a link that may itself be the one to break.
  const bool listens_on_a_port =
      FindAddress(*this, [&](const auto& local) {
        return local.address.SameHost(listen) &&
               std::ranges::any_of(ports, [&](const RdmaPort& port) {
                 return Serves(port, local.interface);
               });
      }) != nullptr;
  std::vector<RailDevice> devices;
  for (const RdmaPort& port : nearest_ports) {
    if (devices.size() < kMaxDevices)
      devices.push_back(OnPort(*this, port, listens_on_a_port));
  }
  return devices;
}

bool HostDevices::has_rdma() const {
  return std::ranges::any_of(ports, &RdmaPort::active);
}

}  // namespace kvf
