#ifndef KVFERRY_CLI_REPLAY_JOB_H_
#define KVFERRY_CLI_REPLAY_JOB_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/process/hub.h"
#include "cli/process/team.h"
#include "cli/replay/request_result.h"
#include "cli/workload/model.h"
#include "cli/workload/sharding.h"
#include "kvferry.hpp"

namespace kvf::cli {

struct Request {
  uint64_t line = 0;  // In the trace, if there is one.
  // What moves. Decode has the tokens before it already.
  Range tokens;
};

// What every rank of `demo` and `replay` is given.
struct ReplayJob {
  Model model;
  Sharding prefill;
  Sharding decode;
  std::vector<Request> requests;
  // Of each side, with every head counted once.
  uint64_t cache_size = 0;
  uint32_t concurrency = 4;
  // When each request arrives, in seconds. These replace `concurrency`.
  std::vector<double> arrivals;
  // Whether the caches hold normally distributed values rather than noise.
  bool compressible = false;
  // Whether the outcome lists every request.
  bool keeps_results = false;
  uint64_t seed = 1;
  kvferry::Options options;
  kvf_memory memory{};

  // The blocks in each group's pool. Each has room for its largest request,
  // and they share the rest of `cache_size` as the requests do.
  std::vector<uint64_t> CacheBlocks(const Sharding& side) const;
  // The `cache_size` that so many requests of `tokens` need on both sides.
  uint64_t CacheSizeFor(uint64_t count, uint64_t tokens) const;
  TeamSize team_size() const { return {prefill.ranks(), decode.ranks()}; }
  // "line 7" or "request 3"
  std::string NameOf(size_t request) const;
};

// Tokens, bytes and latencies are of the requests that did not fail.
struct ReplayOutcome {
  uint64_t failed = 0;
  uint64_t tokens = 0;
  uint64_t prefix_tokens = 0;
  uint64_t bytes = 0;
  uint64_t bytes_verified = 0;
  uint64_t wire_bytes = 0;
  uint64_t message_bytes = 0;
  uint64_t batches = 0;
  double transfer_seconds = 0;
  double p50_seconds = 0;
  double p99_seconds = 0;
  std::string transport;
  // Of the first few requests that failed.
  std::vector<std::string> failures;
  std::vector<RequestResult> results;
};

// Throws UsageError if a side has too many ranks.
void CheckRanks(const ReplayJob& job);

// Throws UsageError for a shape that cannot be built, or for the first request
// that is too large for the cache or for the memory of the sides placed here.
void CheckFeasible(const ReplayJob& job, const Placement& placement,
                   uint64_t available_memory);

inline constexpr char kReplayRankProgram[] = "replay-rank";
ReplayOutcome RunReplayRank(Team& team, const ReplayJob& job);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_REPLAY_JOB_H_
