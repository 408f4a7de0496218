#include "orchestration/layout/token_shard.h"

#include "transfer/plan/limits.h"

namespace kvf {

bool TokenShard::valid() const {
  return rank < size && size <= kMaxPeers && interleave > 0 &&
         interleave <= (size == 1 ? 1 : kMaxTokens) && granule > 0 &&
         granule <= kMaxTokens;
}

TokenShard ShardOf(const RankLayout& rank, const GroupLayout& group) {
  // No request reaches the end of a longer one.
  const uint64_t granule = std::min(group.token_granule, kMaxTokens);
  if (!group.sharded || rank.contiguous()) return {.granule = granule};
  return {rank.cp_rank, rank.cp_size, rank.cp_interleave, granule};
}

// The blocks are shared out evenly, and the lowest ranks take any left over.
Range WindowOf(const RankLayout& rank, const GroupLayout& group,
               uint64_t tokens) {
  if (!group.sharded || !rank.contiguous() || tokens == 0) return {0, tokens};
  const uint64_t blocks = (tokens - 1) / group.contiguous_block + 1;
  const auto first_token = [&](uint64_t of) {
    const uint64_t block =
        of * (blocks / rank.cp_size) + std::min(of, blocks % rank.cp_size);
    return std::min(block * group.contiguous_block, tokens);
  };
  return {first_token(rank.cp_rank), first_token(rank.cp_rank + 1)};
}

}  // namespace kvf
