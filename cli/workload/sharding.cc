#include "cli/workload/sharding.h"

#include <algorithm>

#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

Range Share(uint64_t total, uint64_t index, uint64_t shares) {
  const uint64_t begin = total * index / shares;
  return {begin, std::max(total * (index + 1) / shares, begin + 1)};
}

}  // namespace

void Sharding::CheckStages(const Model& model) const {
  if (pp > model.layers) {
    throw UsageError(Cat(pp, " pipeline stages are more than the ",
                         model.layers, " layers"));
  }
  for (uint32_t stage = 0; stage < pp; ++stage) {
    if (std::ranges::any_of(model.groups, [&](const CacheGroup& group) {
          return !Layers(model, group, stage * tp).empty();
        })) {
      continue;
    }
    const Range layers = Share(model.layers, stage, pp);
    throw UsageError(Cat("with ", pp, " pipeline stages, one has layers ",
                         layers.begin, " to ", layers.end - 1,
                         ", which keep no cache; use fewer stages"));
  }
}

std::span<const uint32_t> Sharding::Layers(const Model& model,
                                           const CacheGroup& group,
                                           uint32_t rank) const {
  const Range stage = Share(model.layers, rank / tp, pp);
  return {std::ranges::lower_bound(group.layers, stage.begin),
          std::ranges::lower_bound(group.layers, stage.end)};
}

Range Sharding::Heads(const CacheShape& shape, uint32_t rank) const {
  return Share(shape.heads, rank % tp, tp);
}

uint64_t Sharding::BytesFor(const Model& model, uint32_t rank,
                            Range tokens) const {
  uint64_t bytes = 0;
  for (const CacheGroup& group : model.groups) {
    const CacheShape& shape = group.shape;
    bytes += shape.Moved(tokens).size() * shape.head_bytes() * shape.planes *
             Heads(shape, rank).size() * Layers(model, group, rank).size();
  }
  return bytes;
}

uint64_t Sharding::BytesFor(const Model& model, Range tokens) const {
  uint64_t bytes = 0;
  for (const CacheGroup& group : model.groups) {
    bytes += group.shape.Moved(tokens).size() * StoredSlotBytes(group);
  }
  return bytes;
}

uint64_t Sharding::StoredSlotBytes(const CacheGroup& group) const {
  const uint32_t heads = group.shape.heads;
  return group.slot_bytes() / heads * std::max(heads, tp);
}

Range Sharding::KeptBlocks(const CacheShape& shape, uint64_t tokens) const {
  const Range kept = shape.Kept(tokens);
  return {kept.begin / SlotsInBlock(shape),
          DivideUp(kept.end, SlotsInBlock(shape))};
}

uint64_t Sharding::BlocksFor(uint64_t tokens) const {
  return DivideUp(tokens, block_tokens);
}

std::string Sharding::Describe() const {
  return Cat("TP ", tp, ", PP ", pp, ", ", layout, ", ", block_tokens,
             "-token blocks");
}

}  // namespace kvf::cli
