#ifndef KVFERRY_CLI_BENCH_JOB_H_
#define KVFERRY_CLI_BENCH_JOB_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cli/process/team.h"
#include "cli/support/size.h"
#include "kvferry.hpp"

namespace kvf::cli {

// What the two sides of `bench` are given.
struct BenchJob {
  uint64_t span = 32 * kKiB;
  uint64_t bytes = 256 * kMiB;  // Of one write.
  uint64_t pool_size = 0;
  uint32_t rounds = 5;
  uint64_t seed = 1;
  bool reads = false;  // The receiver then starts each transfer, and times it.
  kvferry::Options options;
  kvf_memory memory{};

  // The last may be short.
  uint64_t spans() const { return DivideUp(bytes, span); }
};

struct BenchOutcome {
  std::vector<double> seconds;  // Of each timed write.
  uint64_t bytes_verified = 0;
  // Of both sides, during the timed writes.
  double cpu_seconds = 0;
  // The larger side's peak, less its pool.
  uint64_t memory_beyond_pool = 0;
  uint64_t staging_capacity = 0;
  std::string transport;
};

inline constexpr char kBenchRankProgram[] = "bench-rank";
// Throws if a write fails, or a byte is wrong.
BenchOutcome RunBenchRank(Team& team, const BenchJob& job);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_BENCH_JOB_H_
