#include "cli/plan/routes.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string_view>

namespace kvf::cli {
namespace {

// Of SmolLM2's cache, as `./dev bench caches` measures them.
double UsualCompressionRatio(const ElementType& type) {
  const std::map<std::string_view, double> ratios = {{"bfloat16", 1.426},
                                                     {"float32", 1.175},
                                                     {"float16", 1.125},
                                                     {"float8_e4m3fn", 1.131},
                                                     {"float8_e5m2", 1.289}};
  return ratios.contains(type.name) ? ratios.at(type.name) : 1;
}

uint64_t Overlap(Range a, Range b) {
  const uint64_t begin = std::max(a.begin, b.begin);
  return std::max(begin, std::min(a.end, b.end)) - begin;
}

size_t Overlap(std::span<const uint32_t> a, std::span<const uint32_t> b) {
  std::vector<uint32_t> both;
  std::ranges::set_intersection(a, b, std::back_inserter(both));
  return both.size();
}

// The ranks of a stage that hold the same heads as `first`, from that one on.
Range Replicas(const Sharding& side, const CacheShape& shape, uint32_t first) {
  uint32_t end = first + 1;
  while (end % side.tp != 0 &&
         side.Heads(shape, end).begin == side.Heads(shape, first).begin)
    ++end;
  return {first, end};
}

}  // namespace

Routes::Routes(const Model& model, const Sharding& prefill,
               const Sharding& decode, std::optional<double> compression_ratio)
    : by_decode_rank_(decode.ranks()) {
  prefill.CheckStages(model);
  decode.CheckStages(model);
  for (const CacheGroup& group : model.groups) {
    const CacheShape& shape = group.shape;
    const double ratio =
        compression_ratio.value_or(UsualCompressionRatio(shape.element));
    for (uint32_t sender = 0; sender < prefill.ranks();) {
      const Range replicas = Replicas(prefill, shape, sender);
      for (uint32_t receiver = 0; receiver < decode.ranks(); ++receiver) {
        const uint64_t heads = Overlap(prefill.Heads(shape, sender),
                                       decode.Heads(shape, receiver));
        const uint64_t layers = Overlap(prefill.Layers(model, group, sender),
                                        decode.Layers(model, group, receiver));
        if (heads == 0 || layers == 0) continue;
        by_decode_rank_[receiver].push_back(
            {replicas, shape,
             heads * layers * shape.planes * shape.head_bytes(), ratio});
      }
      sender = replicas.end;
    }
  }
}

std::vector<Write> Routes::WritesOf(size_t request, Range tokens) const {
  // The library spreads requests over replicas by a hash of their ids.
  const uint64_t spread = request * 0x9e3779b97f4a7c15 >> 32;
  std::vector<Write> writes;
  for (uint32_t receiver = 0; receiver < by_decode_rank_.size(); ++receiver) {
    const auto first = std::ssize(writes);
    for (const Route& route : by_decode_rank_[receiver]) {
      const uint64_t bytes =
          route.slot_bytes * route.shape.Moved(tokens).size();
      if (bytes == 0) continue;
      const auto sender = static_cast<uint32_t>(route.prefill_ranks.begin +
                                                (spread + receiver) %
                                                    route.prefill_ranks.size());
      auto write = std::ranges::find(writes.begin() + first, writes.end(),
                                     sender, &Write::prefill_rank);
      if (write == writes.end())
        write = writes.insert(write, {sender, receiver});
      write->bytes += bytes;
      write->compressed_bytes +=
          static_cast<double>(bytes) / route.compression_ratio;
    }
  }
  return writes;
}

}  // namespace kvf::cli
