#include "cli/replay/job.h"

#include <algorithm>
#include <array>

#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "cli/workload/layout.h"

namespace kvf::cli {
namespace {

constexpr uint32_t kMostRanksOfASide = 256;
// The process itself, and the staging that the default window uses.
constexpr double kRankOverhead = 64 * kMiB;

using Blocks = std::vector<uint64_t>;  // Of each group.

Blocks BlocksFor(const Model& model, const Sharding& side, uint64_t tokens) {
  Blocks blocks;
  for (const CacheGroup& group : model.groups) {
    blocks.push_back(side.KeptBlocks(group.shape, tokens).size());
  }
  return blocks;
}

// What any one request can need, and never none.
Blocks LeastBlocks(const ReplayJob& job, const Sharding& side) {
  Blocks least(job.model.groups.size(), 1);
  for (const Request& request : job.requests) {
    const Blocks blocks = BlocksFor(job.model, side, request.tokens.end);
    std::ranges::transform(least, blocks, least.begin(), std::ranges::max);
  }
  return least;
}

enum class Replicas : uint8_t { kLeftOut, kCounted };

// A double, because absurd flags must not overflow.
double BytesOf(const Blocks& blocks, const Model& model, const Sharding& side,
               Replicas replicas = Replicas::kLeftOut) {
  double bytes = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const CacheGroup& group = model.groups[i];
    bytes += static_cast<double>(blocks[i]) * side.SlotsInBlock(group.shape) *
             static_cast<double>(replicas == Replicas::kCounted
                                     ? side.StoredSlotBytes(group)
                                     : group.slot_bytes());
  }
  return bytes;
}

}  // namespace

std::vector<uint64_t> ReplayJob::CacheBlocks(const Sharding& side) const {
  Blocks pools = LeastBlocks(*this, side);
  Blocks total(pools.size());
  for (const Request& request : requests) {
    const Blocks blocks =
        BlocksFor(model, side, std::max<uint64_t>(request.tokens.end, 1));
    std::ranges::transform(total, blocks, total.begin(), std::plus());
  }
  const double spare = std::max(
      static_cast<double>(cache_size) - BytesOf(pools, model, side), 0.0);
  const double total_bytes = BytesOf(total, model, side);
  for (size_t i = 0; i < pools.size(); ++i) {
    // The addend keeps a share that is whole from being rounded below itself.
    pools[i] += static_cast<uint64_t>(
        spare * static_cast<double>(total[i]) / total_bytes + 1e-6);
  }
  return pools;
}

uint64_t ReplayJob::CacheSizeFor(uint64_t count, uint64_t tokens) const {
  const double bytes =
      std::max(BytesOf(BlocksFor(model, prefill, tokens), model, prefill),
               BytesOf(BlocksFor(model, decode, tokens), model, decode));
  return static_cast<uint64_t>(
      std::min(bytes * static_cast<double>(count), 0x1p63));
}

std::string ReplayJob::NameOf(size_t request) const {
  const uint64_t line = requests[request].line;
  return line != 0 ? Cat("line ", line) : Cat("request ", request + 1);
}

void CheckRanks(const ReplayJob& job) {
  for (const Sharding* side : {&job.prefill, &job.decode}) {
    if (side->ranks() <= kMostRanksOfASide) continue;
    const char* name = side == &job.prefill ? "prefill" : "decode";
    throw UsageError(
        Cat("--", name, "-tp times --", name, "-pp is ", side->ranks(),
            " ranks, and the fixed limit of a side is ", kMostRanksOfASide));
  }
}

void CheckFeasible(const ReplayJob& job, const Placement& placement,
                   uint64_t available_memory) {
  CheckRanks(job);
  const std::array sides = {&job.prefill, &job.decode};
  for (const Sharding* side : sides) {
    side->CheckStages(job.model);
    for (const CacheGroup& group : job.model.groups) {
      [[maybe_unused]] const Layout buildable(group, *side, 0, 1);
    }
  }
  const auto require_memory = [&](const auto& blocks_of, const auto& subject,
                                  std::string_view remedy) {
    double bytes = 0;
    for (const Sharding* side : sides) {
      if (!placement.Runs(side == sides[0] ? Side::kPrefill : Side::kDecode)) {
        continue;
      }
      bytes += kRankOverhead * side->ranks() +
               BytesOf(blocks_of(*side), job.model, *side, Replicas::kCounted);
    }
    if (bytes <= static_cast<double>(available_memory)) return;
    throw UsageError(Cat(subject(), " need ", FormatLargeSize(bytes),
                         " of memory, and this machine has ",
                         FormatSize(available_memory), " available", remedy));
  };

  const auto require_cache = [&](const auto& blocks_of, const auto& subject) {
    for (const Sharding* side : sides) {
      const double bytes = BytesOf(blocks_of(*side), job.model, *side);
      if (bytes <= static_cast<double>(job.cache_size)) continue;
      throw UsageError(Cat(subject(), " need ", FormatLargeSize(bytes),
                           " of cache, and --cache-size is ",
                           FormatSize(job.cache_size)));
    }
  };

  for (size_t i = 0; i < job.requests.size(); ++i) {
    const uint64_t tokens = job.requests[i].tokens.end;
    const auto blocks_of = [&](const Sharding& side) {
      return BlocksFor(job.model, side, tokens);
    };
    const auto subject = [&] {
      return Cat(job.NameOf(i), ": ", Grouped(tokens), " tokens");
    };
    require_memory(blocks_of, subject, "");
    require_cache(blocks_of, subject);
  }
  require_cache([&](const Sharding& side) { return LeastBlocks(job, side); },
                [] { return "the smallest pools of blocks"; });
  require_memory([&](const Sharding& side) { return job.CacheBlocks(side); },
                 [] { return "the caches"; }, "; lower --cache-size");
}

}  // namespace kvf::cli
