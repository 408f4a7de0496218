#include "orchestration/layout/test_cache.h"

#include "orchestration/layout/box_list.h"

namespace kvf {

absl::StatusOr<Cache> MakeCache(const CacheSpec& spec) {
  std::vector<kvf_tensor> tensors;
  for (uint64_t layer = spec.layers.begin; layer < spec.layers.end; ++layer) {
    tensors.push_back(
        {.data = reinterpret_cast<void*>((layer + 1) * kTestLayerSpacing),
         .layer = static_cast<uint32_t>(layer),
         .axes = spec.axes.c_str(),
         .axis_count = spec.extents.size(),
         .extents = spec.extents.data()});
  }
  const kvf_group group{.element_type = spec.element_type.c_str(),
                        .element_size = kTestElementSize,
                        .tensors = tensors.data(),
                        .tensor_count = tensors.size(),
                        .total_heads = spec.total_heads,
                        .flags = spec.flags};
  return Cache::From({.groups = &group,
                      .group_count = 1,
                      .tp_rank = spec.tp_rank,
                      .tp_size = spec.tp_size,
                      .pp_rank = spec.pp_rank,
                      .pp_size = spec.pp_size,
                      .fingerprint = spec.fingerprint.c_str(),
                      .cp_rank = spec.cp_rank,
                      .cp_size = spec.cp_size,
                      .cp_interleave = spec.cp_interleave});
}

TestRank::TestRank(const CacheSpec& spec, const std::vector<int64_t>& blocks,
                   uint64_t tokens)
    : cache(MakeCache(spec).value()) {
  const kvf_blocks list{.ids = blocks.data(), .count = blocks.size()};
  tables = cache.MakeTables({&list, 1}, tokens, true).value();
}

Addresses TestRank::Bytes(Role role, const Part& part, const Box& box) const {
  std::vector<Pattern> patterns;
  AppendBox(cache, tables, role, part, box, patterns);
  return AddressesOf(CopyList({}, {}, std::move(patterns)));
}

Addresses TestRank::Bytes(Role role, const Part& part) const {
  return Bytes(role, part,
               {part.group, {0, kMaxLayers}, part.heads, part.tokens});
}

}  // namespace kvf
