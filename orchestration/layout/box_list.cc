#include "orchestration/layout/box_list.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "orchestration/layout/shared_tokens.h"

namespace kvf {
namespace {

// The tokens of a piece, with strides in slots.
using TokenDims = std::array<kvf_dim, 3>;
static_assert(TokenDims().size() + 3 <= KVF_MAX_DIMS,
              "a shape also has the heads and a tiled dim");

Shape ShapeOf(const TensorLayout& layout, uint32_t element_size,
              const WireOrder& order, const TokenDims& tokens, uint64_t heads) {
  Shape shape{.run = element_size};
  const auto add = [&](kvf_dim dim) { shape.dims[shape.rank++] = dim; };
  const Axis& own = layout.dim;
  const uint64_t tile = order.dim_tile;
  const Axis dim = tile == 0 || own.tiled()
                       ? own
                       : Axis{{own.inner.count / tile, tile * own.inner.stride},
                              {tile, own.inner.stride}};
  for (const WireOrder::Step step : order.steps) {
    if (step == WireOrder::kToken) {
      for (const auto [count, slots] : tokens)
        add({count, slots * layout.token.inner.stride});
    }
    if (step == WireOrder::kHead) add({heads, layout.head.inner.stride});
    if (step == (tile == 0 ? WireOrder::kDim : WireOrder::kDimTile))
      add(dim.outer);
    if (step == WireOrder::kDim) add(dim.inner);
  }
  return shape.Simplified();
}

// Pieces of tokens that have one shape, and where this rank keeps each.
struct PieceList {
  TokenDims dims;
  std::vector<uint64_t> first_slots;
};

// A first partial piece, the whole pieces, and a last partial one.
std::vector<PieceList> CutConsecutive(Range tokens, uint64_t granule) {
  const uint64_t whole_begin =
      std::min((tokens.begin + granule - 1) / granule * granule, tokens.end);
  const uint64_t whole_end =
      std::max(tokens.end / granule * granule, whole_begin);
  std::vector<PieceList> lists;
  for (const Range pieces :
       {Range{tokens.begin, whole_begin}, Range{whole_begin, whole_end},
        Range{whole_end, tokens.end}}) {
    if (pieces.empty()) continue;
    const uint64_t piece = std::min(granule, pieces.size());
    PieceList& list =
        lists.emplace_back(TokenDims{{{1, 0}, {1, 0}, {piece, 1}}});
    list.first_slots.reserve(pieces.size() / piece);
    for (uint64_t token = pieces.begin; token < pieces.end; token += piece)
      list.first_slots.push_back(token);
  }
  return lists;
}

std::vector<PieceList> CutInterleaved(Range tokens, const ShardPair& shards,
                                      Role role) {
  const SharedTokens shared(shards);
  const TokenShard& own = shards.of(role);
  const SharedTokens::Counts strides = shared.SlotStrides(own);
  std::vector<PieceList> lists;
  for (auto& [counts, firsts] : shared.Cut(tokens)) {
    PieceList& list = lists.emplace_back(TokenDims(), std::move(firsts));
    for (size_t i = 0; i < counts.size(); ++i)
      list.dims[i] = {counts[i], strides[i]};
    for (uint64_t& first : list.first_slots) first = own.SlotsBefore(first);
  }
  return lists;
}

// The pieces in one plane of this layout, at base 0.
Pattern PatternOf(const TensorLayout& layout, const GroupLayout& group,
                  const BlockTable& table, const WireOrder& order, Range heads,
                  const PieceList& pieces) {
  const uint64_t block_tokens = layout.token.extent();
  const uint64_t heads_at_once = order.head_by_head ? 1 : heads.size();
  std::vector<uint64_t> offsets;
  offsets.reserve(pieces.first_slots.size() * (heads.size() / heads_at_once));
  for (const uint64_t slot : pieces.first_slots) {
    const uint64_t at =
        layout.block.Offset(
            table.ids[slot / block_tokens - table.first_block]) +
        layout.token.Offset(slot % block_tokens);
    for (uint64_t head = heads.begin; head < heads.end; head += heads_at_once)
      offsets.push_back(at + layout.head.Offset(head - group.heads.begin));
  }
  return {
      0, ShapeOf(layout, group.element_size, order, pieces.dims, heads_at_once),
      std::make_shared<const std::vector<uint64_t>>(std::move(offsets))};
}

}  // namespace

void AppendBox(const Cache& cache, std::span<const BlockTable> tables,
               Role role, const Part& part, const Box& box,
               std::vector<Pattern>& patterns) {
  const GroupLayout& layout = *cache.layout().Find(part.group);
  const size_t index = &layout - cache.layout().groups.data();
  const Cache::Group& group = cache.groups()[index];
  const std::vector<PieceList> lists =
      part.shards ? CutInterleaved(box.tokens, *part.shards, role)
                  : CutConsecutive(box.tokens, part.order.token_granule);
  std::vector<std::vector<Pattern>> by_layout(group.layouts.size());
  for (const uint32_t layer : part.layers) {
    if (!box.layers.Contains(layer)) continue;
    const size_t position =
        std::ranges::lower_bound(layout.layers, layer) - layout.layers.begin();
    for (const Cache::Plane& plane :
         std::span(group.planes)
             .subspan(position * layout.planes, layout.planes)) {
      std::vector<Pattern>& shared = by_layout[plane.layout];
      for (size_t i = shared.size(); i < lists.size(); ++i) {
        shared.push_back(PatternOf(group.layouts[plane.layout], layout,
                                   tables[index], part.order, box.heads,
                                   lists[i]));
      }
      for (const Pattern& pattern : shared)
        patterns.push_back({plane.address, pattern.shape, pattern.offsets});
    }
  }
}

absl::Status AppendSegments(const Cache& cache, Role role, const Part& part,
                            const Box& box, std::vector<Segment>& segments) {
  const GroupLayout& layout = *cache.layout().Find(part.group);
  const uint64_t elements =
      CountOf(part, box.tokens) * box.heads.size() * layout.dim;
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
  const uint64_t pieces = StepsToCut(part, box.tokens);
  const uint64_t offsets =
      pieces * (part.order.head_by_head ? box.heads.size() : 1);
  const uint64_t planes =
      layout.planes * std::min<uint64_t>(part.layers.size(), box.layers.size());
  return offsets * std::min<uint64_t>(group.layouts.size(), planes) +
         planes * ShapesOfCut(part, box.tokens);
}

}  // namespace kvf
