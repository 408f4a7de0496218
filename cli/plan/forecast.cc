#include "cli/plan/forecast.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "cli/plan/queueing.h"
#include "cli/support/error.h"
#include "cli/support/measure.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr double kChunksOfLongWait = 5e7;
// More would take many minutes to simulate.
constexpr uint64_t kMostChunks = 1'000'000'000;
constexpr double kStepsWorthRepeating = 2e6;
constexpr double kMostRuns = 31;

struct Totals {
  double bytes = 0;
  double compressed_bytes = 0;
  uint64_t largest_request = 0;
  // The most ranks of the other side that any one rank works with.
  uint64_t peers_of_prefill = 0;
  uint64_t peers_of_decode = 0;
};

Totals AddUp(const Traffic& traffic) {
  Totals totals;
  std::vector<std::set<uint32_t>> receivers(traffic.prefill_ranks);
  std::vector<std::set<uint32_t>> senders(traffic.decode_ranks);
  for (size_t request = 0; request < traffic.requests; ++request) {
    uint64_t bytes = 0;
    for (const Write& write : traffic.writes_of(request)) {
      bytes += write.bytes;
      totals.compressed_bytes += write.compressed_bytes;
      receivers[write.prefill_rank].insert(write.decode_rank);
      senders[write.decode_rank].insert(write.prefill_rank);
    }
    totals.bytes += static_cast<double>(bytes);
    totals.largest_request = std::max(totals.largest_request, bytes);
  }
  for (const auto& peers : receivers)
    totals.peers_of_prefill =
        std::max<uint64_t>(totals.peers_of_prefill, peers.size());
  for (const auto& peers : senders)
    totals.peers_of_decode =
        std::max<uint64_t>(totals.peers_of_decode, peers.size());
  return totals;
}

// The arrivals' span, and the mean gap that the last request is due as well.
// It is 0 where there is no rate to sustain: no schedule, or a single burst.
double ScheduleSeconds(const std::vector<double>& arrivals) {
  if (arrivals.size() < 2) return 0;
  const auto count = static_cast<double>(arrivals.size());
  return (arrivals.back() - arrivals.front()) * count / (count - 1);
}

// The times, and the end of the last request. In a short load they depend on
// which pairs happen to be slow, so each is the median of several simulations.
std::pair<TransferTimes, double> TypicalRun(const Traffic& traffic,
                                            const Network& network,
                                            const Demand& demand,
                                            const Staging& staging,
                                            const Totals& totals) {
  const double steps =
      static_cast<double>(traffic.requests * traffic.decode_ranks) +
      totals.bytes / static_cast<double>(staging.chunk_size);
  const auto runs = static_cast<uint64_t>(
      std::clamp(kStepsWorthRepeating / steps, 1.0, kMostRuns));
  std::vector<double> p50s;
  std::vector<double> p99s;
  std::vector<double> longest;
  std::vector<double> ends;
  for (uint64_t seed = 0; seed < runs; ++seed) {
    const Timeline timeline = Simulate(traffic, network, demand, staging, seed);
    p50s.push_back(Percentile(timeline.seconds, 50));
    p99s.push_back(Percentile(timeline.seconds, 99));
    longest.push_back(std::ranges::max(timeline.seconds));
    ends.push_back(timeline.end);
  }
  return {{Percentile(p50s, 50), Percentile(p99s, 50), Percentile(longest, 50)},
          Percentile(ends, 50)};
}

Outlook Foresee(const Traffic& traffic, const Network& network,
                const Staging& staging, const Totals& totals, bool compressed) {
  const Demand demand(traffic, network, compressed);
  const double busy =
      std::max(demand.busiest_link_seconds(), demand.busiest_rank_seconds());
  double seconds = ScheduleSeconds(traffic.arrivals);
  std::optional<TransferTimes> times;
  if (seconds == 0 || busy < seconds) {
    const auto [typical, end] =
        TypicalRun(traffic, network, demand, staging, totals);
    times = typical;
    if (seconds == 0) seconds = end;
  }
  const auto requests = static_cast<double>(traffic.requests);
  return {.mean_wire_bytes =
              (compressed ? totals.compressed_bytes : totals.bytes) / requests,
          .requests_per_second = requests / seconds,
          .most_requests_per_second = requests / busy,
          .link_speed_needed =
              network.link_speed * demand.busiest_link_seconds() / seconds,
          .rank_speed_needed = demand.busiest_rank_bytes() / seconds,
          .ranks_are_the_limit = busy > demand.busiest_link_seconds(),
          .times = times};
}

}  // namespace

Forecast MakeForecast(const Traffic& traffic, const Network& network,
                      const RankSettings& settings) {
  const Totals totals = AddUp(traffic);
  if (totals.bytes == 0) throw UsageError("the requests have no bytes to move");
  const double fastest = network.payload_speed() *
                         std::max(1.0, totals.bytes / totals.compressed_bytes);
  const auto staging_for = [&](uint64_t peers) {
    return SizeStaging(
        {.gpu = settings.gpu,
         .chunk_size = settings.chunk_size,
         .peers = peers * settings.peer_groups,
         .rdma_ports = settings.rdma_ports,
         .bytes_in_flight =
             std::min(fastest, network.rank_speed.value_or(fastest)) *
             network.round_trip_seconds});
  };
  const Staging prefill = staging_for(totals.peers_of_prefill);
  const Staging decode = staging_for(totals.peers_of_decode);
  const double chunks = totals.bytes / static_cast<double>(decode.chunk_size);
  if (chunks > kMostChunks) {
    throw UsageError(Cat("the requests have ", Fixed(chunks, 0),
                         " chunks, and the fixed limit of a simulation is ",
                         Grouped(kMostChunks),
                         "; lower --requests, or raise --chunk-size"));
  }
  if (chunks > kChunksOfLongWait) {
    Warn(Cat("simulating ", Fixed(chunks / 1e6, 0),
             " million chunks may take minutes; lower --requests for a quicker "
             "answer"));
  }
  const Staging& tighter =
      prefill.peer_share < decode.peer_share ? prefill : decode;
  return {.mean_bytes = totals.bytes / static_cast<double>(traffic.requests),
          .largest_bytes = totals.largest_request,
          .sustained = ScheduleSeconds(traffic.arrivals) > 0,
          .prefill = prefill,
          .decode = decode,
          .plain = Foresee(traffic, network, tighter, totals, false),
          .compressed = Foresee(traffic, network, tighter, totals, true)};
}

}  // namespace kvf::cli
