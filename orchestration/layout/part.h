#ifndef KVFERRY_ORCHESTRATION_LAYOUT_PART_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_PART_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "orchestration/layout/range.h"
#include "orchestration/layout/token_shard.h"
#include "transfer/plan/element.h"

namespace kvf {

// The order in which a box's elements travel. Both sides can name it with one
// strided shape, so the gather and the scatter between them convert the layout.
//
// A box goes by layer, then K and V, then pieces of tokens cut at multiples of
// `token_granule`, and within a piece by `steps`, the last varying fastest.
// Between interleaved ranks, SharedTokens cuts the pieces instead.
struct WireOrder {
  enum Step : uint8_t { kToken, kHead, kDimTile, kDim };

  std::array<Step, 4> steps{kToken, kHead, kDimTile, kDim};
  uint64_t token_granule = 1;
  uint64_t dim_tile =
      0;  // If 0, kDim is the whole dim and kDimTile is nothing.
  bool head_by_head = false;  // Within a piece, the head varies slowest of all.
};

enum class Role : uint8_t { kSender, kReceiver };

// One side converts between its own elements and the other's, which are what
// crosses the wire.
struct Conversion {
  Role by;
  ElementType others_type;
  std::vector<float> others_scales;  // By the part's layers, then by plane.
};

struct ShardPair {
  const TokenShard& of(Role role) const {
    return role == Role::kSender ? sender : receiver;
  }

  TokenShard sender;
  TokenShard receiver;
};

// What one receiving rank wants of one group from one sending rank.
struct Part {
  std::string group;
  std::vector<uint32_t> layers;  // Ascending.
  Range heads;
  Range tokens;
  WireOrder order;
  std::optional<Conversion> conversion;
  // If not, `tokens` counts blocks of state. Each side sets it for itself.
  bool has_tokens = true;
  // Set if either side interleaves. The part and its boxes then carry only
  // those of their `tokens` that are in both shards.
  std::optional<ShardPair> shards;
};

// What one write carries of the part that has this group and these heads.
struct Box {
  std::string group;
  Range layers;
  Range heads;
  Range tokens;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_PART_H_
