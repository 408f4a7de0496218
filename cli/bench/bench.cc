#include "cli/bench/bench.h"

#include <algorithm>
#include <utility>

#include "cli/process/hub.h"
#include "cli/support/error.h"
#include "cli/support/host.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

// The library's limit on one write.
constexpr uint64_t kMostSpans = uint64_t{16} << 20;

void SettleSizes(BenchJob& job, const Placement& placement) {
  if (job.span > job.bytes) {
    throw UsageError(Cat("--span (", FormatSize(job.span),
                         ") is larger than --bytes (", FormatSize(job.bytes),
                         ")"));
  }
  if (job.spans() > kMostSpans) {
    throw UsageError(Cat("that is ", Grouped(job.spans()),
                         " spans, and the fixed limit of a write is ",
                         Grouped(kMostSpans),
                         "; raise --span or lower --bytes"));
  }
  const uint64_t least_pool = job.spans() * job.span;
  if (job.pool_size == 0) {
    job.pool_size = std::max(least_pool, std::min(4 * least_pool, kGiB));
  }
  if (job.pool_size < least_pool) {
    throw UsageError(Cat("--pool-size is ", Grouped(job.pool_size),
                         " bytes, and must be at least ", Grouped(least_pool),
                         " to hold the spans"));
  }
  const uint64_t lists = job.pool_size / job.span * 2 * sizeof(int64_t) +
                         job.spans() * 2 * sizeof(kvf_span);
  const uint64_t needed = (job.pool_size + lists) * (placement.side ? 1 : 2);
  if (const uint64_t available = AvailableMemory(); needed > available) {
    throw UsageError(Cat("the pools need ", FormatSize(needed),
                         " of memory, and this machine has ",
                         FormatSize(available),
                         " available; lower --bytes or --pool-size"));
  }
}

}  // namespace

Report Bench(BenchFlags flags) {
  BenchJob& job = flags.job;
  SettleSizes(job, flags.placement);
  auto partner = MeetPartner(flags.placement,
                             {{"command", job.reads ? "bench --read" : "bench"},
                              {"--span", Cat(job.span)},
                              {"--bytes", Cat(job.bytes)},
                              {"--pool-size", Cat(job.pool_size)},
                              {"--rounds", Cat(job.rounds)},
                              {"--seed", Cat(job.seed)}},
                             job.options);
  const auto outcome = Decode<BenchOutcome>(
      RunTeam(kBenchRankProgram, Encode(job), {}, std::move(partner)));

  const auto seconds = [&](double percent) {
    return Percentile(outcome.seconds, percent);
  };
  const auto rate = [&](double percent) {
    return GbPerSecond(job.bytes, seconds(percent));
  };
  const uint64_t moved = job.bytes * job.rounds;
  return {{
              {"gb_per_s", rate(50)},
              {"min_gb_per_s", rate(100)},
              {"max_gb_per_s", rate(0)},
              {"p50_ms", seconds(50) * 1e3},
              {"p99_ms", seconds(99) * 1e3},
              {"span", job.span},
              {"spans", job.spans()},
              {"bytes_per_write", job.bytes},
              {"pool_size", job.pool_size},
              {"rounds", uint64_t{job.rounds}},
              {"bytes", moved},
              {"bytes_verified", outcome.bytes_verified},
              {"cpu_seconds_per_gb",
               outcome.cpu_seconds * 1e9 / static_cast<double>(moved)},
              {"memory_beyond_pool", outcome.memory_beyond_pool},
              {"staging_capacity", outcome.staging_capacity},
              {"transport", outcome.transport},
          },
          {
              Cat(job.reads ? "reads      " : "writes     ", job.rounds, " of ",
                  FormatSize(job.bytes), ", each ", Grouped(job.spans()),
                  " spans of ", FormatSize(job.span), " shuffled in ",
                  FormatSize(job.pool_size)),
              Cat("transport  ", outcome.transport),
              Cat("verified   ", Grouped(outcome.bytes_verified), " bytes"),
              Cat("speed      ", Fixed(rate(50), 2), " GB/s median, from ",
                  Fixed(rate(100), 2), " to ", Fixed(rate(0), 2),
                  "; planning is timed, filling and verifying are not"),
              Cat("latency    p50 ", Fixed(seconds(50) * 1e3, 3), " ms, p99 ",
                  Fixed(seconds(99) * 1e3, 3), " ms"),
          }};
}

}  // namespace kvf::cli
