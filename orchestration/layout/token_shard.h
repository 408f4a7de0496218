// Context parallelism: which of a request's tokens a rank holds, and where.
#ifndef KVFERRY_ORCHESTRATION_LAYOUT_TOKEN_SHARD_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_TOKEN_SHARD_H_

#include <algorithm>
#include <cstdint>

#include "orchestration/layout/range.h"
#include "orchestration/layout/rank_layout.h"

namespace kvf {

// Runs of `interleave` tokens are dealt to `size` ranks in turn, and this rank
// packs its own into consecutive slots. With one rank, a token is its own slot.
struct TokenShard {
  uint64_t rank = 0;
  uint64_t size = 1;
  uint64_t interleave = 1;
  // Within each aligned run of this many slots, one stride leads to the next.
  uint64_t granule = 1;

  // If so, nothing below overflows for up to kMaxTokens tokens.
  bool valid() const;
  uint64_t cycle() const { return size * interleave; }

  // For a token that it holds, this is its slot.
  uint64_t SlotsBefore(uint64_t token) const {
    const uint64_t first = rank * interleave;
    return token / cycle() * interleave +
           std::clamp(token % cycle(), first, first + interleave) - first;
  }
  Range SlotsOf(Range tokens) const {
    return {SlotsBefore(tokens.begin), SlotsBefore(tokens.end)};
  }
  uint64_t TokenAt(uint64_t slot) const {
    return (slot / interleave * size + rank) * interleave + slot % interleave;
  }
  // The first token from `token` on that it holds.
  uint64_t Next(uint64_t token) const { return TokenAt(SlotsBefore(token)); }
  bool operator==(const TokenShard&) const = default;
};

// A rank holds the tokens of its window that are in its shard. Contiguous
// ranks narrow the window, and interleaved ranks the shard.
TokenShard ShardOf(const RankLayout& rank, const GroupLayout& group);
// Of a request of `tokens`. If not empty, it begins on a block's edge.
Range WindowOf(const RankLayout& rank, const GroupLayout& group,
               uint64_t tokens);

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_TOKEN_SHARD_H_
