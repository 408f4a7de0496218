#include "cli/plan/plan.h"

#include <algorithm>
#include <utility>

#include "cli/figures/figures.h"
#include "cli/plan/advice.h"
#include "cli/plan/routes.h"
#include "cli/plan/speed.h"
#include "cli/replay/arrivals.h"
#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

// Enough for a steady p99, unless that would take more than a few seconds.
constexpr double kMostRequests = 20'000;
constexpr double kFewestForSteadyTail = 2'000;
constexpr double kFewestRequests = 100;
constexpr double kBytesWorthSimulating = 1e13;  // In chunks of kUsualChunk.
constexpr uint64_t kUsualChunk = 4 * kMiB;

// A short list of requests is repeated, whole, to give each random arrival one.
size_t RequestsToSimulate(const ReplayJob& job, uint64_t chunk_size) {
  double bytes = 1;
  for (const Request& request : job.requests)
    bytes +=
        static_cast<double>(job.decode.BytesFor(job.model, request.tokens));
  if (chunk_size != 0 && chunk_size < kUsualChunk)
    bytes *= static_cast<double>(kUsualChunk) / static_cast<double>(chunk_size);
  const size_t listed = job.requests.size();
  const double wanted =
      std::clamp(kBytesWorthSimulating / bytes * static_cast<double>(listed),
                 kFewestRequests, kMostRequests);
  const size_t requests =
      DivideUp(static_cast<uint64_t>(wanted), listed) * listed;
  if (static_cast<double>(requests) < kFewestForSteadyTail) {
    Warn(Cat(
        "the requests have so many chunks that only ", Grouped(requests),
        " are simulated, which makes p99 rough; --requests sets that number"));
  }
  return requests;
}

std::string DescribeLinks(const ReplayJob& job, const Network& network) {
  const uint32_t sharing = network.ranks_per_link;
  std::string whose = "each side";
  if (sharing < std::max(job.prefill.ranks(), job.decode.ranks()))
    whose = sharing == 1 ? "each rank" : Cat("every ", sharing, " ranks");
  return Cat(FormatBitRate(network.link_speed), " for ", whose, ", of which ",
             Rounded(100 * network.efficiency), "% is payload; ",
             FormatSeconds(network.round_trip_seconds), " round trip");
}

std::string DescribeArrivals(const PlanFlags& flags, size_t requests) {
  const ScheduleFlags& schedule = flags.load.schedule;
  if (flags.concurrency)
    return Cat(std::min<size_t>(*flags.concurrency, requests), " at a time");
  if (schedule.rate) return "at random times";
  return schedule.speedup ? Cat("at the trace's times, ",
                                Rounded(*schedule.speedup), " times as fast")
                          : "at the trace's times";
}

}  // namespace

Report Plan(const PlanFlags& flags) {
  const ReplayFlags& load = flags.load;
  const bool follows_trace = !load.schedule.rate && !flags.concurrency;
  if (follows_trace && load.trace.empty())
    throw UsageError(
        "give the load: a trace, or --tokens with --rate or --concurrency");
  ReplayJob job = load.job;
  CheckRanks(job);
  job.model = ChosenModel(load);
  job.requests = {{0, {0, load.tokens}}};
  if (!load.trace.empty()) ReadRequests(load, follows_trace, job);

  const Routes routes(job.model, job.prefill, job.decode,
                      flags.compression_ratio);
  Traffic traffic = {
      .prefill_ranks = job.prefill.ranks(),
      .decode_ranks = job.decode.ranks(),
      .requests = load.schedule.rate || load.trace.empty()
                      ? (load.requests
                             ? *load.requests
                             : RequestsToSimulate(job, flags.ranks.chunk_size))
                      : job.requests.size(),
      .writes_of =
          [&](size_t request) {
            return routes.WritesOf(
                request, job.requests[request % job.requests.size()].tokens);
          },
      .arrivals = std::move(job.arrivals),
      .concurrency = flags.concurrency.value_or(1)};
  if (load.schedule.rate)
    traffic.arrivals =
        RandomArrivals(traffic.requests, *load.schedule.rate, job.seed);

  const auto shape = [](const Sharding& side) {
    return Cat("TP ", side.tp, ", PP ", side.pp);
  };
  Report report = {
      {{"model", job.model.name}, {"requests", traffic.requests}},
      {Cat("model      ", job.model.name, ": ", job.model.Describe()),
       Cat("shapes     prefill ", shape(job.prefill), "; decode ",
           shape(job.decode)),
       Cat("link       ", DescribeLinks(job, flags.network)),
       Cat("requests   ", Grouped(traffic.requests), " simulated, ",
           DescribeArrivals(flags, traffic.requests))}};
  AddAdvice(MakeForecast(traffic, flags.network, flags.ranks), flags.network,
            report);
  return report;
}

}  // namespace kvf::cli
