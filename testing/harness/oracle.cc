#include "testing/harness/oracle.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "kvferry.h"
#include "testing/harness/pattern.h"

namespace kvf::test {
namespace {

// The byte offset of each index along an axis, which may be tiled or absent.
std::vector<int64_t> Offsets(const Tensor& tensor, const std::string& axis) {
  std::vector<int64_t> offsets = {0};
  for (size_t a = 0; a < tensor.axes.size(); ++a) {
    if (tensor.axes[a] != axis) continue;
    std::vector<int64_t> finer;
    for (const int64_t outer : offsets) {
      for (int64_t i = 0; i < tensor.extents[a]; ++i) {
        finer.push_back(outer + i * tensor.strides[a]);
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

// Calls visit(offset, value) for each of the request's elements in a tensor.
template <typename Visit>
void ForEachElement(const Request& request, const Blocks& list,
                    const Cache& cache, const Group& group,
                    const Tensor& tensor, Visit visit) {
  const std::vector<int64_t> kvs = Offsets(tensor, "kv");
  const std::vector<int64_t> blocks = Offsets(tensor, "block");
  const std::vector<int64_t> slots = Offsets(tensor, "token");
  const std::vector<int64_t> heads = Offsets(tensor, "head");
  const std::vector<int64_t> dims = Offsets(tensor, "dim");
  // Without a token axis, each listed block counts as one token.
  const bool paged = std::ranges::count(tensor.axes, "token") > 0;
  std::vector<uint64_t> held(list.ids.size());
  std::iota(held.begin(), held.end(), 0);
  if (paged) held = TokensHeld(cache, group, request.tokens);
  const uint64_t seed = Mix(
      std::hash<std::string>()(request.id + "/" + group.name), tensor.layer);

  for (size_t kv = 0; kv < kvs.size(); ++kv) {
    for (size_t slot = 0; slot < held.size(); ++slot) {
      const uint64_t token = held[slot];
      if (token < list.first_token) continue;
      const int64_t block = list.ids.at(slot / slots.size() - list.first_block);
      const int64_t row = tensor.offset + kvs[kv] + blocks.at(block) +
                          slots[slot % slots.size()];
      for (size_t head = 0; head < heads.size(); ++head) {
        const uint64_t head_seed =
            Mix(Mix(Mix(seed, tensor.first_kv + kv), token),
                group.first_head + head);
        for (size_t dim = 0; dim < dims.size(); ++dim) {
          visit(row + heads[head] + dims[dim], Mix(head_seed, dim));
        }
      }
    }
  }
}

// Calls visit(offset, size, value) for the request's layers in [begin, end).
template <typename Visit>
void ForEachElement(const Cache& cache, const Request& request, uint32_t begin,
                    uint32_t end, Visit visit) {
  for (size_t g = 0; g < cache.groups.size(); ++g) {
    const Group& group = cache.groups[g];
    for (const Tensor& tensor : group.tensors) {
      if (tensor.layer < begin || tensor.layer >= end) continue;
      ForEachElement(request, request.blocks.at(g), cache, group, tensor,
                     [&](uint64_t offset, uint64_t value) {
                       visit(offset, group.element_size, value);
                     });
    }
  }
}

}  // namespace

std::vector<uint64_t> TokensHeld(const Cache& cache, const Group& group,
                                 uint64_t tokens) {
  const Tensor& tensor = group.tensors.at(0);
  uint64_t block = 1;
  for (size_t i = 0; i < tensor.axes.size(); ++i) {
    if (tensor.axes[i] == "token") block *= tensor.extents[i];
  }
  // Contiguous ranks have as many blocks as dealing them in turn would give.
  const bool contiguous = cache.cp_interleave == KVF_CP_CONTIGUOUS;
  std::vector<uint64_t> owners;
  for (uint64_t i = 0; contiguous && i * block < tokens; ++i) {
    owners.push_back(i % cache.cp_size);
  }
  std::ranges::sort(owners);
  std::vector<uint64_t> held;
  for (uint64_t token = 0; token < tokens; ++token) {
    const uint64_t owner = contiguous
                               ? owners[token / block]
                               : token / cache.cp_interleave % cache.cp_size;
    if (owner == cache.cp_rank || group.cp_replicated) held.push_back(token);
  }
  return held;
}

Oracle::Oracle(const Cache& cache, Buffer& buffer, uint64_t seed)
    : cache_(cache), buffer_(buffer), model_(cache.bytes) {
  Paint(seed, 0, model_);
  buffer_.Write(0, model_);
}

std::vector<Oracle::Run> Oracle::Model(const Request& request, uint32_t begin,
                                       uint32_t end) {
  std::vector<Run> runs;
  ForEachElement(
      cache_, request, begin, end,
      [&](uint64_t offset, uint32_t size, uint64_t value) {
        std::memcpy(&model_[offset], &value, size);
        if (runs.empty() || runs.back().offset + runs.back().length != offset) {
          runs.push_back({offset, 0});
        }
        runs.back().length += size;
      });
  return runs;
}

std::span<const std::byte> Oracle::Expected(Run run) const {
  return std::span(model_).subspan(run.offset, run.length);
}

void Oracle::Fill(const Request& request) {
  for (const Run& run : Model(request, 0, UINT32_MAX)) {
    buffer_.Write(run.offset, Expected(run));
  }
}

std::string Oracle::Difference(const std::vector<Run>& runs) const {
  for (const Run& run : runs) {
    std::string difference = Compare(buffer_, run.offset, Expected(run));
    if (!difference.empty()) return difference;
  }
  return "";
}

std::string Oracle::Difference(const Request& request) {
  return Difference(Model(request, 0, UINT32_MAX));
}

std::string Oracle::LayerDifference(const Request& request, uint32_t layer) {
  return Difference(Model(request, layer, layer + 1));
}

std::string Oracle::Difference() const { return Compare(buffer_, 0, model_); }

uint64_t Oracle::Bytes(const Request& request) const {
  uint64_t bytes = 0;
  ForEachElement(cache_, request, 0, UINT32_MAX,
                 [&](uint64_t, uint32_t size, uint64_t) { bytes += size; });
  return bytes;
}

}  // namespace kvf::test
