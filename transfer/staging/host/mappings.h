#ifndef KVFERRY_TRANSFER_STAGING_HOST_MAPPINGS_H_
#define KVFERRY_TRANSFER_STAGING_HOST_MAPPINGS_H_

#include <cstdint>
#include <optional>
#include <span>

#include "transfer/base/status.h"
#include "transfer/plan/copy_list.h"

namespace kvf {

// An address in `ranges` that the process has mapped for reading but not for
// writing, if /proc/self/maps shows one. It touches none of the memory.
absl::StatusOr<std::optional<uint64_t>> FindReadOnly(
    std::span<const Extent> ranges);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_STAGING_HOST_MAPPINGS_H_
