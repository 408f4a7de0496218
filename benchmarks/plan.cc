// Times the planning of a Llama-3.3-70B request from TP 4 to TP 8, NHD: all
// that one sending and one receiving rank do before the first byte moves.
// Then the same from 3 to 4 ranks that take tokens in turn, as blocks grow.
#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "orchestration/layout/box_list.h"
#include "orchestration/layout/mapping.h"
#include "orchestration/layout/tiling.h"
#include "transfer/base/check.h"
#include "transfer/base/time.h"

namespace kvf {
namespace {

constexpr uint32_t kLayers = 80;
constexpr uint32_t kHeads = 8;
constexpr int64_t kBlocks = 16384;
constexpr int64_t kBlockTokens = 16;
constexpr int kRounds = 51;

// Planning touches no cache memory, so the addresses are only numbers.
Cache Rank(kvf_cache place, int64_t block_tokens) {
  const std::array<int64_t, 5> extents = {2, kBlocks, block_tokens,
                                          kHeads / place.tp_size, 128};
  std::vector<kvf_tensor> tensors;
  for (uint32_t layer = 0; layer < kLayers; ++layer) {
    tensors.push_back(
        {.data = reinterpret_cast<void*>(uint64_t{layer + 1} << 40),
         .layer = layer,
         .axes = "kv block token head dim",
         .axis_count = extents.size(),
         .extents = extents.data()});
  }
  const kvf_group group{.element_size = 2,
                        .tensors = tensors.data(),
                        .tensor_count = tensors.size(),
                        .total_heads = kHeads};
  place.groups = &group;
  place.group_count = 1;
  return Cache::From(place).value();
}

uint64_t PlanSide(const Cache& cache, const std::vector<BlockTable>& tables,
                  Role role, const std::vector<Part>& parts) {
  Tiling tiling(parts);
  std::vector<Pattern> patterns;
  for (const Part& part : parts) {
    const Box box{part.group, {0, kLayers}, part.heads, part.tokens};
    AppendBox(cache, tables, role, *tiling.Claim(box).value(), box, patterns);
  }
  return CopyList({}, {}, std::move(patterns)).bytes();
}

// The median, in milliseconds. The receiver wants `shared` tokens of the first
// sender.
double TimePair(const std::vector<Cache>& senders, const Cache& receiver,
                uint64_t tokens, uint64_t shared) {
  std::vector<const RankLayout*> layouts;
  layouts.reserve(senders.size());
  for (const Cache& sender : senders) layouts.push_back(&sender.layout());
  std::vector<int64_t> ids(kBlocks);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, std::mt19937(1));
  const kvf_blocks list{.ids = ids.data(), .count = ids.size()};

  std::vector<double> seconds;
  for (int round = 0; round < kRounds; ++round) {
    const Time began = Clock::now();
    const auto wanted = receiver.MakeTables({&list, 1}, tokens, true).value();
    const auto offered =
        senders[0].MakeTables({&list, 1}, tokens, false).value();
    const std::vector<Part> parts =
        PlanRequest(receiver, wanted, tokens, layouts, 0).value()[0];
    const bool held = CheckPart(senders[0], offered, parts.at(0)).ok();
    const uint64_t bytes = PlanSide(senders[0], offered, Role::kSender, parts) +
                           PlanSide(receiver, wanted, Role::kReceiver, parts);
    seconds.push_back(ToSeconds(Clock::now() - began));
    KVF_CHECK(held && bytes == 2 * shared * receiver.bytes_per_token());
  }
  std::ranges::sort(seconds);
  return 1e3 * seconds[kRounds / 2];
}

void TimeTensorParallel() {
  std::vector<Cache> senders;
  for (const uint32_t rank : {0, 1, 2, 3})
    senders.push_back(Rank({.tp_rank = rank, .tp_size = 4}, kBlockTokens));
  const Cache receiver = Rank({.tp_rank = 1, .tp_size = 8}, kBlockTokens);
  for (const uint64_t tokens : {8192, 16384, 32768, 65536, 131072}) {
    std::puts(absl::StrCat(R"({"tokens":)", tokens, R"(,"ms_per_pair":)",
                           TimePair(senders, receiver, tokens, tokens), "}")
                  .c_str());
  }
}

// The number of blocks stays the same, so the time should too.
void TimeContextParallel() {
  constexpr uint64_t kRequestBlocks = 8192;
  for (const int64_t block_tokens : {16, 64, 256, 1024}) {
    std::vector<Cache> senders;
    for (const uint32_t rank : {0, 1, 2}) {
      senders.push_back(
          Rank({.tp_size = 1, .cp_rank = rank, .cp_size = 3}, block_tokens));
    }
    const Cache receiver = Rank({.tp_size = 1, .cp_size = 4}, block_tokens);
    const uint64_t tokens = kRequestBlocks * block_tokens;
    std::puts(absl::StrCat(
                  R"({"interleaved_tokens":)", tokens, R"(,"ms_per_pair":)",
                  TimePair(senders, receiver, tokens, (tokens + 11) / 12), "}")
                  .c_str());
  }
}

}  // namespace
}  // namespace kvf

int main() {
  kvf::TimeTensorParallel();
  kvf::TimeContextParallel();
}
