#ifndef KVFERRY_TRANSFER_BACKENDS_EXPORT_H_
#define KVFERRY_TRANSFER_BACKENDS_EXPORT_H_

#include <memory>
#include <string>

#include "transfer/backends/backend.h"

namespace kvf {

// Each plugin defines this, and export.cc puts the result behind table.h.
// `config.log` is never empty.
absl::StatusOr<std::unique_ptr<Backend>> OpenThisBackend(
    const BackendConfig& config);

// The copy of the description's `library` that the plugin has been linked with.
struct LinkedLibrary {
  std::string version;
  const void* symbol = nullptr;  // Any function of it, to find its file by.
};

// Only a plugin that is built on a library defines this.
LinkedLibrary LibraryOfThisBackend();

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BACKENDS_EXPORT_H_
