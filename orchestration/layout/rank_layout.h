// What ranks tell each other about their caches: enough to decide who sends
// what, and in which order. Strides and addresses are never sent.
#ifndef KVFERRY_ORCHESTRATION_LAYOUT_RANK_LAYOUT_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_RANK_LAYOUT_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kvferry.h"
#include "orchestration/layout/range.h"
#include "transfer/plan/element.h"

namespace kvf {

inline constexpr uint32_t kMaxLayers = 1 << 16;
inline constexpr size_t kMaxGroups = 256;
inline constexpr uint64_t kMaxTokens = uint64_t{1} << 40;

inline bool IsScale(float scale) { return std::isnormal(scale) && scale > 0; }

struct GroupLayout {
  // The tensors' dims are tiled, but not all alike.
  static constexpr uint64_t kMixedTiles = 1;

  std::string name;
  std::string element_type;
  uint32_t element_size = 0;
  uint64_t planes = 0;  // The extent of the kv axis.
  uint64_t dim = 0;
  bool has_tokens = false;
  uint64_t total_heads = 0;  // 1 where there is no head axis.
  Range heads;
  std::vector<uint32_t> layers;  // Ascending.

  // Within each aligned run of this many tokens, one stride leads to the next.
  uint64_t token_granule = 0;
  uint64_t dim_tile = 0;  // 0 if not tiled.
  bool heads_tiled = false;
  std::vector<float> scales;  // None, or by layer and then by plane.
  // The context-parallel ranks share out its tokens. Otherwise each has all.
  bool sharded = false;
  // The tokens to a block, if they are shared out contiguously. Otherwise 0.
  uint64_t contiguous_block = 0;

  // Nothing, unless its elements can be converted.
  std::optional<ElementType> type() const {
    const auto named = ElementTypeNamed(element_type);
    return named && SizeOf(*named) == element_size ? named : std::nullopt;
  }
  // `layer` is one of its own.
  float ScaleOf(uint32_t layer, uint64_t plane) const {
    const size_t position =
        std::ranges::lower_bound(layers, layer) - layers.begin();
    return scales.empty() ? 1 : scales[position * planes + plane];
  }
  bool operator==(const GroupLayout&) const = default;
};

struct RankLayout {
  uint32_t tp_rank = 0;
  uint32_t tp_size = 1;
  uint32_t pp_rank = 0;
  uint32_t pp_size = 1;
  uint32_t total_layers = 0;  // 0 if not known.
  std::string fingerprint;
  std::vector<GroupLayout> groups;
  // As a sender, it converts the parts that ask for that.
  bool converts_on_request = false;
  std::string weights_digest;
  uint32_t cp_rank = 0;
  uint32_t cp_size = 1;
  uint64_t cp_interleave = 1;  // Always 1 if cp_size is.

  // Sizes that are far over any limit must not wrap round to a few.
  uint64_t ranks() const {
    return std::min<uint64_t>(uint64_t{tp_size} * pp_size, UINT32_MAX) *
           cp_size;
  }
  uint64_t place() const {
    return (uint64_t{pp_rank} * cp_size + cp_rank) * tp_size + tp_rank;
  }
  bool contiguous() const { return cp_interleave == KVF_CP_CONTIGUOUS; }
  const GroupLayout* Find(std::string_view name) const {
    for (const GroupLayout& group : groups) {
      if (group.name == name) return &group;
    }
    return nullptr;
  }
  bool operator==(const RankLayout&) const = default;
};

// For errors, such as "tp_size 2 and pp_size 1".
inline std::string SizesOf(const RankLayout& rank) {
  std::string sizes = "tp_size " + std::to_string(rank.tp_size);
  if (rank.cp_size > 1) sizes += ", cp_size " + std::to_string(rank.cp_size);
  return sizes + " and pp_size " + std::to_string(rank.pp_size);
}

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_RANK_LAYOUT_H_
