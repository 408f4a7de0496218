#include "orchestration/layout/shared_tokens.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace kvf {
namespace {

// The first token of the granule after that of the next token that it holds.
uint64_t GranuleEnd(const TokenShard& shard, uint64_t token) {
  return shard.TokenAt((shard.SlotsBefore(token) / shard.granule + 1) *
                       shard.granule);
}

}  // namespace

SharedTokens::SharedTokens(const ShardPair& shards)
    : coarse_(shards.sender), fine_(shards.receiver) {
  if (coarse_.cycle() < fine_.cycle()) std::swap(coarse_, fine_);
  const uint64_t cycles =
      fine_.cycle() / std::gcd(coarse_.cycle(), fine_.cycle());
  period_ = cycles > kMaxTokens / coarse_.cycle() ? kMaxTokens + 1
                                                  : cycles * coarse_.cycle();
}

template <typename Visit>
bool SharedTokens::ForEachRepeated(Range tokens, uint64_t periods,
                                   Visit& visit) const {
  if (tokens.empty() || periods == 0) return true;
  const uint64_t run = fine_.interleave;
  uint64_t begin = coarse_.Next(tokens.begin);
  for (uint64_t start = begin - begin % coarse_.interleave; begin < tokens.end;
       begin = start += coarse_.cycle()) {
    // A first partial run, the whole runs, and a last partial one.
    for (Range slots = fine_.SlotsOf(
             {begin, std::min(start + coarse_.interleave, tokens.end)});
         !slots.empty();) {
      const uint64_t length = std::min(run - slots.begin % run, slots.size());
      const uint64_t runs = length == run ? slots.size() / run : 1;
      if (!visit(fine_.TokenAt(slots.begin), Counts{periods, runs, length}))
        return false;
      slots.begin += runs * length;
    }
  }
  return true;
}

// What comes early in the first period comes once more, in the partial last.
template <typename Visit>
void SharedTokens::ForEachPiece(Range tokens, Visit visit) const {
  const uint64_t periods = tokens.size() / period_;
  const uint64_t turn = tokens.begin + tokens.size() % period_;
  if (ForEachRepeated({tokens.begin, turn}, periods + 1, visit))
    ForEachRepeated({turn, tokens.begin + period_}, periods, visit);
}

uint64_t SharedTokens::Count(Range tokens) const {
  uint64_t count = 0;
  ForEachPiece(tokens, [&](uint64_t /*first*/, const Counts& counts) {
    count += counts[0] * counts[1] * counts[2];
    return true;
  });
  return count;
}

uint64_t SharedTokens::First(Range tokens) const {
  uint64_t found = tokens.end;
  ForEachPiece(tokens, [&](uint64_t first, const Counts& /*counts*/) {
    found = first;
    return false;
  });
  return found;
}

// Each turn passes a token of either shard, so whatever the peer says of its
// own, this rank's slots bound the work.
SharedTokens::Pieces SharedTokens::Cut(Range tokens) const {
  Pieces pieces;
  while ((tokens.begin = fine_.Next(coarse_.Next(tokens.begin))) < tokens.end) {
    const uint64_t end = std::min({tokens.end, GranuleEnd(fine_, tokens.begin),
                                   GranuleEnd(coarse_, tokens.begin)});
    ForEachPiece({tokens.begin, end},
                 [&](uint64_t first, const Counts& counts) {
                   pieces[counts].push_back(first);
                   return true;
                 });
    tokens.begin = end;
  }
  return pieces;
}

uint64_t SharedTokens::StepsToCut(Range tokens) const {
  const uint64_t cuts = coarse_.SlotsOf(tokens).size() / coarse_.granule +
                        fine_.SlotsOf(tokens).size() / fine_.granule + 1;
  const uint64_t runs_to_a_cut =
      std::min(tokens.size() / cuts, period_) / coarse_.cycle();
  return cuts * (runs_to_a_cut + 2);
}

SharedTokens::Counts SharedTokens::SlotStrides(const TokenShard& shard) const {
  return {period_ / shard.size,
          shard == fine_ ? fine_.interleave : fine_.cycle(), 1};
}

Range TokensOf(const Part& part, Range within) {
  const Range tokens = part.tokens & within;
  if (!part.shards || tokens.empty()) return tokens;
  const SharedTokens shared(*part.shards);
  return {shared.First({tokens.begin, part.tokens.end}),
          shared.First({tokens.end, part.tokens.end})};
}

uint64_t CountOf(const Part& part, Range tokens) {
  return part.shards ? SharedTokens(*part.shards).Count(tokens) : tokens.size();
}

uint64_t StepsToCut(const Part& part, Range tokens) {
  if (part.shards) return SharedTokens(*part.shards).StepsToCut(tokens);
  return tokens.size() / std::max<uint64_t>(part.order.token_granule, 1) + 1;
}

// A piece fits in a granule, and each of its three counts varies by itself.
uint64_t ShapesOfCut(const Part& part, Range tokens) {
  const uint64_t granule = part.shards ? std::min(part.shards->sender.granule,
                                                  part.shards->receiver.granule)
                                       : 1;
  return std::min(StepsToCut(part, tokens), 3 * granule);
}

}  // namespace kvf
