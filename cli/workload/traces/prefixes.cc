#include "cli/workload/traces/prefixes.h"

#include <algorithm>
#include <bit>
#include <set>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "cli/workload/traces/fields.h"

namespace kvf::cli {
namespace {

constexpr uint64_t kMooncakeBlock = 512;
constexpr char kRemedy[] = "; give --hash-block-size";

std::span<const uint64_t> HashesOf(const TraceRequest& request) {
  if (!request.hashes) {
    RefuseLine(request.line, "--prefix-cache needs hash_ids, and it has none");
  }
  return *request.hashes;
}

// A block counts only after the same blocks as before, since some traces hash a
// block's own tokens alone.
std::vector<uint64_t> SharedBlocks(const std::vector<TraceRequest>& requests) {
  // From a prefix's number and the next hash, to the longer prefix's number.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> prefixes;
  std::vector<uint64_t> shared;
  for (const TraceRequest& request : requests) {
    uint64_t& blocks = shared.emplace_back();
    uint64_t prefix = 0;
    for (const uint64_t hash : HashesOf(request)) {
      const auto [longer, is_new] =
          prefixes.try_emplace({prefix, hash}, prefixes.size() + 1);
      prefix = longer->second;
      if (!is_new) ++blocks;
    }
  }
  return shared;
}

// The block sizes that give every request its count of hashes. A last block
// that is not full may have a hash or not.
struct Fit {
  uint64_t least = 1;
  uint64_t most = UINT32_MAX;

  void Narrow(uint64_t low, uint64_t high) {
    least = std::max(least, low);
    most = std::min(most, high);
  }
  bool Has(uint64_t size) const { return least <= size && size <= most; }
};

uint64_t InferBlockTokens(Trace& trace) {
  Fit with_last;
  Fit without_last;
  bool could_be_mooncakes = true;
  uint64_t longest = 0;
  const TraceRequest* misfit = nullptr;
  for (const TraceRequest& request : trace.requests) {
    const uint64_t tokens = request.tokens;
    const uint64_t hashes = HashesOf(request).size();
    if (hashes == 0 || tokens == 0) continue;
    longest = std::max(longest, tokens);
    with_last.Narrow(DivideUp(tokens, hashes),
                     hashes == 1 ? UINT32_MAX : (tokens - 1) / (hashes - 1));
    without_last.Narrow(tokens / (hashes + 1) + 1, tokens / hashes);
    could_be_mooncakes &= hashes <= DivideUp(tokens, kMooncakeBlock);
    if (misfit == nullptr && with_last.least > with_last.most &&
        without_last.least > without_last.most) {
      misfit = &request;
    }
  }
  if (with_last.Has(kMooncakeBlock) || without_last.Has(kMooncakeBlock)) {
    return kMooncakeBlock;
  }
  if (misfit != nullptr) {
    const std::string why =
        Cat("no block size gives ", Grouped(HashesOf(*misfit).size()),
            " hashes for ", Grouped(misfit->tokens),
            " tokens and fits the lines before");
    if (!could_be_mooncakes) RefuseLine(misfit->line, Cat(why, kRemedy));
    trace.notes.push_back(Cat("line ", misfit->line, ": ", why,
                              ", so Mooncake's is assumed", kRemedy));
    return kMooncakeBlock;
  }
  std::set<uint64_t> sizes;
  for (const Fit& fit : {with_last, without_last}) {
    // All sizes beyond the longest request come to the same.
    for (uint64_t size = std::bit_ceil(fit.least);
         fit.Has(size) && size <= std::bit_ceil(longest); size *= 2) {
      sizes.insert(size);
    }
  }
  for (const Fit& fit : {with_last, without_last}) {
    if (sizes.empty() && fit.least == fit.most) sizes.insert(fit.least);
  }
  if (sizes.size() == 1) return *sizes.begin();
  std::vector<std::string> ranges;
  for (const Fit& fit : {without_last, with_last}) {
    if (fit.least > fit.most) continue;
    ranges.push_back(Cat(Grouped(fit.least), " to ", Grouped(fit.most)));
  }
  throw UsageError(
      Cat("a hash may stand for ", Join(ranges, " or "), " tokens", kRemedy));
}

}  // namespace

void FindPrefixes(Trace& trace, uint64_t block_tokens) {
  const std::vector<uint64_t> shared = SharedBlocks(trace.requests);
  uint64_t inferred = 0;
  bool has_warned = false;
  for (size_t i = 0; i < shared.size(); ++i) {
    TraceRequest& request = trace.requests[i];
    request.prefix_tokens = 0;
    if (shared[i] == 0) continue;
    uint64_t size =
        block_tokens != 0 ? block_tokens : request.hash_block_tokens;
    if (size == 0) {
      if (inferred == 0) inferred = InferBlockTokens(trace);
      size = inferred;
    } else if (HashesOf(request).size() > DivideUp(request.tokens, size) &&
               !std::exchange(has_warned, true)) {
      trace.notes.push_back(
          Cat("line ", request.line, ": ", Grouped(HashesOf(request).size()),
              " hashes of ", Grouped(size), " tokens each are too many for ",
              Grouped(request.tokens),
              " tokens; unless they cover the output too, the block size is "
              "wrong and the saving is overstated"));
    }
    request.prefix_tokens = std::min(shared[i] * size, request.tokens);
  }
  if (inferred != 0) {
    trace.notes.push_back(
        Cat("each hash is taken to stand for ", Grouped(inferred), " tokens"));
  }
}

}  // namespace kvf::cli
