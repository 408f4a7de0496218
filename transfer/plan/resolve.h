// Checks a descriptor list, unexpanded, and turns it into addresses.
#ifndef KVFERRY_TRANSFER_PLAN_RESOLVE_H_
#define KVFERRY_TRANSFER_PLAN_RESOLVE_H_

#include <cstdint>
#include <vector>

#include "transfer/base/hash_map.h"
#include "transfer/base/status.h"
#include "transfer/plan/copy_list.h"
#include "transfer/plan/packing.h"

namespace kvf {

struct Region {
  uint64_t address = 0;
  uint64_t length = 0;
  kvf_memory memory{};
  bool known_writable = false;
};

using RegionTable = HashMap<uint64_t, Region>;

inline bool SameMemory(kvf_memory a, kvf_memory b) {
  return a.kind == b.kind &&
         (a.kind == KVF_MEMORY_HOST || a.device == b.device);
}

// The list's bytes, after the checks that need no regions: pointers, limits and
// overflow. The other functions on lists assume that these have passed.
absl::StatusOr<uint64_t> MeasureList(const kvf_list& list);
absl::StatusOr<uint64_t> MeasureList(const PackedView& list);

// The regions that the list names, each once.
std::vector<uint64_t> RegionsOf(const kvf_list& list);

// A region that is not in the table fails with `unknown_region`.
absl::StatusOr<CopyList> Resolve(const kvf_list& list,
                                 const RegionTable& regions,
                                 kvf_code unknown_region);
absl::StatusOr<CopyList> Resolve(const PackedView& list,
                                 const RegionTable& regions,
                                 kvf_code unknown_region);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_RESOLVE_H_
