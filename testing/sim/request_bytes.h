// Where a request's bytes lie in one rank's cache, and what they are.
#ifndef KVFERRY_TESTING_SIM_REQUEST_BYTES_H_
#define KVFERRY_TESTING_SIM_REQUEST_BYTES_H_

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "testing/sim/workload.h"

namespace kvf::sim {

struct RequestByte {
  size_t at;
  uint64_t layer, head, token;
  uint8_t value;
};

// Those of the cache's `slot`th stretch of kRequestTokens, in any order.
inline std::vector<int64_t> ShuffledBlocks(Schedule& schedule,
                                           const RankShape& shape,
                                           uint64_t slot) {
  std::vector<int64_t> blocks(kRequestTokens / shape.block_tokens);
  std::iota(blocks.begin(), blocks.end(), slot * blocks.size());
  for (size_t i = blocks.size(); i > 1; --i)
    std::swap(blocks[i - 1], blocks[schedule.Below(i)]);
  return blocks;
}

// Visits the rank's share of some `tokens` of a request that has `length`.
template <typename Visit>
void ForEachRequestByte(const RankShape& shape,
                        const std::vector<int64_t>& blocks, uint64_t slot,
                        uint64_t length, Range tokens, Visit visit) {
  for (uint64_t plane = 2 * shape.layers().begin;
       plane < 2 * shape.layers().end; ++plane) {
    for (uint64_t token = tokens.begin; token < tokens.end; ++token) {
      if (!shape.Holds(token, length)) continue;
      const uint64_t place = shape.SlotOf(token, length);
      for (uint64_t head = shape.heads().begin; head < shape.heads().end;
           ++head) {
        const size_t row = shape.RowAt(plane / 2, plane % 2,
                                       blocks[place / shape.block_tokens],
                                       place % shape.block_tokens, head);
        const uint64_t mixed =
            ((((slot * 4 + plane) * kRequestTokens + token) * kHeads + head) +
             1) *
            0x9e3779b97f4a7c15;
        for (size_t i = 0; i < kDim; ++i)
          visit(RequestByte{row + i, plane / 2, head, token,
                            static_cast<uint8_t>(mixed >> 8 * i)});
      }
    }
  }
}

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_REQUEST_BYTES_H_
