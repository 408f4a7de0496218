#include "testing/harness/cache.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <sstream>

#include "testing/harness/pattern.h"

namespace kvf::test {
namespace {

constexpr uint64_t kGuardBytes = 64;

struct Axis {
  std::string name;
  int64_t extent = 1;
  int64_t stride = 0;
};

// Returns the axes, and adds the bytes that they cover to `bytes`.
std::vector<Axis> Arrange(const GroupShape& shape, int64_t layers,
                          int64_t heads, uint64_t& bytes) {
  std::map<std::string, int64_t> extents = {
      {"layer", layers},           {"kv", 2},       {"block", shape.blocks},
      {"token", shape.block_size}, {"head", heads}, {"dim", shape.dim}};
  std::vector<Axis> axes;
  std::istringstream words(shape.axes);
  for (std::string name; words >> name;) {
    const auto outer = std::ranges::find(axes, name, &Axis::name);
    const bool tiled = outer != axes.end();
    if (tiled) outer->extent /= shape.tile;
    axes.push_back({name, tiled ? shape.tile : extents.at(name)});
  }
  int64_t stride = shape.element_size;
  for (size_t i = axes.size(); i-- > 0;) {
    if (i < shape.gaps.size()) stride += shape.gaps[i] * shape.element_size;
    axes[i].stride = stride;
    stride *= axes[i].extent;
  }
  bytes += stride;
  return axes;
}

int64_t TakeStride(std::vector<Axis>& axes, const std::string& name) {
  const auto axis = std::ranges::find(axes, name, &Axis::name);
  const int64_t stride = axis->stride;
  axes.erase(axis);
  return stride;
}

void AddGroup(const GroupShape& shape, const std::vector<uint32_t>& layers,
              Cache& cache) {
  Group group{shape.name, shape.element_type, shape.element_size};
  group.cp_replicated = shape.cp_replicated;
  int64_t heads = 1;
  if (shape.Has("head")) {
    group.total_heads = shape.heads;
    group.first_head = cache.tp_rank * shape.heads / cache.tp_size;
    group.uneven_heads =
        shape.heads % cache.tp_size != 0 && cache.tp_size % shape.heads != 0;
    const uint32_t next = (cache.tp_rank + 1) * shape.heads / cache.tp_size;
    heads = std::max(1U, next - group.first_head);
  }

  const uint64_t base = cache.bytes;
  std::vector<Axis> axes =
      Arrange(shape, std::ssize(layers), heads, cache.bytes);
  cache.bytes += kGuardBytes;
  const int64_t layer_stride = TakeStride(axes, "layer");
  const int64_t kv_stride = shape.split_kv ? TakeStride(axes, "kv") : 0;
  if (shape.permuted_view) std::ranges::stable_sort(axes, {}, &Axis::name);

  for (size_t i = 0; i < layers.size(); ++i) {
    for (uint32_t kv = 0; kv < (shape.split_kv ? 2U : 1U); ++kv) {
      Tensor tensor{base + i * layer_stride + kv * kv_stride, layers[i], kv};
      for (const Axis& axis : axes) {
        tensor.axes.push_back(axis.name);
        tensor.extents.push_back(axis.extent);
        tensor.strides.push_back(axis.stride);
      }
      group.tensors.push_back(tensor);
    }
  }
  cache.groups.push_back(group);
}

}  // namespace

bool GroupShape::Has(const std::string& axis) const {
  return axes.find(axis) != std::string::npos;
}

uint32_t Shape::layers() const {
  return std::accumulate(stages.begin(), stages.end(), 0U);
}

Cache LayOut(const Shape& shape, uint32_t tp_rank, uint32_t pp_rank,
             uint32_t cp_rank) {
  Cache cache{.bytes = kGuardBytes,
              .tp_rank = tp_rank,
              .tp_size = shape.tp,
              .pp_rank = pp_rank,
              .pp_size = static_cast<uint32_t>(shape.stages.size()),
              .total_layers = shape.layers(),
              .fingerprint = shape.fingerprint,
              .cp_rank = cp_rank,
              .cp_size = shape.cp,
              .cp_interleave = shape.cp_interleave};
  const uint32_t begin =
      std::accumulate(shape.stages.begin(), shape.stages.begin() + pp_rank, 0U);
  const uint32_t end = begin + shape.stages[pp_rank];
  for (const GroupShape& group : shape.groups) {
    std::vector<uint32_t> layers;
    for (uint32_t l = group.first_layer; l < end; l += group.layer_step) {
      if (l >= begin) layers.push_back(l);
    }
    if (!layers.empty()) AddGroup(group, layers, cache);
  }
  return cache;
}

Request Request::Renamed(const std::string& new_id) const {
  Request other = *this;
  other.id = new_id;
  return other;
}

Request PlainRequest(const std::string& id, int64_t first, int64_t count) {
  std::vector<int64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  Random(FreshSeed()).Shuffle(ids);
  return {id, count * kBlockTokens, {{ids}}};
}

}  // namespace kvf::test
