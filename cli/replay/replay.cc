#include "cli/replay/replay.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "cli/support/error.h"
#include "cli/support/host.h"
#include "cli/support/measure.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr uint64_t kDefaultCacheSize = 2 * kGiB;
constexpr uint64_t kDemoRequests = 4;

Model ChosenModel(const ReplayFlags& flags) {
  Model model = LoadModel(flags.model, flags.dtype);
  for (const std::string& note : model.notes)
    Warn(Cat(flags.model, ": ", note));
  return model;
}

std::vector<Request> ReadRequests(const ReplayFlags& flags) {
  TraceOptions options = flags.reading;
  options.limit = flags.requests.value_or(SIZE_MAX);
  const Trace trace = LoadTrace(flags.trace, options);
  for (const std::string& note : trace.notes)
    Warn(Cat(flags.trace, ": ", note));
  std::vector<Request> requests;
  requests.reserve(trace.requests.size());
  for (const TraceRequest& request : trace.requests) {
    requests.push_back({request.line, {request.prefix_tokens, request.tokens}});
  }
  return requests;
}

Terms TermsOf(const ReplayJob& job) {
  std::string lengths;
  for (const Request& request : job.requests) lengths += Encode(request.tokens);
  return {
      {"command", "replay"},
      {"model", job.model.Describe()},
      {"prefill's shape", job.prefill.Describe()},
      {"decode's shape", job.decode.Describe()},
      {"--cache-size", Cat(job.cache_size)},
      {"--concurrency", Cat(job.concurrency)},
      {"--seed", Cat(job.seed)},
      {"the number of requests", Cat(job.requests.size())},
      {"the hash of the requests", Cat(std::hash<std::string>()(lengths))},
  };
}

std::vector<std::string> Describe(const ReplayJob& job,
                                  const ReplayOutcome& outcome) {
  const auto side = [&](const Sharding& sharding) {
    const std::vector<uint64_t> pools = job.CacheBlocks(sharding);
    return Cat(sharding.ranks(),
               sharding.ranks() == 1 ? " process: " : " processes: ",
               sharding.Describe(), ", shuffled among ",
               Grouped(std::reduce(pools.begin(), pools.end())));
  };
  return {
      Cat("model      ", job.model.name, ": ", job.model.Describe(),
          job.model.groups.size() > 1
              ? ""
              : Cat(", ", FormatSize(job.model.BytesPerToken()), " a token")),
      Cat("prefill    ", side(job.prefill)),
      Cat("decode     ", side(job.decode)),
      Cat("transport  ", outcome.transport),
      Cat("requests   ", Grouped(job.requests.size()), ", of which ",
          Grouped(outcome.failed), " failed"),
      Cat("moved      ", Grouped(outcome.tokens), " tokens, ",
          Grouped(outcome.bytes), " bytes",
          outcome.prefix_tokens == 0
              ? ""
              : Cat("; decode held ", Grouped(outcome.prefix_tokens),
                    " more tokens already")),
      Cat("on wire    ", Grouped(outcome.wire_bytes), " bytes"),
      Cat("verified   ", Grouped(outcome.bytes_verified), " bytes"),
      Cat("speed      ",
          Fixed(GbPerSecond(outcome.bytes, outcome.transfer_seconds), 2),
          " GB/s over ", Fixed(outcome.transfer_seconds, 3),
          " s of transfer; filling and verifying are not timed"),
      Cat("latency    p50 ", Fixed(outcome.p50_seconds * 1e3, 1), " ms, p99 ",
          Fixed(outcome.p99_seconds * 1e3, 1), " ms, with up to ",
          job.concurrency, " requests at once"),
  };
}

Report Run(ReplayJob& job, const Placement& placement) {
  CheckFeasible(job, placement, AvailableMemory());
  auto partner = MeetPartner(placement, TermsOf(job), job.options);
  const double start = Now();
  const auto outcome = Decode<ReplayOutcome>(RunTeam(
      kReplayRankProgram, Encode(job), job.team_size(), std::move(partner)));
  Report report{
      {
          {"requests", job.requests.size()},
          {"failed", outcome.failed},
          {"tokens", outcome.tokens},
          {"prefix_tokens", outcome.prefix_tokens},
          {"bytes", outcome.bytes},
          {"wire_bytes", outcome.wire_bytes},
          {"bytes_verified", outcome.bytes_verified},
          {"message_bytes", outcome.message_bytes},
          {"gb_per_s", GbPerSecond(outcome.bytes, outcome.transfer_seconds)},
          {"p50_ms", outcome.p50_seconds * 1e3},
          {"p99_ms", outcome.p99_seconds * 1e3},
          {"transfer_seconds", outcome.transfer_seconds},
          {"wall_seconds", Now() - start},
          {"transport", outcome.transport},
          {"model", job.model.name},
          {"bytes_per_token", job.model.BytesPerToken()},
      },
      Describe(job, outcome),
      outcome.failures};
  if (outcome.failed > outcome.failures.size()) {
    report.problems.push_back(
        Cat(Grouped(outcome.failed - outcome.failures.size()),
            " more requests failed"));
  }
  return report;
}

}  // namespace

Report Demo(ReplayFlags flags) {
  ReplayJob& job = flags.job;
  job.model = ChosenModel(flags);
  job.requests.assign(flags.requests.value_or(kDemoRequests),
                      {0, {0, flags.tokens}});
  if (job.cache_size == 0) {
    job.cache_size = job.CacheSizeFor(
        std::min(job.requests.size(), kDemoRequests), flags.tokens);
  }
  return Run(job, flags.placement);
}

Report Replay(ReplayFlags flags) {
  ReplayJob& job = flags.job;
  job.model = ChosenModel(flags);
  job.requests = ReadRequests(flags);
  if (flags.requests.value_or(0) > job.requests.size()) {
    Warn(Cat("the trace has only ", Grouped(job.requests.size()), " requests"));
  }
  if (job.cache_size == 0) job.cache_size = kDefaultCacheSize;
  return Run(job, flags.placement);
}

}  // namespace kvf::cli
