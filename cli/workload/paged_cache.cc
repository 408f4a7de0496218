#include "cli/workload/paged_cache.h"

namespace kvf::cli {

PagedCache::PagedCache(const Model& model, const Sharding& sharding,
                       uint32_t rank, const std::vector<uint64_t>& blocks,
                       kvf_memory where)
    : groups_(model.groups.size()) {
  for (size_t i = 0; i < groups_.size(); ++i) {
    const CacheGroup& group = model.groups[i];
    const auto layers = sharding.Layers(model, group, rank);
    if (layers.empty()) continue;
    groups_[i] = std::make_unique<GroupPages>(
        CacheGroup{group.name, group.shape, {layers.begin(), layers.end()}},
        sharding, rank, blocks[i], where);
    described_.push_back(groups_[i]->description());
  }
  description_.groups = described_.data();
  description_.group_count = described_.size();
  description_.memory = where;
  description_.tp_rank = rank % sharding.tp;
  description_.tp_size = sharding.tp;
  description_.pp_rank = rank / sharding.tp;
  description_.pp_size = sharding.pp;
  description_.total_layers = model.layers;
}

PagedCache::PagedCache(const Model& model, const Sharding& sharding,
                       uint32_t rank, uint64_t blocks, kvf_memory where)
    : PagedCache(model, sharding, rank,
                 std::vector<uint64_t>(model.groups.size(), blocks), where) {}

}  // namespace kvf::cli
