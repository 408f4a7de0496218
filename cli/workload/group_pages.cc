#include "cli/workload/group_pages.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kvf::cli {

GroupPages::GroupPages(CacheGroup group, const Sharding& sharding,
                       uint32_t rank, uint64_t blocks, kvf_memory where)
    : group_(std::move(group)),
      heads_(sharding.Heads(group_.shape, rank)),
      layout_(group_, sharding, rank, blocks),
      memory_(AllocateMemory(layout_.total_bytes, where)) {
  for (size_t i = 0; i < group_.layers.size(); ++i) {
    auto tensor = KVF_INIT(kvf_tensor);
    tensor.data = memory_->address() + i * layout_.layer.stride;
    tensor.layer = group_.layers[i];
    tensor.axes = layout_.axes.c_str();
    tensor.axis_count = layout_.extents.size();
    tensor.extents = layout_.extents.data();
    tensor.strides = layout_.strides.data();
    tensors_.push_back(tensor);
  }
  description_.name = group_.name.c_str();
  description_.element_type = group_.shape.element.name.c_str();
  description_.element_size = group_.shape.element.size;
  description_.tensors = tensors_.data();
  description_.tensor_count = tensors_.size();
  if (layout_.has_heads) {
    description_.total_heads = group_.shape.heads;
    description_.has_first_head = 1;
    description_.first_head = heads_.begin;
  }
}

// Calls visit(offset, the page's part of `tokens`, its layer's K or V pattern).
template <typename Visit>
void GroupPages::ForEachPage(BlockList blocks, Range tokens, Pattern pattern,
                             const Visit& visit) const {
  const uint64_t block_tokens = layout_.token.extent;
  for (uint64_t layer = 0; layer < group_.layers.size(); ++layer) {
    for (uint64_t kv = 0; kv < layout_.kv.extent; ++kv) {
      const Pattern plane = pattern.Branch(group_.layers[layer]).Branch(kv);
      const uint64_t base =
          layer * layout_.layer.stride + kv * layout_.kv.stride;
      for (uint64_t token = tokens.begin; token < tokens.end;) {
        const uint64_t index = token / block_tokens;
        const uint64_t end = std::min(tokens.end, (index + 1) * block_tokens);
        visit(base + blocks.ids[index - blocks.first] * layout_.block.stride,
              Range{token, end}, plane);
        token = end;
      }
    }
  }
}

// Calls visit(data, length, pattern) for each contiguous run of one head.
template <typename Visit>
void GroupPages::ForEachRun(std::byte* page, Range tokens, Pattern plane,
                            const Visit& visit) const {
  const uint64_t length = layout_.dim.extent * group_.shape.element.size;
  std::byte* slot =
      page + tokens.begin % layout_.token.extent * layout_.token.stride;
  for (uint64_t token = tokens.begin; token < tokens.end; ++token) {
    for (uint64_t head = 0; head < heads_.size(); ++head) {
      const Pattern row =
          plane.Branch(token * group_.shape.heads + heads_.begin + head);
      for (uint64_t tile = 0; tile < layout_.tile.extent; ++tile) {
        visit(slot + head * layout_.head.stride + tile * layout_.tile.stride,
              length, row.Skip(tile * length / 8));
      }
    }
    slot += layout_.token.stride;
  }
}

void GroupPages::Fill(BlockList blocks, Range slots, Pattern pattern,
                      const Recode& recode) {
  ForEachPage(blocks, slots, pattern,
              [&](uint64_t offset, Range part, Pattern plane) {
                ForEachRun(memory_->view() + offset, part, plane,
                           [&](std::byte* data, size_t length, Pattern run) {
                             run.Fill(data, length);
                             if (recode) recode({data, length});
                           });
                memory_->Store(offset, layout_.page_bytes);
              });
}

Verdict GroupPages::Check(BlockList blocks, Range slots, Pattern pattern,
                          const Recode& recode) {
  std::vector<std::byte> expected;
  const auto matches = [&](const std::byte* data, size_t length, Pattern run) {
    if (!recode) return run.Matches(data, length);
    expected.resize(length);
    run.Fill(expected.data(), length);
    recode(expected);
    return std::memcmp(data, expected.data(), length) == 0;
  };
  Verdict verdict;
  ForEachPage(blocks, slots, pattern,
              [&](uint64_t offset, Range part, Pattern plane) {
                memory_->Load(offset, layout_.page_bytes);
                ForEachRun(memory_->view() + offset, part, plane,
                           [&](std::byte* data, size_t length, Pattern run) {
                             verdict.Add(matches(data, length, run), length);
                           });
              });
  return verdict;
}

}  // namespace kvf::cli
