#ifndef KVFERRY_TRANSFER_AGENT_CONFIG_OPEN_BACKENDS_H_
#define KVFERRY_TRANSFER_AGENT_CONFIG_OPEN_BACKENDS_H_

#include <vector>

#include "transfer/agent/config/options.h"
#include "transfer/backends/backend.h"

namespace kvf {

// Opens the backends that `options` ask for, in order of preference. A name
// that no backend has is KVF_INVALID_ARGUMENT.
absl::StatusOr<std::vector<NamedBackend>> OpenBackends(
    const Options& options, const BackendConfig& config);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONFIG_OPEN_BACKENDS_H_
