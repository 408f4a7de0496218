#ifndef KVFERRY_ORCHESTRATION_LAYOUT_CACHE_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_CACHE_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "orchestration/layout/rank_layout.h"
#include "orchestration/layout/tensor_layout.h"
#include "transfer/base/status.h"
#include "transfer/plan/resolve.h"

namespace kvf {

// The blocks that hold a request's `tokens` in one group. A group with no token
// axis counts each block as one token. Of those tokens the rank holds the ones
// in its TokenShard, and `first_block` counts that shard's slots in blocks.
struct BlockTable {
  Range tokens;
  uint64_t first_block = 0;
  std::vector<uint64_t> ids;
};

// Groups with no token axis travel with the request's last token.
inline bool CarriesState(Range slice, uint64_t tokens) {
  return slice.Contains(std::max<uint64_t>(tokens, 1) - 1);
}

// One rank's cache, checked. Immutable, so any thread may plan with it.
class Cache {
 public:
  // One layer's K or V.
  struct Plane {
    uint64_t address;
    size_t layout;  // In its group's `layouts`.
  };

  struct Group {
    std::vector<TensorLayout> layouts;  // Each different one, once.
    std::vector<Plane> planes;          // By layer, then by kv.
    uint64_t blocks = 0;
    uint64_t block_tokens = 0;
    // Groups with the same number draw their blocks from the same tensors.
    size_t pool = 0;
  };

  // The structs that `cache` points to are all of this release's size.
  static absl::StatusOr<Cache> From(const kvf_cache& cache);

  const RankLayout& layout() const { return layout_; }
  // In the order of layout().groups.
  const std::vector<Group>& groups() const { return groups_; }
  kvf_memory memory() const { return memory_; }
  // As a receiver, it takes other elements than its own.
  bool converts() const { return converts_; }
  const std::vector<Region>& tensors() const { return tensors_; }
  uint64_t bytes_per_token() const;
  bool HasLayer(uint32_t layer) const;

  // Checks a session's block lists. A destination may name no block twice.
  absl::StatusOr<std::vector<BlockTable>> MakeTables(
      std::span<const kvf_blocks> lists, uint64_t tokens,
      bool destination) const;
  // The same for the lists of a slice, which need hold only its tokens.
  absl::StatusOr<std::vector<BlockTable>> MakeSliceTables(
      std::span<const kvf_blocks> lists, uint64_t tokens, Range slice) const;

 private:
  absl::Status AddGroup(const kvf_group& described);
  absl::StatusOr<BlockTable> MakeTable(size_t group, const kvf_blocks& list,
                                       uint64_t tokens, Range slice) const;
  absl::Status CheckDistinct(const std::vector<BlockTable>& tables) const;

  RankLayout layout_;
  std::vector<Group> groups_;
  kvf_memory memory_{};
  bool converts_ = false;
  std::vector<Region> tensors_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_CACHE_H_
