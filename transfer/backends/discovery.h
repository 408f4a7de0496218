// Which backends there are: those that were built with this library, and those
// that a libkvferry_<name>.backend in a plugin folder describes. Such a file
// outranks the built description of its name, and those in later folders.
// Nothing here loads a plugin. Thread-safe.
#ifndef KVFERRY_TRANSFER_BACKENDS_DISCOVERY_H_
#define KVFERRY_TRANSFER_BACKENDS_DISCOVERY_H_

#include <string_view>
#include <vector>

#include "transfer/backends/description.h"

namespace kvf {

// All of them, in the order of `auto`. It fails only with
// KVF_RESOURCE_EXHAUSTED.
absl::StatusOr<std::vector<BackendDescription>> DiscoverBackends();

// One of them. A name that is not among them is KVF_INVALID_ARGUMENT.
absl::StatusOr<BackendDescription> DescribeBackend(std::string_view name);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BACKENDS_DISCOVERY_H_
