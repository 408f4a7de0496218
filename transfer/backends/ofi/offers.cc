#include "transfer/backends/ofi/offers.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <tuple>

#include "transfer/backends/devices.h"

namespace kvf::ofi {
namespace {

std::string_view AdapterOf(const fi_info& info) {
  const fi_device_attr* device =
      info.nic == nullptr ? nullptr : info.nic->device_attr;
  return device == nullptr || device->name == nullptr ? "" : device->name;
}

std::string PciDevice(const fi_info& info, const std::string& sysfs) {
  if (info.nic == nullptr) return "";
  const fi_bus_attr* bus = info.nic->bus_attr;
  if (bus == nullptr || bus->bus_type != FI_BUS_PCI) {
    // Before libfabric 2.4, verbs gives only the adapter's name.
    const std::string_view adapter = AdapterOf(info);
    return adapter.empty() ? "" : PciDeviceOfAdapter(adapter, sysfs);
  }
  const fi_pci_attr& pci = bus->attr.pci;
  return absl::StrCat(absl::Hex(pci.domain_id, absl::kZeroPad4), ":",
                      absl::Hex(pci.bus_id, absl::kZeroPad2), ":",
                      absl::Hex(pci.device_id, absl::kZeroPad2), ".",
                      absl::Hex(pci.function_id));
}

// verbs also offers each adapter at its link-local address and at its GIDs.
std::optional<SocketAddress> RoutableSource(const fi_info& info) {
  if (!HasIp(info)) return std::nullopt;
  const auto source = SocketAddress::FromBytes(info.src_addr, info.src_addrlen);
  if (source && source->link_local()) return std::nullopt;
  return source;
}

}  // namespace

bool HasIp(const fi_info& info) {
  return info.addr_format == FI_SOCKADDR ||
         info.addr_format == FI_SOCKADDR_IN ||
         info.addr_format == FI_SOCKADDR_IN6;
}

std::string_view CoreProvider(const fi_info& info) {
  const std::string_view name = info.fabric_attr->prov_name;
  return name.substr(0, name.find(';'));
}

// Not psm3 or ucx, which also run over plain sockets.
bool IsRdma(const fi_info& info) {
  constexpr auto kRdma =
      std::to_array<std::string_view>({"cxi", "efa", "opx", "psm2", "verbs"});
  return std::ranges::count(kRdma, CoreProvider(info)) > 0;
}

bool MaySleep(const fi_info& info) {
  // rxd resends lost packets only when polled, and no descriptor says when.
  return (CoreProvider(info) == "tcp" || CoreProvider(info) == "verbs") &&
         info.ep_attr->protocol != FI_PROTO_RXD;
}

const fi_info* BestAdapter(const fi_info* list, const SocketAddress& host,
                           std::string_view near_pci_device,
                           std::string_view adapter, const std::string& sysfs) {
  // The family outranks nearness, because both sides must have the same.
  const auto rank = [&](const fi_info& info) {
    const std::optional<SocketAddress> source = RoutableSource(info);
    return std::tuple(
        source.has_value(), source && source->ipv6() == host.ipv6(),
        PciCloseness(PciDevice(info, sysfs), near_pci_device, sysfs),
        source && source->SameHost(host));
  };
  const fi_info* best = nullptr;
  for (const fi_info* info = list; info != nullptr; info = info->next) {
    if (!IsRdma(*info) || (!adapter.empty() && AdapterOf(*info) != adapter))
      continue;
    // libfabric lists the best provider first; only its adapters compete.
    if (best == nullptr || (std::strcmp(info->fabric_attr->prov_name,
                                        best->fabric_attr->prov_name) == 0 &&
                            rank(*info) > rank(*best))) {
      best = info;
    }
  }
  return best;
}

}  // namespace kvf::ofi
