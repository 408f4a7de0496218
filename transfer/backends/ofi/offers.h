// Judges what fi_getinfo offers.
#ifndef KVFERRY_TRANSFER_BACKENDS_OFI_OFFERS_H_
#define KVFERRY_TRANSFER_BACKENDS_OFI_OFFERS_H_

#include <rdma/fabric.h>

#include <string>
#include <string_view>

#include "transfer/backends/socket_address.h"

namespace kvf::ofi {

// "verbs" for "verbs;ofi_rxm".
std::string_view CoreProvider(const fi_info& info);
// Whether its addresses are IP socket addresses.
bool HasIp(const fi_info& info);
bool IsRdma(const fi_info& info);
// Others may hand out a descriptor, but advance only while polled.
bool MaySleep(const fi_info& info);

// Of the list's first RDMA provider, the adapter and address that suit an agent
// at `host` best. Null if there is none. Only `adapter` counts, unless that is
// empty.
const fi_info* BestAdapter(const fi_info* list, const SocketAddress& host,
                           std::string_view near_pci_device,
                           std::string_view adapter,
                           const std::string& sysfs = "/sys");

}  // namespace kvf::ofi

#endif  // KVFERRY_TRANSFER_BACKENDS_OFI_OFFERS_H_
