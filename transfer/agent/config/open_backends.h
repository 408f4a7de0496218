#ifndef KVFERRY_TRANSFER_AGENT_CONFIG_OPEN_BACKENDS_H_
#define KVFERRY_TRANSFER_AGENT_CONFIG_OPEN_BACKENDS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "transfer/agent/config/options.h"
#include "transfer/agent/config/rail_devices.h"
#include "transfer/backends/backend.h"
#include "transfer/backends/description.h"

namespace kvf {

// Has the agent's port listen at the config's host, and says so in the config.
using LendPort = absl::FunctionRef<absl::Status(BackendConfig&)>;

// Opens the backends that `options` ask for, once for each of their devices, in
// the order of AgentInfo::backends. A name that no backend has is
// KVF_INVALID_ARGUMENT.
absl::StatusOr<std::vector<NamedBackend>> OpenBackends(
    const Options& options, const BackendConfig& config,
    const HostDevices& host, LendPort lend_port);

// Reorders those of `auto` for the host's adapters.
void PreferForDevices(std::vector<BackendDescription>& backends,
                      const HostDevices& host);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONFIG_OPEN_BACKENDS_H_
