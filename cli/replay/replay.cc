#include "cli/replay/replay.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <numeric>
#include <utility>

#include "cli/html/page_file.h"
#include "cli/html/replay_page.h"
#include "cli/replay/arrivals.h"
#include "cli/support/error.h"
#include "cli/support/host.h"
#include "cli/support/measure.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr uint64_t kDefaultCacheSize = 2 * kGiB;
constexpr uint64_t kDemoRequests = 4;
// Each line of the summary is a name, padded to this, and then a value.
constexpr size_t kNameWidth = 11;

Terms TermsOf(const ReplayJob& job) {
  std::string lengths;
  for (const Request& request : job.requests) lengths += Encode(request.tokens);
  // To the microsecond, since two hosts may round a logarithm differently.
  std::string times;
  for (const double arrival : job.arrivals) times += Fixed(arrival, 6);
  return {
      {"command", "replay"},
      {"model", job.model.Describe()},
      {"prefill's shape", job.prefill.Describe()},
      {"decode's shape", job.decode.Describe()},
      {"--cache-size", Cat(job.cache_size)},
      {"--concurrency", Cat(job.concurrency)},
      {"--compressible", job.compressible ? "given" : "not given"},
      {"--seed", Cat(job.seed)},
      {"the number of requests", Cat(job.requests.size())},
      {"the hash of the requests", Cat(std::hash<std::string>()(lengths))},
      {"the hash of the times of arrival",
       Cat(std::hash<std::string>()(times))},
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
          Fixed(outcome.p99_seconds * 1e3, 1), " ms, ",
          job.arrivals.empty()
              ? Cat("with up to ", job.concurrency, " requests at once")
              : "from each request's arrival"),
  };
}

std::string PageOf(const ReplayFlags& flags,
                   const std::vector<std::string>& lines,
                   const ReplayOutcome& outcome) {
  std::vector<std::vector<std::string>> facts;
  facts.reserve(lines.size());
  for (const std::string& line : lines) {
    facts.push_back({std::string(Trim(line.substr(0, kNameWidth))),
                     line.substr(kNameWidth)});
  }
  const std::string source = std::filesystem::path(flags.trace).filename();
  return html::ReplayPage(
      source.empty() ? "kvferry demo" : Cat("kvferry replay of ", source),
      facts, outcome.results, outcome.transfer_seconds);
}

Report Run(ReplayFlags& flags) {
  ReplayJob& job = flags.job;
  if (flags.schedule.rate)
    job.arrivals =
        RandomArrivals(job.requests.size(), *flags.schedule.rate, job.seed);
  job.keeps_results = !flags.html.empty();
  if (job.keeps_results) html::CheckPageFile(flags.html);
  for (const auto& [name, value] : job.options) {
    if (job.keeps_results && name == "trace" && value == flags.html)
      throw UsageError(Cat("--html and --trace both name ", Quoted(value)));
  }
  CheckFeasible(job, flags.placement, AvailableMemory());
  auto partner = MeetPartner(flags.placement, TermsOf(job), job.options);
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
          {"batches", outcome.batches},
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
  if (!job.arrivals.empty() && outcome.batches > 1) {
    report.lines.push_back(
        Cat("batches    ", Grouped(outcome.batches),
            "; each began with an empty queue, which hides part of the wait. "
            "One holds what fits --cache-size, up to 4,096 requests"));
  }
  if (job.keeps_results &&
      !html::WritePageFile(flags.html, PageOf(flags, report.lines, outcome))) {
    report.problems.push_back(Cat("--html: cannot write ", Quoted(flags.html)));
  }
  return report;
}

}  // namespace

Model ChosenModel(const ReplayFlags& flags) {
  Model model = LoadModel(flags.model, flags.dtype);
  for (const std::string& note : model.notes)
    Warn(Cat(flags.model, ": ", note));
  return model;
}

void ReadRequests(const ReplayFlags& flags, bool follow_times, ReplayJob& job) {
  TraceOptions options = flags.reading;
  options.limit = flags.requests.value_or(SIZE_MAX);
  Trace trace = LoadTrace(flags.trace, options);
  for (const std::string& note : trace.notes)
    Warn(Cat(flags.trace, ": ", note));
  try {
    if (follow_times) {
      job.arrivals = SortByArrival(trace.requests, flags.schedule);
      FindPrefixesAgain(trace, options);
    }
  } catch (const UsageError& error) {
    throw UsageError(Cat(flags.trace, ": ", error.what()));
  }
  job.requests.clear();
  job.requests.reserve(trace.requests.size());
  for (const TraceRequest& request : trace.requests) {
    job.requests.push_back(
        {request.line, {request.prefix_tokens, request.tokens}});
  }
}

Report Demo(ReplayFlags flags) {
  ReplayJob& job = flags.job;
  job.model = ChosenModel(flags);
  job.requests.assign(flags.requests.value_or(kDemoRequests),
                      {0, {0, flags.tokens}});
  if (job.cache_size == 0) {
    job.cache_size = job.CacheSizeFor(
        std::min(job.requests.size(), kDemoRequests), flags.tokens);
  }
  return Run(flags);
}

Report Replay(ReplayFlags flags) {
  ReplayJob& job = flags.job;
  job.model = ChosenModel(flags);
  ReadRequests(flags, flags.schedule.speedup.has_value(), job);
  if (flags.requests.value_or(0) > job.requests.size()) {
    Warn(Cat("the trace has only ", Grouped(job.requests.size()), " requests"));
  }
  if (job.cache_size == 0) job.cache_size = kDefaultCacheSize;
  return Run(flags);
}

}  // namespace kvf::cli
