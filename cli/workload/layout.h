#ifndef KVFERRY_CLI_WORKLOAD_LAYOUT_H_
#define KVFERRY_CLI_WORKLOAD_LAYOUT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cli/workload/model.h"
#include "cli/workload/sharding.h"

namespace kvf::cli {

std::vector<std::string> LayoutNames();

// Where each element of one rank's part of a group lies. In every layout a
// page, which is one block of one layer's K or V, is contiguous.
struct Layout {
  struct Axis {
    uint64_t extent = 1;
    uint64_t stride = 0;  // Bytes.
  };

  // `group` has only this rank's layers. Throws UsageError if it cannot be
  // stored that way.
  Layout(const CacheGroup& group, const Sharding& sharding, uint32_t rank,
         uint64_t blocks);

  // A head's elements lie in `tile.extent` runs of `dim.extent`.
  Axis layer, kv, block, token, head, tile, dim;
  uint64_t page_bytes = 0;
  uint64_t total_bytes = 0;

  // One layer, as a kvf_tensor gives it.
  bool has_heads = true;
  std::string axes;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_LAYOUT_H_
