#ifndef KVFERRY_TRANSFER_BACKENDS_LOADER_H_
#define KVFERRY_TRANSFER_BACKENDS_LOADER_H_

#include <memory>
#include <string>
#include <string_view>

#include "transfer/backends/backend.h"
#include "transfer/backends/discovery.h"

namespace kvf {

// Loads a backend's plugin and opens one instance of it. The host's signal
// handlers and environment stay as they were. KVF_UNSUPPORTED means that the
// plugin, its library or a transport that fits `config` is missing.
// Thread-safe.
absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(
    const BackendDescription& backend, const BackendConfig& config);
// The same, after DescribeBackend.
absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(
    std::string_view name, const BackendConfig& config);

struct PluginState {
  absl::Status fault;  // Why it does not load, as far as that has been tried.
  std::string path;    // Empty if it is missing.
  bool loaded = false;
  // These two are known once it has loaded.
  std::string library_version;
  std::string library_path;
};

// Loads the plugin first if `load` is set, but opens nothing. Thread-safe.
PluginState InspectPlugin(const BackendDescription& backend, bool load);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BACKENDS_LOADER_H_
