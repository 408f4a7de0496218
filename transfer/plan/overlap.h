#ifndef KVFERRY_TRANSFER_PLAN_OVERLAP_H_
#define KVFERRY_TRANSFER_PLAN_OVERLAP_H_

#include <cstdint>
#include <optional>
#include <span>

#include "transfer/base/status.h"
#include "transfer/plan/copy_list.h"

namespace kvf {

// Whether each dim steps clear of all that lies inside it, in which case no two
// of the shape's runs overlap.
bool IsNested(uint64_t run, std::span<const kvf_dim> dims);

// The heap that FindOverlap takes: for each extent and each offset of a
// pattern, for each pattern, and once if there are any patterns. Thousands of
// shapes whose own dims interleave, which no tensor's do, take up to 128 MiB
// more.
inline constexpr uint64_t kOverlapBytesPerEntry = 16;
inline constexpr uint64_t kOverlapBytesPerPattern = 7;
inline constexpr uint64_t kOverlapSpareBytes = 64 << 10;

// An address that the list names twice, if there is one. A pattern's runs are
// visited only where it interleaves with something; too much of that is
// refused.
absl::StatusOr<std::optional<uint64_t>> FindOverlap(const CopyList& list);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_OVERLAP_H_
