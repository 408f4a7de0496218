#include "transfer/agent/config/open_backends.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iterator>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "transfer/backends/loader.h"
#include "transfer/base/log.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

absl::StatusOr<std::vector<BackendDescription>> Wanted(
    const Options& options, const HostDevices& host) {
  std::vector<BackendDescription> wanted;
  if (options.backends.empty()) {
    KVF_ASSIGN_OR_RETURN(wanted, DiscoverBackends());
    PreferForDevices(wanted, host);
  }
  for (const std::string& name : options.backends) {
    absl::StatusOr<BackendDescription> backend = DescribeBackend(name);
    KVF_RETURN_IF_ERROR(Annotate(backend.status(), "option backend=",
                                 Quoted(absl::StrJoin(options.backends, ","))));
    wanted.push_back(*std::move(backend));
  }
  return wanted;
}

absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendDescription& backend,
                                              BackendConfig config,
                                              LendPort lend_port) {
  // One that stays on its host has no TCP to fall back to, so there is nothing
  // to forbid it.
  config.require_rdma &= backend.reaches_other_hosts;
  if (config.require_rdma && !backend.can_use_rdma)
    return Error(KVF_UNSUPPORTED, "require_rdma is set, but it has no RDMA");
  if (backend.uses_agents_port) KVF_RETURN_IF_ERROR(lend_port(config));
  return OpenBackend(backend, config);
}

bool OperatorChoosesDevices(const BackendDescription& backend) {
  return std::ranges::any_of(backend.device_variables,
                             [](const std::string& name) {
                               return secure_getenv(name.c_str()) != nullptr;
                             });
}

// Never empty. If none of the default devices opens, the backend chooses.
absl::StatusOr<std::vector<NamedBackend>> OpenOnDevices(
    const BackendDescription& backend, const BackendConfig& config,
    const std::vector<RailDevice>& devices, bool named, LendPort lend_port) {
  // The default devices are RDMA ports.
  const bool has_rails =
      backend.reaches_other_hosts &&
      (named || (backend.can_use_rdma && !OperatorChoosesDevices(backend)));
  std::vector<NamedBackend> opened;
  std::vector<absl::Status> faults;
  for (const RailDevice& device :
       has_rails ? devices : std::vector<RailDevice>()) {
    BackendConfig own = config;
    own.host = device.host;
    own.rdma_port = device.rdma_port;
    absl::StatusOr<std::unique_ptr<Backend>> instance =
        Open(backend, own, lend_port);
    if (instance.ok()) {
      opened.push_back({backend.name, *std::move(instance), device.network});
      continue;
    }
    faults.push_back(Annotate(instance.status(), "device ", device.name));
    if (IsShortage(faults.back())) return faults.back();
  }
  if (opened.empty() && named && !faults.empty()) return faults.front();
  for (const absl::Status& fault : faults) {
    Log(named ? KVF_LOG_WARNING : KVF_LOG_INFO, "backend ", backend.name,
        " goes without ", fault.message());
  }
  if (!opened.empty()) return opened;
  KVF_ASSIGN_OR_RETURN(std::unique_ptr<Backend> instance,
                       Open(backend, config, lend_port));
  opened.push_back({backend.name, std::move(instance)});
  return opened;
}

}  // namespace

void PreferForDevices(std::vector<BackendDescription>& backends,
                      const HostDevices& host) {
  const auto suits_a_port = [&](const BackendDescription& backend) {
    return std::ranges::any_of(host.nearest_ports, [&](const RdmaPort& port) {
      return std::ranges::count(backend.preferred_for_drivers, port.driver) > 0;
    });
  };
  const auto networked =
      std::ranges::find_if(backends, &BackendDescription::reaches_other_hosts);
  const auto first_that_loads = [&](const auto& suits) {
    return std::find_if(networked, backends.end(), [&](const auto& backend) {
      return std::invoke(suits, backend) && InspectPlugin(backend, true).loaded;
    });
  };
  if (host.nearest_ports.empty()) return;
  auto best = first_that_loads(suits_a_port);
  if (best == backends.end())
    best = first_that_loads(&BackendDescription::can_use_rdma);
  // Only one moves up, so that with a peer that has no RDMA the sum of the two
  // places still favours what that peer prefers.
  if (best != backends.end()) std::rotate(networked, best, best + 1);
}

absl::StatusOr<std::vector<NamedBackend>> OpenBackends(
    const Options& options, const BackendConfig& config,
    const HostDevices& host, LendPort lend_port) {
  KVF_ASSIGN_OR_RETURN(const auto wanted, Wanted(options, host));
  const bool named = !options.devices.empty();
  KVF_ASSIGN_OR_RETURN(const std::vector<RailDevice> devices,
                       named ? host.Named(options.devices) : host.Defaults());
  std::vector<NamedBackend> opened;
  std::vector<NamedBackend> on_further_devices;
  std::vector<std::string> faults;
  bool has_rdma = false;
  for (const BackendDescription& described : wanted) {
    const std::string& name = described.name;
    absl::StatusOr<std::vector<NamedBackend>> backend =
        OpenOnDevices(described, config, devices, named, lend_port);
    if (backend.ok()) {
      opened.push_back(std::move(backend->front()));
      std::move(backend->begin() + 1, backend->end(),
                std::back_inserter(on_further_devices));
      has_rdma |= described.reaches_other_hosts && described.can_use_rdma;
    } else if (options.backends.empty() && !IsShortage(backend.status())) {
      // A shortage passes, but the rank would lack the backend for life.
      Log(KVF_LOG_INFO, "going without backend ", name, ": ",
          backend.status().message());
      faults.push_back(absl::StrCat(name, ": ", backend.status().message()));
    } else {
      return Annotate(backend.status(), "backend ", name);
    }
  }
  if (opened.empty())
    return Error(KVF_UNSUPPORTED, "no backend could be opened. ",
                 absl::StrJoin(faults, ". "));
  if (config.require_rdma && !has_rdma) {
    return Error(KVF_UNSUPPORTED,
                 "require_rdma is set, and no backend has RDMA. ",
                 absl::StrJoin(faults, ". "));
  }
  std::ranges::move(on_further_devices, std::back_inserter(opened));
  return opened;
}

}  // namespace kvf
