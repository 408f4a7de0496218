#include "cli/workload/layout.h"

#include <array>
#include <map>
#include <string_view>

#include "cli/support/error.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr uint32_t kTileElements = 16;

struct NamedOrder {
  std::string_view name;
  std::string_view outermost_first;
};

constexpr std::array<NamedOrder, 6> kOrders = {{
    {"nhd", "layer kv block token head dim"},
    {"hnd", "layer kv block head token dim"},
    {"nhd-interleaved", "layer block kv token head dim"},
    {"hnd-interleaved", "layer block kv head token dim"},
    {"cross-layer", "block layer kv token head dim"},
    {"tiled", "layer kv block head tile token dim"},
}};

std::string_view OrderOf(const std::string& layout) {
  for (const NamedOrder& order : kOrders) {
    if (FoldName(order.name) == FoldName(layout)) return order.outermost_first;
  }
  throw UsageError(Cat("the layout ", Quoted(layout), " is not one of ",
                       Join(LayoutNames(), ", ")));
}

}  // namespace

std::vector<std::string> LayoutNames() {
  std::vector<std::string> names;
  names.reserve(kOrders.size());
  for (const NamedOrder& order : kOrders) names.emplace_back(order.name);
  return names;
}

Layout::Layout(const CacheGroup& group, const Sharding& sharding, uint32_t rank,
               uint64_t blocks) {
  const CacheShape& shape = group.shape;
  const std::string_view order = OrderOf(sharding.layout);
  const bool tiled =
      !shape.opaque && order.find("tile") != std::string_view::npos;
  if (tiled && shape.head_size % kTileElements != 0) {
    throw UsageError(Cat("the tiled layout needs a head size that divides by ",
                         kTileElements, ", not ", shape.head_size));
  }
  has_heads = shape.planes > 1 || shape.heads > 1;
  layer.extent = group.layers.size();
  kv.extent = shape.planes;
  block.extent = blocks;
  token.extent = sharding.SlotsInBlock(shape);
  head.extent = sharding.Heads(shape, rank).size();
  dim.extent = tiled ? kTileElements : shape.head_size;
  tile.extent = shape.head_size / dim.extent;
  page_bytes = token.extent * head.extent * shape.head_bytes();
  total_bytes = page_bytes * layer.extent * kv.extent * block.extent;

  const std::map<std::string_view, Axis*> by_name = {
      {"layer", &layer}, {"kv", &kv},     {"block", &block}, {"token", &token},
      {"head", &head},   {"tile", &tile}, {"dim", &dim}};
  uint64_t stride = total_bytes;
  std::vector<std::string> names;
  for (const std::string_view name : Split(order, ' ')) {
    Axis& axis = *by_name.at(name);
    axis.stride = stride /= axis.extent;
    if (name == "layer" || (name == "kv" && shape.planes == 1) ||
        (name == "head" && !has_heads) || (name == "tile" && !tiled) ||
        (name == "token" && shape.retention == Retention::kState)) {
      continue;
    }
    names.emplace_back(name == "tile" ? "dim" : name);
    extents.push_back(static_cast<int64_t>(axis.extent));
    strides.push_back(static_cast<int64_t>(axis.stride));
  }
  axes = Join(names, " ");
}

}  // namespace kvf::cli
