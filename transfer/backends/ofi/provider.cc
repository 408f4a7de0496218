#include "transfer/backends/ofi/provider.h"

#include <cstdlib>
#include <cstring>
#include <new>

#include "transfer/backends/devices.h"
#include "transfer/backends/ofi/defaults.h"

namespace kvf::ofi {
namespace {

// From this version on, efa uses the adapter's RDMA reads by default.
constexpr uint32_t kApiVersion = FI_VERSION(1, 18);

bool IsSet(const char* variable) { return secure_getenv(variable) != nullptr; }

bool StaysOnThisHost(const fi_info& info) {
  if (CoreProvider(info) == "shm" || CoreProvider(info) == "sm2") return true;
  if (!HasIp(info) || IsRdma(info)) return false;
  const auto source = SocketAddress::FromBytes(info.src_addr, info.src_addrlen);
  return source && source->loopback();
}

// What fits `provider` and the local address `host`. Either may be null.
Info Query(const char* provider, const char* host) {
  const Info hints(fi_allocinfo());
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_TAGGED | FI_SEND | FI_RECV;  // This leaves out efa-direct.
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
                                FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                FI_MR_ENDPOINT;
  if (provider != nullptr) hints->fabric_attr->prov_name = strdup(provider);
  fi_info* found = nullptr;
  const int error =
      fi_getinfo(kApiVersion, host, nullptr, host != nullptr ? FI_SOURCE : 0,
                 hints.get(), &found);
  return Info(error == 0 ? found : nullptr);
}

Info BestRdma(const BackendConfig& config, const SocketAddress& host) {
  const Info all = Query(nullptr, nullptr);
  const std::string adapter = RdmaPort{config.rdma_port.value_or("")}.adapter();
  const fi_info* best =
      BestAdapter(all.get(), host, config.near_pci_device, adapter);
  return Info(best == nullptr ? nullptr : fi_dupinfo(best));
}

bool MayCrashAsAConnectionEnds(const fi_info& info) {
  return info.ep_attr->protocol == FI_PROTO_RXM &&
         fi_version() < FI_VERSION(2, 7) && !IsBundled() &&
         !(IsSet("FI_OFI_RXM_USE_SRX") && IsSet("FI_OFI_RXM_SAR_LIMIT"));
}

}  // namespace

absl::StatusOr<Info> ChooseProvider(const BackendConfig& config,
                                    const SocketAddress& host) {
  Info info = host.loopback() || config.rdma_port == ""
                  ? nullptr
                  : BestRdma(config, host);
  if (!info && !config.rdma_port.value_or("").empty()) {
    return Error(
        KVF_UNSUPPORTED,
        "libfabric has no provider for it; see `fi_info -t FI_EP_RDM`");
  }
  const char* source =
      !host.loopback() && !config.rdma_port && IsSet("FI_TCP_IFACE")
          ? nullptr
          : config.host.c_str();
  if (!info) info = Query("tcp", source);
  if (!info && IsSet("FI_PROVIDER")) {
    info = Query(nullptr, nullptr);
    if (info && HasIp(*info)) info = Query(nullptr, source);
  }
  if (!info) {
    return Error(KVF_UNSUPPORTED,
                 "libfabric has no provider of reliable tagged messages at ",
                 config.host,
                 "; check FI_PROVIDER and `fi_info -t FI_EP_RDM -c FI_TAGGED`");
  }
  if (host.loopback() && !StaysOnThisHost(*info)) {
    return Error(KVF_UNSUPPORTED, "FI_PROVIDER leaves only ",
                 CoreProvider(*info),
                 ", which other hosts could reach, but the agent listens on "
                 "loopback; unset it, or set listen");
  }
  if (config.require_rdma && !IsRdma(*info)) {
    return Error(KVF_UNSUPPORTED,
                 "require_rdma is set, but libfabric offers only ",
                 CoreProvider(*info), " at ", config.host,
                 host.loopback() ? ", a loopback address"
                                 : "; see `fi_info -t FI_EP_RDM`");
  }
  if (MayCrashAsAConnectionEnds(*info)) {
    config.log(KVF_LOG_WARNING,
               "up to libfabric 2.6, ofi_rxm can crash or hang as a connection "
               "ends; set "
               "FI_OFI_RXM_USE_SRX=1 and FI_OFI_RXM_SAR_LIMIT=0, or use the "
               "ucx backend");
  }
  return info;
}

}  // namespace kvf::ofi
