#include "orchestration/layout/box_list.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

namespace kvf {
namespace {

Shape ShapeOf(const TensorLayout& layout, uint32_t element_size,
              const WireOrder& order, uint64_t tokens, uint64_t heads) {
  Shape shape{.run = element_size};
  const auto add = [&](kvf_dim dim) { shape.dims[shape.rank++] = dim; };
  const Axis& own = layout.dim;
  const uint64_t tile = order.dim_tile;
  const Axis dim = tile == 0 || own.tiled()
                       ? own
                       : Axis{{own.inner.count / tile, tile * own.inner.stride},
                              {tile, own.inner.stride}};
  for (const WireOrder::Step step : order.steps) {
    if (step == WireOrder::kToken) add({tokens, layout.token.inner.stride});
    if (step == WireOrder::kHead) add({heads, layout.head.inner.stride});
    if (step == (tile == 0 ? WireOrder::kDim : WireOrder::kDimTile))
      add(dim.outer);
    if (step == WireOrder::kDim) add(dim.inner);
  }
  return shape.Simplified();
}

// The box in one plane of this layout, at base 0: a first partial piece, the
// whole pieces, and a last partial one.
std::vector<Pattern> PatternsOf(const TensorLayout& layout,
                                const GroupLayout& group,
                                const BlockTable& table, const WireOrder& order,
                                const Box& box) {
  const uint64_t granule = order.token_granule;
  const uint64_t block_tokens = layout.token.extent();
  const uint64_t whole_begin = std::min(
      (box.tokens.begin + granule - 1) / granule * granule, box.tokens.end);
  const uint64_t whole_end =
      std::max(box.tokens.end / granule * granule, whole_begin);
  const uint64_t heads_at_once = order.head_by_head ? 1 : box.heads.size();

  std::vector<Pattern> patterns;
  for (const Range pieces :
       {Range{box.tokens.begin, whole_begin}, Range{whole_begin, whole_end},
        Range{whole_end, box.tokens.end}}) {
    if (pieces.empty()) continue;
    const uint64_t piece = std::min(granule, pieces.size());
    std::vector<uint64_t> offsets;
    offsets.reserve(pieces.size() / piece * (box.heads.size() / heads_at_once));
    for (uint64_t token = pieces.begin; token < pieces.end; token += piece) {
      const uint64_t at =
          layout.block.Offset(
              table.ids[token / block_tokens - table.first_block]) +
          layout.token.Offset(token % block_tokens);
      for (uint64_t head = box.heads.begin; head < box.heads.end;
           head += heads_at_once) {
        offsets.push_back(at + layout.head.Offset(head - group.heads.begin));
      }
    }
    patterns.push_back(
        {0, ShapeOf(layout, group.element_size, order, piece, heads_at_once),
         std::make_shared<const std::vector<uint64_t>>(std::move(offsets))});
  }
  return patterns;
}

}  // namespace

void AppendBox(const Cache& cache, std::span<const BlockTable> tables,
               const Part& part, const Box& box,
               std::vector<Pattern>& patterns) {
  const GroupLayout& layout = *cache.layout().Find(part.group);
  const size_t index = &layout - cache.layout().groups.data();
  const Cache::Group& group = cache.groups()[index];
  std::vector<std::vector<Pattern>> by_layout(group.layouts.size());
  for (const uint32_t layer : part.layers) {
    if (!box.layers.Contains(layer)) continue;
    const size_t position =
        std::ranges::lower_bound(layout.layers, layer) - layout.layers.begin();
    for (const Cache::Plane& plane :
         std::span(group.planes)
             .subspan(position * layout.planes, layout.planes)) {
      std::vector<Pattern>& shared = by_layout[plane.layout];
      if (shared.empty())
        shared = PatternsOf(group.layouts[plane.layout], layout, tables[index],
                            part.order, box);
      for (const Pattern& pattern : shared)
        patterns.push_back({plane.address, pattern.shape, pattern.offsets});
    }
  }
}

absl::Status AppendSegments(const Cache& cache, Role role, const Part& part,
                            const Box& box, std::vector<Segment>& segments) {
  const GroupLayout& layout = *cache.layout().Find(part.group);
  const uint64_t elements = box.tokens.size() * box.heads.size() * layout.dim;
  for (size_t i = 0; i < part.layers.size(); ++i) {
    if (!box.layers.Contains(part.layers[i])) continue;
    for (uint64_t plane = 0; plane < layout.planes; ++plane) {
      Segment& segment = segments.back();
      uint64_t sent_size = layout.element_size;
      if (part.conversion && part.conversion->by == role) {
        segment.stored = {layout.type().value(),
                          layout.ScaleOf(part.layers[i], plane)};
        segment.sent = {
            part.conversion->others_type,
            part.conversion->others_scales[i * layout.planes + plane]};
        sent_size = SizeOf(segment.sent.type);
        if (segment.stream_position % sent_size != 0)
          return Error(KVF_CORRUPTED, "the boxes of a write are out of order");
      }
      const Segment end{segment.position + elements * layout.element_size,
                        segment.stream_position + elements * sent_size};
      segments.push_back(end);
    }
  }
  return absl::OkStatus();
}

uint64_t StepsOfBox(const Cache& cache, const Part& part, const Box& box) {
  const GroupLayout& layout = *cache.layout().Find(part.group);
  const Cache::Group& group =
      cache.groups()[&layout - cache.layout().groups.data()];
  const uint64_t pieces = box.tokens.size() / part.order.token_granule + 1;
  const uint64_t offsets =
      pieces * (part.order.head_by_head ? box.heads.size() : 1);
  const uint64_t planes =
      layout.planes * std::min<uint64_t>(part.layers.size(), box.layers.size());
  return offsets * std::min<uint64_t>(group.layouts.size(), planes) + planes;
}

}  // namespace kvf
