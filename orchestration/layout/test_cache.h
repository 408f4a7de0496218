// For tests: small caches at made-up addresses, which planning never touches.

#ifndef KVFERRY_ORCHESTRATION_LAYOUT_TEST_CACHE_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_TEST_CACHE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "orchestration/layout/cache.h"
#include "orchestration/layout/part.h"
#include "transfer/plan/byte_model.h"

namespace kvf {

// One group, with one dense tensor a layer.
struct CacheSpec {
  std::string axes = "kv block token head dim";
  std::vector<int64_t> extents = {2, 8, 4, 2, 4};
  Range layers{0, 2};
  uint32_t tp_rank = 0;
  uint32_t tp_size = 1;
  uint32_t pp_rank = 0;
  uint32_t pp_size = 1;
  uint32_t total_heads = 0;
  std::string element_type = "float16";
  std::string fingerprint;
  uint32_t cp_rank = 0;
  uint32_t cp_size = 1;
  uint64_t cp_interleave = 1;
  uint64_t flags = 0;
};

inline constexpr uint32_t kTestElementSize = 2;
inline constexpr uint64_t kTestLayerSpacing = uint64_t{1} << 32;

// Layer n lies at (n + 1) * kTestLayerSpacing.
absl::StatusOr<Cache> MakeCache(const CacheSpec& spec);

// A cache, and a request's blocks in it. The arguments are valid.
struct TestRank {
  explicit TestRank(const CacheSpec& spec,
                    const std::vector<int64_t>& blocks = {5, 1, 6},
                    uint64_t tokens = 10);

  // The bytes of a box, in the order in which they travel.
  Addresses Bytes(Role role, const Part& part, const Box& box) const;
  Addresses Bytes(Role role, const Part& part) const;

  Cache cache;
  std::vector<BlockTable> tables;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_TEST_CACHE_H_
