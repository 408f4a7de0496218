#include "orchestration/layout/mapping.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "orchestration/layout/conversion.h"
#include "orchestration/layout/shared_tokens.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

using Senders = std::span<const RankLayout* const>;

bool Holds(const GroupLayout* group, uint32_t layer) {
  return group != nullptr && std::ranges::binary_search(group->layers, layer);
}

uint32_t LayerEnd(const RankLayout& rank) {
  uint32_t end = 0;
  for (const GroupLayout& group : rank.groups)
    end = std::max(end, group.layers.back() + 1);
  return end;
}

std::string GroupsIn(const RankLayout& rank, uint32_t layer) {
  std::string names;
  for (const GroupLayout& group : rank.groups) {
    if (Holds(&group, layer))
      absl::StrAppend(&names, names.empty() ? "" : " and ", Quoted(group.name));
  }
  return names.empty() ? "none" : names;
}

Range StageSpan(const RankLayout& rank) {
  uint32_t begin = rank.pp_rank == 0 ? 0 : kMaxLayers;
  for (const GroupLayout& group : rank.groups)
    begin = std::min(begin, group.layers.front());
  return {begin, LayerEnd(rank)};
}

std::string InterleaveOf(const RankLayout& rank) {
  return rank.contiguous() ? "contiguous" : absl::StrCat(rank.cp_interleave);
}

absl::Status CheckWholeGroup(Senders senders) {
  const RankLayout& first = *senders[0];
  std::set<uint64_t> places;
  for (const RankLayout* sender : senders) {
    if (sender->tp_size != first.tp_size || sender->pp_size != first.pp_size ||
        sender->cp_size != first.cp_size) {
      return Error(KVF_MISMATCH, "the peers are of different groups: one has ",
                   SizesOf(first), ", and another ", SizesOf(*sender));
    }
    if (sender->cp_interleave != first.cp_interleave) {
      return Error(KVF_MISMATCH,
                   "the peers are of different groups: one has cp_interleave ",
                   InterleaveOf(first), ", and another ",
                   InterleaveOf(*sender));
    }
    if (!places.insert(sender->place()).second) {
      return Error(KVF_MISMATCH, "two peers are both tp_rank ", sender->tp_rank,
                   first.cp_size > 1
                       ? absl::StrCat(" and cp_rank ", sender->cp_rank)
                       : "",
                   " of pp_rank ", sender->pp_rank);
    }
  }
  if (senders.size() == first.ranks()) return absl::OkStatus();
  return Error(KVF_MISMATCH, "peers lists ", senders.size(),
               " ranks, and the sender has ", first.ranks(), " (",
               SizesOf(first), ")");
}

absl::Status CheckLayerCount(const RankLayout& own, Senders senders) {
  uint32_t theirs = 0;
  for (const RankLayout* sender : senders) {
    if (own.total_layers != 0 && sender->total_layers != 0 &&
        own.total_layers != sender->total_layers) {
      return Mismatch("the layer count", sender->total_layers,
                      own.total_layers);
    }
    theirs = std::max(theirs, LayerEnd(*sender));
  }
  // An early stage knows only that the model goes on at least as far as it
  // does.
  const uint32_t ours = LayerEnd(own);
  const bool last_stage = own.pp_rank + 1 == own.pp_size;
  if (ours > theirs || (last_stage && ours != theirs))
    return Mismatch("the layer count", theirs, ours);
  if (own.total_layers != 0 && theirs > own.total_layers)
    return Mismatch("the layer count", theirs, own.total_layers);
  return absl::OkStatus();
}

absl::Status CheckConvertible(const Cache& cache, const GroupLayout& theirs,
                              const GroupLayout& ours) {
  if (theirs.dim != ours.dim)
    return Mismatch("the head size (dim)", theirs.dim, ours.dim);
  if (theirs.total_heads != ours.total_heads)
    return Mismatch("the head count (total_heads)", theirs.total_heads,
                    ours.total_heads);
  if (theirs.planes != ours.planes)
    return Mismatch("the kv extent", theirs.planes, ours.planes);
  if (theirs.has_tokens != ours.has_tokens) {
    return Mismatch<std::string_view>("the token axis",
                                      theirs.has_tokens ? "one" : "none",
                                      ours.has_tokens ? "one" : "none");
  }
  return CheckElements(cache, ours, theirs);
}

absl::Status CheckSender(const Cache& cache, const RankLayout& sender) {
  const RankLayout& own = cache.layout();
  if (!own.weights_digest.empty() && !sender.weights_digest.empty()) {
    if (own.weights_digest != sender.weights_digest)
      return Mismatch("the digest of the model's weights",
                      Quoted(sender.weights_digest),
                      Quoted(own.weights_digest));
  } else if (!own.fingerprint.empty() && !sender.fingerprint.empty() &&
             own.fingerprint != sender.fingerprint) {
    return Mismatch("the fingerprint", Quoted(sender.fingerprint),
                    Quoted(own.fingerprint));
  }
  for (const GroupLayout& theirs : sender.groups) {
    const GroupLayout* ours = own.Find(theirs.name);
    if (ours != nullptr)
      KVF_RETURN_IF_ERROR(Annotate(CheckConvertible(cache, theirs, *ours),
                                   "group ", Quoted(theirs.name)));
    if (ours != nullptr && ours->layers == theirs.layers) continue;
    // Leaving part of a layer's state behind would be garbage reported as
    // success.
    for (const uint32_t layer : theirs.layers) {
      const bool this_stage =
          own.pp_size == 1 || cache.HasLayer(layer) ||
          (ours == nullptr && StageSpan(own).Contains(layer));
      if (Holds(ours, layer) || !this_stage) continue;
      return Error(KVF_MISMATCH, "the groups differ: the sender has group ",
                   Quoted(theirs.name), " in layer ", layer,
                   ", and the receiver has ", GroupsIn(own, layer));
    }
  }
  return absl::OkStatus();
}

// The receiver's own order, so that its scatter writes long runs.
WireOrder ChooseOrder(const GroupLayout& ours, const TensorLayout& layout,
                      const GroupLayout& theirs) {
  WireOrder order{
      .token_granule = std::gcd(ours.token_granule, theirs.token_granule),
      .head_by_head = ours.heads_tiled || theirs.heads_tiled};
  if (ours.dim_tile != GroupLayout::kMixedTiles &&
      (theirs.dim_tile == 0 || theirs.dim_tile == ours.dim_tile)) {
    order.dim_tile = ours.dim_tile;
  }
  const std::array strides = {layout.token.inner.stride,
                              layout.head.inner.stride, layout.dim.outer.stride,
                              layout.dim.inner.stride};
  std::ranges::stable_sort(order.steps, std::greater(),
                           [&](WireOrder::Step step) { return strides[step]; });
  return order;
}

class GroupPlanner {
 public:
  GroupPlanner(const Cache& cache, size_t group, Range wanted, uint64_t tokens,
               Senders senders, std::vector<std::vector<Part>>& parts)
      : ours_(cache.layout().groups[group]),
        layout_(cache.groups()[group].layouts[0]),
        shard_(ShardOf(cache.layout(), ours_)),
        wanted_(wanted),
        tokens_(tokens),
        senders_(senders),
        parts_(parts) {
    for (const RankLayout* sender : senders)
      theirs_.push_back(sender->Find(ours_.name));
    // Replicas are counted by place, so the order of `peers` does not matter.
    by_place_.resize(senders.size());
    for (size_t i = 0; i < senders.size(); ++i)
      by_place_[senders[i]->place()] = i;
  }

  // Neighbouring layers mostly have the same holders, and share one choice.
  absl::Status Plan(uint64_t spread) {
    std::vector<size_t> holders;
    std::vector<size_t> previous;
    std::vector<std::pair<size_t, size_t>>
        carriers;  // Senders and their parts.
    for (const uint32_t layer : ours_.layers) {
      holders.clear();
      std::ranges::copy_if(by_place_, std::back_inserter(holders),
                           [&](size_t i) { return Holds(theirs_[i], layer); });
      if (holders.empty() || holders != previous) {
        KVF_ASSIGN_OR_RETURN(const Choice choice,
                             Choose(holders, layer, spread));
        previous = holders;
        carriers.clear();
        for (const auto& [sender, heads] : choice) {
          if (const std::optional<size_t> part = PartFor(sender, heads))
            carriers.emplace_back(sender, *part);
        }
      }
      for (const auto& [sender, part] : carriers)
        parts_[sender][part].layers.push_back(layer);
    }
    return absl::OkStatus();
  }

 private:
  using Choice = std::vector<std::pair<size_t, Range>>;  // Senders and heads.

  absl::StatusOr<Choice> Choose(const std::vector<size_t>& holders,
                                uint32_t layer, uint64_t spread) const {
    KVF_RETURN_IF_ERROR(CheckHolders(holders, layer));
    // Each share of the tokens needs every head.
    const bool sharded = !holders.empty() && theirs_[holders[0]]->sharded;
    std::vector<std::vector<size_t>> shares(sharded ? senders_[0]->cp_size : 1);
    for (const size_t i : holders)
      shares[sharded ? senders_[i]->cp_rank : 0].push_back(i);
    Choice choice;
    for (size_t share = 0; share < shares.size(); ++share) {
      for (Range left = ours_.heads; !left.empty();
           left.begin = choice.back().second.end) {
        std::vector<size_t> replicas;
        std::ranges::copy_if(
            shares[share], std::back_inserter(replicas),
            [&](size_t i) { return theirs_[i]->heads.Contains(left.begin); });
        if (replicas.empty()) {
          return Error(
              KVF_MISMATCH, "the receiver has group ", Quoted(ours_.name),
              " with head ", left.begin, " in layer ", layer, ", and no sender",
              sharded ? absl::StrCat(" of cp_rank ", share) : "", " has");
        }
        const size_t chosen = replicas[spread % replicas.size()];
        choice.emplace_back(chosen, left & theirs_[chosen]->heads);
      }
    }
    return choice;
  }

  // Ranks that cut a request differently would leave tokens out, or send some
  // twice, and no one sender's account would show it.
  absl::Status CheckHolders(const std::vector<size_t>& holders,
                            uint32_t layer) const {
    for (const size_t i : holders) {
      const GroupLayout& first = *theirs_[holders[0]];
      if (senders_[i]->pp_rank != senders_[holders[0]]->pp_rank) {
        return Error(KVF_MISMATCH, "two of the sender's stages hold layer ",
                     layer, "; layers are numbered through the whole model");
      }
      if (theirs_[i]->sharded != first.sharded) {
        return Error(KVF_MISMATCH, "group ", Quoted(ours_.name),
                     " is replicated on only some of the sender's "
                     "context-parallel ranks");
      }
      if (theirs_[i]->contiguous_block != first.contiguous_block) {
        return Error(KVF_MISMATCH, "the sender's contiguous shards of group ",
                     Quoted(ours_.name), " have blocks of both ",
                     first.contiguous_block, " and ",
                     theirs_[i]->contiguous_block, " tokens");
      }
    }
    return absl::OkStatus();
  }

  // Its place among the sender's parts, unless it would carry no token.
  std::optional<size_t> PartFor(size_t sender, Range heads) {
    std::vector<Part>& parts = parts_[sender];
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].heads == heads && parts[i].group == ours_.name) return i;
    }
    const GroupLayout& theirs = *theirs_[sender];
    Part part{
        ours_.name, {}, heads, wanted_, ChooseOrder(ours_, layout_, theirs)};
    if (theirs.sharded)
      part.tokens = wanted_ & WindowOf(*senders_[sender], theirs, tokens_);
    const ShardPair shards{ShardOf(*senders_[sender], theirs), shard_};
    if (shards.sender.size > 1 || shards.receiver.size > 1)
      part.shards = shards;
    part.tokens = TokensOf(part, part.tokens);
    if (part.tokens.empty()) return std::nullopt;
    parts.push_back(std::move(part));
    return parts.size() - 1;
  }

  const GroupLayout& ours_;
  const TensorLayout& layout_;
  TokenShard shard_;
  Range wanted_;
  uint64_t tokens_;
  Senders senders_;
  std::vector<std::vector<Part>>& parts_;
  std::vector<const GroupLayout*> theirs_;
  std::vector<size_t> by_place_;
};

// The receiver must know which tokens this rank's slots hold.
bool KnowsShard(const RankLayout& rank, const GroupLayout& group,
                const Part& part) {
  const TokenShard own = ShardOf(rank, group);
  if (!part.shards) return own.size == 1;
  return group.has_tokens && part.shards->sender == own &&
         part.shards->receiver.valid() && part.tokens.end <= kMaxTokens;
}

bool CanFollow(const GroupLayout& group, const WireOrder& order) {
  const bool tiles_fit =
      order.dim_tile == 0 ||
      (group.dim_tile == 0 ? group.dim % order.dim_tile == 0
                           : group.dim_tile != GroupLayout::kMixedTiles &&
                                 group.dim_tile == order.dim_tile);
  return tiles_fit && order.token_granule > 0 &&
         group.token_granule % order.token_granule == 0 &&
         (order.head_by_head || !group.heads_tiled) &&
         std::ranges::is_permutation(order.steps, WireOrder().steps);
}

bool CanConvert(const GroupLayout& group, const Part& part) {
  return !part.conversion ||
         (group.type() && part.conversion->others_scales.size() ==
                              part.layers.size() * group.planes);
}

}  // namespace

absl::StatusOr<std::vector<std::vector<Part>>> PlanRequest(
    const Cache& cache, std::span<const BlockTable> tables, uint64_t tokens,
    Senders senders, uint64_t spread) {
  KVF_RETURN_IF_ERROR(CheckWholeGroup(senders));
  KVF_RETURN_IF_ERROR(CheckLayerCount(cache.layout(), senders));
  for (const RankLayout* sender : senders)
    KVF_RETURN_IF_ERROR(CheckSender(cache, *sender));
  std::vector<std::vector<Part>> parts(senders.size());
  for (size_t group = 0; group < tables.size(); ++group) {
    KVF_RETURN_IF_ERROR(
        GroupPlanner(cache, group, tables[group].tokens, tokens, senders, parts)
            .Plan(spread));
  }
  for (size_t i = 0; i < senders.size(); ++i)
    PlanConversions(cache, *senders[i], parts[i]);
  return parts;
}

absl::Status CheckPart(const Cache& cache, std::span<const BlockTable> tables,
                       const Part& part) {
  const GroupLayout* group = cache.layout().Find(part.group);
  if (group == nullptr || part.heads.empty() || part.tokens.empty() ||
      !group->heads.Contains(part.heads) ||
      !std::ranges::includes(group->layers, part.layers) ||
      !CanFollow(*group, part.order) || !CanConvert(*group, part) ||
      !KnowsShard(cache.layout(), *group, part)) {
    return Error(KVF_MISMATCH, "the receiver asked for a part of group ",
                 Quoted(part.group), " that this rank does not hold");
  }
  return tables.empty() ? absl::OkStatus()
                        : CheckHeld(cache, tables, part, part.tokens);
}

absl::Status CheckHeld(const Cache& cache, std::span<const BlockTable> tables,
                       const Part& part, Range wanted) {
  const std::string& name = part.group;
  const GroupLayout* group = cache.layout().Find(name);
  const Range held = tables[group - cache.layout().groups.data()].tokens;
  if (!group->has_tokens && held != wanted) {
    return Annotate(Mismatch("the block count", held.size(), wanted.size()),
                    "group ", Quoted(name));
  }
  if (!TokensOf(part, held).Contains(wanted)) {
    return Annotate(Mismatch("first_token", held.begin, wanted.begin), "group ",
                    Quoted(name));
  }
  return absl::OkStatus();
}

absl::Status CheckShorterRequest(const Cache& cache, const Part& part) {
  const GroupLayout* group = cache.layout().Find(part.group);
  if (group == nullptr || (group->has_tokens && group->contiguous_block == 0))
    return absl::OkStatus();
  return Error(
      KVF_MISMATCH, "group ", Quoted(part.group),
      group->has_tokens
          ? " is in contiguous shards, whose edges depend on the length"
          : " holds the state after the last token",
      ", so no shorter prefix can be pulled");
}

}  // namespace kvf
