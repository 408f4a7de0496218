#include "orchestration/layout/cache.h"

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "orchestration/layout/token_shard.h"
#include "transfer/base/hash_map.h"
#include "transfer/base/log.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"
#include "transfer/plan/overlap.h"

namespace kvf {
namespace {

constexpr uint64_t kMaxPlanes = 64;

absl::Status CheckText(const char* what, std::string_view text) {
  return text.size() <= kMaxIdBytes
             ? absl::OkStatus()
             : Invalid(what, " is ", text.size(),
                       " bytes, and the fixed limit is ", kMaxIdBytes);
}

absl::Status ReadContextParallel(const kvf_cache& described, RankLayout& rank) {
  rank.cp_rank = described.cp_rank;
  rank.cp_size = std::max(described.cp_size, 1U);
  if (rank.cp_rank >= rank.cp_size)
    return Invalid("cp_rank ", rank.cp_rank, " is not below cp_size ",
                   rank.cp_size);
  if (described.cp_interleave > kMaxTokens &&
      described.cp_interleave != KVF_CP_CONTIGUOUS) {
    return Invalid("cp_interleave ", described.cp_interleave,
                   " is over the fixed limit of ", kMaxTokens);
  }
  if (rank.cp_size > 1)
    rank.cp_interleave = std::max<uint64_t>(described.cp_interleave, 1);
  return absl::OkStatus();
}

absl::Status CheckAlike(const TensorLayout& first, const TensorLayout& other) {
  if (first.has_tokens != other.has_tokens ||
      first.has_heads != other.has_heads) {
    return Invalid("it has other axes than the group's first tensor");
  }
  for (const auto& [name, axis] : {std::pair("block", &TensorLayout::block),
                                   std::pair("token", &TensorLayout::token),
                                   std::pair("head", &TensorLayout::head),
                                   std::pair("dim", &TensorLayout::dim)}) {
    if ((first.*axis).extent() == (other.*axis).extent()) continue;
    return Invalid("its ", name, " extent is ", (other.*axis).extent(),
                   ", and the first tensor's is ", (first.*axis).extent(),
                   "; layers that differ belong in groups of their own");
  }
  return absl::OkStatus();
}

absl::Status PlaceHeads(const kvf_group& described, const RankLayout& rank,
                        const TensorLayout& tensor, GroupLayout& group) {
  const uint64_t local = tensor.head.extent();
  group.total_heads =
      described.total_heads != 0 ? described.total_heads : local * rank.tp_size;
  if (!tensor.has_heads && described.total_heads > 1) {
    Log(KVF_LOG_WARNING, "group ", Quoted(group.name),
        " has no head axis, so every rank is taken to hold the same data, and "
        "total_heads is ignored");
  }
  if (!tensor.has_heads) group.total_heads = 1;
  uint64_t first = rank.tp_rank * group.total_heads / rank.tp_size;
  if (described.has_first_head != 0 && tensor.has_heads) {
    first = described.first_head;
  } else if (local == group.total_heads) {
    first = 0;
  } else if (local * rank.tp_size != group.total_heads &&
             (local != 1 || rank.tp_size < group.total_heads)) {
    return Invalid(local, " heads on each of ", rank.tp_size,
                   " ranks do not make total_heads ", group.total_heads,
                   "; if the split is uneven, give first_head");
  }
  group.heads = {first, first + local};
  if (group.heads.end > group.total_heads)
    return Invalid("heads ", group.heads, " lie beyond total_heads ",
                   group.total_heads);
  return absl::OkStatus();
}

absl::Status ReadScales(const kvf_group& described, GroupLayout& group) {
  if (described.scale_count == 0) return absl::OkStatus();
  if (!group.type()) {
    return Invalid("it has scales, but its elements are ",
                   Quoted(group.element_type), " of ", group.element_size,
                   " bytes, and not one of ",
                   absl::StrJoin(kElementTypeNames, ", "));
  }
  if (described.scales == nullptr) return Invalid("its scales are null");
  if (described.scale_count != group.layers.size() * group.planes) {
    return Invalid("it has ", described.scale_count, " scales for ",
                   group.layers.size(), " layers, which take ", group.planes,
                   " each");
  }
  group.scales.assign(described.scales,
                      described.scales + described.scale_count);
  const auto wrong = std::ranges::find_if_not(group.scales, IsScale);
  if (wrong == group.scales.end()) return absl::OkStatus();
  return Invalid("layer ",
                 group.layers[(wrong - group.scales.begin()) / group.planes],
                 " has the scale ", *wrong, "; a scale is positive and finite");
}

void SummariseTiles(std::span<const TensorLayout> layouts, GroupLayout& group) {
  for (const TensorLayout& layout : layouts) {
    group.token_granule =
        std::gcd(group.token_granule, layout.token.inner.count);
    group.heads_tiled = group.heads_tiled || layout.head.tiled();
    if (!layout.dim.tiled() || group.dim_tile == layout.dim.inner.count)
      continue;
    group.dim_tile =
        group.dim_tile == 0 ? layout.dim.inner.count : GroupLayout::kMixedTiles;
  }
}

// Layers may interleave, so their bounds say nothing. The first block of each
// does.
absl::Status CheckPlanesApart(const Cache::Group& group,
                              uint32_t element_size) {
  const auto first_block = std::make_shared<const std::vector<uint64_t>>(1, 0);
  std::vector<Pattern> patterns;
  for (const Cache::Plane& plane : group.planes) {
    const TensorLayout& at = group.layouts[plane.layout];
    const Shape shape{element_size,
                      6,
                      {at.token.outer, at.token.inner, at.head.outer,
                       at.head.inner, at.dim.outer, at.dim.inner}};
    patterns.push_back({plane.address, shape, first_block});
  }
  const bool overlap = FindOverlap(CopyList({}, {}, std::move(patterns)))
                           .value_or(std::nullopt)
                           .has_value();
  return overlap ? Invalid(
                       "two of its tensors share memory; list a tensor that "
                       "layers share only once")
                 : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Cache> Cache::From(const kvf_cache& described) {
  Cache cache;
  cache.memory_ = described.memory;
  cache.converts_ = described.convert != 0;
  RankLayout& rank = cache.layout_;
  rank = {described.tp_rank,
          std::max(described.tp_size, 1U),
          described.pp_rank,
          std::max(described.pp_size, 1U),
          described.total_layers,
          described.fingerprint == nullptr ? "" : described.fingerprint};
  rank.converts_on_request = true;
  if (described.weights_digest != nullptr)
    rank.weights_digest = described.weights_digest;
  if (rank.tp_rank >= rank.tp_size)
    return Invalid("tp_rank ", rank.tp_rank, " is not below tp_size ",
                   rank.tp_size);
  if (rank.pp_rank >= rank.pp_size)
    return Invalid("pp_rank ", rank.pp_rank, " is not below pp_size ",
                   rank.pp_size);
  KVF_RETURN_IF_ERROR(ReadContextParallel(described, rank));
  if (rank.ranks() > kMaxPeers) {
    return Invalid(SizesOf(rank), " make more ranks than the fixed limit of ",
                   kMaxPeers);
  }
  KVF_RETURN_IF_ERROR(CheckText("the fingerprint", rank.fingerprint));
  KVF_RETURN_IF_ERROR(CheckText("the weights digest", rank.weights_digest));
  if (described.group_count == 0 || described.group_count > kMaxGroups) {
    return Invalid("a cache has 1 to ", kMaxGroups,
                   " groups, a fixed limit, not ", described.group_count);
  }
  for (size_t i = 0; i < described.group_count; ++i) {
    const kvf_group& group = described.groups[i];
    KVF_RETURN_IF_ERROR(
        Annotate(cache.AddGroup(group), "group ",
                 Quoted(group.name == nullptr ? "kv" : group.name)));
  }
  if (rank.pp_rank > 0 && cache.HasLayer(0)) {
    return Invalid(
        "pp_rank ", rank.pp_rank,
        " holds layer 0; layers are numbered through the whole model");
  }
  uint32_t end = 0;
  for (const GroupLayout& group : rank.groups)
    end = std::max(end, group.layers.back() + 1);
  if (rank.total_layers != 0 && end > rank.total_layers) {
    return Invalid("layer ", end - 1, " is not below total_layers ",
                   rank.total_layers);
  }
  return cache;
}

absl::Status Cache::AddGroup(const kvf_group& described) {
  GroupLayout layout{.name = described.name == nullptr ? "kv" : described.name,
                     .element_type = described.element_type == nullptr
                                         ? ""
                                         : described.element_type,
                     .element_size = described.element_size};
  KVF_RETURN_IF_ERROR(CheckText("its name", layout.name));
  KVF_RETURN_IF_ERROR(CheckText("its element_type", layout.element_type));
  if (layout_.Find(layout.name) != nullptr)
    return Invalid("another group has the same name");
  if (layout.element_size == 0) return Invalid("element_size is 0");
  if (described.tensor_count == 0) return Invalid("it has no tensors");
  if (const uint64_t unknown =
          described.flags & ~uint64_t{KVF_GROUP_CP_REPLICATED})
    return Invalid("its flags have the unknown bits 0x", absl::Hex(unknown));

  Group group{.pool = groups_.size()};
  std::map<uint32_t, std::vector<Plane>> layers;
  for (size_t i = 0; i < described.tensor_count; ++i) {
    const kvf_tensor& tensor = described.tensors[i];
    const absl::StatusOr<TensorLayout> parsed =
        TensorLayout::From(tensor, layout.element_size);
    absl::Status status = parsed.ok() && i > 0
                              ? CheckAlike(group.layouts[0], *parsed)
                              : parsed.status();
    if (status.ok() && tensor.layer >= kMaxLayers)
      status = Invalid("its layer is ", tensor.layer,
                       ", and the fixed limit is ", kMaxLayers - 1);
    if (status.ok() && parsed->kv.extent() > kMaxPlanes)
      status = Invalid("its kv axis has extent ", parsed->kv.extent(),
                       ", and the fixed limit is ", kMaxPlanes);
    KVF_RETURN_IF_ERROR(Annotate(status, "tensor ", i));

    const size_t index =
        std::ranges::find(group.layouts, *parsed) - group.layouts.begin();
    if (index == group.layouts.size()) group.layouts.push_back(*parsed);
    const auto address = reinterpret_cast<uint64_t>(tensor.data);
    for (uint64_t kv = 0; kv < parsed->kv.extent(); ++kv)
      layers[tensor.layer].push_back({address + parsed->kv.Offset(kv), index});
    tensors_.push_back({address, parsed->reach, memory_});
  }
  layout.planes = layers.begin()->second.size();
  for (const auto& [layer, planes] : layers) {
    if (planes.size() != layout.planes) {
      return Invalid("layer ", layer, " has ", planes.size(),
                     " of K and V, and layer ", layers.begin()->first, " has ",
                     layout.planes);
    }
    layout.layers.push_back(layer);
    group.planes.insert(group.planes.end(), planes.begin(), planes.end());
  }

  const TensorLayout& first = group.layouts[0];
  group.blocks = first.block.extent();
  group.block_tokens = first.token.extent();
  layout.dim = first.dim.extent();
  layout.has_tokens = first.has_tokens;
  layout.sharded = layout_.cp_size > 1 && layout.has_tokens &&
                   (described.flags & KVF_GROUP_CP_REPLICATED) == 0;
  if (layout.sharded && layout_.contiguous())
    layout.contiguous_block = group.block_tokens;
  KVF_RETURN_IF_ERROR(PlaceHeads(described, layout_, first, layout));
  SummariseTiles(group.layouts, layout);
  KVF_RETURN_IF_ERROR(ReadScales(described, layout));
  KVF_RETURN_IF_ERROR(CheckPlanesApart(group, layout.element_size));
  for (const Group& earlier : groups_) {
    const auto shared = std::ranges::find_first_of(
        earlier.planes, group.planes, {}, &Plane::address, &Plane::address);
    if (shared != earlier.planes.end() && earlier.blocks == group.blocks)
      group.pool = earlier.pool;
  }
  layout_.groups.push_back(std::move(layout));
  groups_.push_back(std::move(group));
  return absl::OkStatus();
}

uint64_t Cache::bytes_per_token() const {
  uint64_t bytes = 0;
  for (const GroupLayout& group : layout_.groups) {
    if (group.has_tokens)
      bytes += group.layers.size() * group.planes * group.heads.size() *
               group.dim * group.element_size;
  }
  return bytes;
}

bool Cache::HasLayer(uint32_t layer) const {
  return std::ranges::any_of(layout_.groups, [&](const GroupLayout& group) {
    return std::ranges::binary_search(group.layers, layer);
  });
}

absl::StatusOr<std::vector<BlockTable>> Cache::MakeTables(
    std::span<const kvf_blocks> lists, uint64_t tokens,
    bool destination) const {
  KVF_ASSIGN_OR_RETURN(std::vector<BlockTable> tables,
                       MakeSliceTables(lists, tokens, {0, UINT64_MAX}));
  if (destination) KVF_RETURN_IF_ERROR(CheckDistinct(tables));
  return tables;
}

absl::StatusOr<std::vector<BlockTable>> Cache::MakeSliceTables(
    std::span<const kvf_blocks> lists, uint64_t tokens, Range slice) const {
  if (lists.size() != groups_.size())
    return Invalid("there are ", lists.size(), " block lists for ",
                   groups_.size(), " groups");
  if (tokens > kMaxTokens)
    return Invalid(tokens, " tokens are over the fixed limit of ", kMaxTokens);
  std::vector<BlockTable> tables;
  for (size_t i = 0; i < lists.size(); ++i) {
    absl::StatusOr<BlockTable> table = MakeTable(i, lists[i], tokens, slice);
    if (!table.ok())
      return Annotate(table.status(), "group ", Quoted(layout_.groups[i].name));
    tables.push_back(*std::move(table));
  }
  return tables;
}

absl::StatusOr<BlockTable> Cache::MakeTable(size_t index,
                                            const kvf_blocks& list,
                                            uint64_t tokens,
                                            Range slice) const {
  const Group& group = groups_[index];
  if (list.count > 0 && list.ids == nullptr)
    return Invalid("the block ids are null");
  const GroupLayout& layout = layout_.groups[index];
  const bool has_tokens = layout.has_tokens;
  const Range window = WindowOf(layout_, layout, tokens);
  BlockTable table{.tokens = has_tokens ? Range{list.first_token, tokens}
                                        : Range{0, list.count}};
  if (table.tokens.begin > table.tokens.end)
    return Invalid("first_token ", list.first_token, " is beyond the ", tokens,
                   " tokens");
  if (has_tokens) table.tokens = table.tokens & slice & window;
  if (!has_tokens && !CarriesState(slice, tokens)) return BlockTable();
  // An empty list would ask for nothing, and so would never be compared with
  // the sender's.
  if (!has_tokens && list.count == 0 && list.first_token < tokens) {
    return Invalid(
        "it has no token axis and no blocks; to move none of it, set "
        "first_token to the token count");
  }
  if (table.tokens.empty()) return table;
  const Range slots = ShardOf(layout_, layout).SlotsOf(table.tokens);
  if (slots.empty()) return table;

  // The list begins with the window.
  const Range needed{(slots.begin - window.begin) / group.block_tokens,
                     (slots.end - window.begin - 1) / group.block_tokens + 1};
  const uint64_t skipped = has_tokens ? list.first_block : 0;
  if (needed.begin < skipped || needed.end - skipped > list.count) {
    return Invalid("tokens ", table.tokens, " need the ",
                   layout.sharded ? "rank's own" : "request's", " blocks ",
                   needed, " at ", group.block_tokens,
                   " tokens a block, and the list has ",
                   Range{skipped, skipped + list.count});
  }
  table.first_block = slots.begin / group.block_tokens;
  table.ids.reserve(needed.size());
  for (uint64_t at = needed.begin - skipped; at < needed.end - skipped; ++at) {
    if (list.ids[at] < 0 ||
        std::cmp_greater_equal(list.ids[at], group.blocks)) {
      return Error(KVF_OUT_OF_RANGE, "block id ", list.ids[at], " at position ",
                   at, " is out of range: there are ", group.blocks, " blocks");
    }
    table.ids.push_back(list.ids[at]);
  }
  return table;
}

absl::Status Cache::CheckDistinct(const std::vector<BlockTable>& tables) const {
  HashSet<std::pair<size_t, uint64_t>> seen;
  for (size_t i = 0; i < tables.size(); ++i) {
    seen.reserve(seen.size() + tables[i].ids.size());
    for (const uint64_t id : tables[i].ids) {
      if (seen.emplace(groups_[i].pool, id).second) continue;
      return Invalid("group ", Quoted(layout_.groups[i].name), ": block id ",
                     id, " is listed twice for a destination");
    }
  }
  return absl::OkStatus();
}

}  // namespace kvf
