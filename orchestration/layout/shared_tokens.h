#ifndef KVFERRY_ORCHESTRATION_LAYOUT_SHARED_TOKENS_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_SHARED_TOKENS_H_

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "orchestration/layout/part.h"
#include "orchestration/layout/token_shard.h"

namespace kvf {

// The tokens that both a sending and a receiving rank hold, found without
// visiting them one by one.
//
// Of the two shards, the one with the longer cycle is coarse, and the other
// fine. One run of the coarse shard meets evenly spaced runs of the fine one,
// and all of it repeats with a period that both cycles divide. So three counts
// name a piece: periods, runs in a period, and tokens in a run.
class SharedTokens {
 public:
  using Counts = std::array<uint64_t, 3>;
  // Each piece's first token, under its counts. They travel in this order, so
  // that a few patterns name them all.
  using Pieces = std::map<Counts, std::vector<uint64_t>>;

  // Both are valid, and no range ends past kMaxTokens.
  explicit SharedTokens(const ShardPair& shards);

  // These two take at most about the square root of the range's size in steps.
  uint64_t Count(Range tokens) const;
  // The end of the range, if it has none.
  uint64_t First(Range tokens) const;

  // Each piece lies inside one granule on both sides.
  Pieces Cut(Range tokens) const;
  // About how many steps that takes.
  uint64_t StepsToCut(Range tokens) const;
  // The slots from one index of each count to the next, in either shard.
  Counts SlotStrides(const TokenShard& shard) const;

 private:
  // Calls visit(first token, counts) until that returns false.
  template <typename Visit>
  void ForEachPiece(Range tokens, Visit visit) const;
  template <typename Visit>
  bool ForEachRepeated(Range tokens, uint64_t periods, Visit& visit) const;

  TokenShard coarse_;
  TokenShard fine_;
  uint64_t period_;  // Cut to just over kMaxTokens.
};

// The share of the part's tokens that lies `within`, as a box names it. Each
// end moves up to a token that the part carries, so ranges that leave none out
// between them meet, and one that has none is empty.
Range TokensOf(const Part& part, Range within);
// How many tokens the part carries in a range of its own.
uint64_t CountOf(const Part& part, Range tokens);
// About how many pieces they make, or steps it takes to find those.
uint64_t StepsToCut(const Part& part, Range tokens);
// About how many different shapes those pieces have, at most.
uint64_t ShapesOfCut(const Part& part, Range tokens);

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_SHARED_TOKENS_H_
