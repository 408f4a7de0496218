#include "cli/plan/forecast.h"

#include <numeric>

#include "cli/plan/advice.h"
#include "cli/plan/queueing.h"
#include "cli/plan/speed.h"
#include "cli/replay/arrivals.h"
#include "cli/support/error.h"
#include "cli/support/size.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

// A chunk takes a second, and nothing else takes any time.
constexpr Network kChunkASecond = {
    .link_speed = kMiB, .efficiency = 1, .round_trip_seconds = 0};

// Each prefill rank sends so many chunks to each decode rank. They compress to
// half.
Traffic Uniform(size_t requests, uint64_t chunks, uint32_t prefill = 1,
                uint32_t decode = 1) {
  std::vector<Write> writes;
  for (uint32_t i = 0; i < prefill * decode; ++i)
    writes.push_back({i / decode, i % decode, chunks * kMiB,
                      static_cast<double>(chunks * kMiB) / 2});
  return {prefill, decode, requests, [writes](size_t) { return writes; }};
}

Traffic AtRandom(double per_second, uint64_t chunks, size_t requests = 20'000) {
  Traffic traffic = Uniform(requests, chunks);
  traffic.arrivals = RandomArrivals(requests, per_second, 1);
  return traffic;
}

std::vector<double> Times(const Traffic& traffic,
                          const Network& network = kChunkASecond) {
  return Simulate(traffic, network, Demand(traffic, network, false),
                  SizeStaging({}), 1)
      .seconds;
}

double Mean(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) /
         static_cast<double>(values.size());
}

Report Advised(const Traffic& traffic, const Network& network = kChunkASecond) {
  Report report;
  AddAdvice(MakeForecast(traffic, network, {}), network, report);
  return report;
}

TEST(Queueing, ALoneRequestTakesItsBytesTheirHeadersAndTwoRoundTrips) {
  EXPECT_NEAR(Times(Uniform(1, 10), {.link_speed = kMiB,
                                     .efficiency = 0.5,
                                     .round_trip_seconds = 3})[0],
              26, 1e-9);
}

// The Pollaczek-Khinchine formula: 1 + load / (2 * (1 - load)).
TEST(Queueing, SingleChunksWaitAsInAFirstComeQueue) {
  EXPECT_NEAR(Mean(Times(AtRandom(0.5, 1))), 1.5, 0.05);
}

// Processor sharing gives 1 / (1 - load).
TEST(Queueing, LongWritesShareTheLink) {
  EXPECT_NEAR(Mean(Times(AtRandom(0.5 / 200, 200, 5000))) / 200, 2, 0.15);
}

TEST(Queueing, APairWorksOnEightLargeWritesAtOnce) {
  Traffic traffic = Uniform(9, 100);
  traffic.arrivals.assign(9, 0);
  const std::vector<double> times = Times(traffic);
  EXPECT_NEAR(times[7], 800, 8);
  EXPECT_NEAR(times[8], 900, 1e-6);
}

TEST(Queueing, WithoutAScheduleEachEndStartsARequest) {
  Traffic traffic = Uniform(5, 1);
  traffic.concurrency = 2;
  EXPECT_THAT(Times(traffic), Pointwise(DoubleNear(1e-9), {1, 2, 2, 2, 2}));
}

TEST(Queueing, TheSideWithFewerLinksSetsTheTime) {
  Network own_links = kChunkASecond;
  own_links.ranks_per_link = 1;
  EXPECT_NEAR(Times(Uniform(1, 5, 2, 4))[0], 40, 1e-6);
  EXPECT_NEAR(Times(Uniform(1, 5, 2, 4), own_links)[0], 20, 1e-6);
  EXPECT_NEAR(Times(Uniform(1, 5, 4, 2), own_links)[0], 20, 1e-6);
}

TEST(Queueing, UnequalSharesDelayRequestsButWasteNoBandwidth) {
  Traffic traffic = Uniform(2000, 5, 2, 2);
  traffic.arrivals = RandomArrivals(traffic.requests, 0.7 / 20, 1);
  Network fair = kChunkASecond;
  fair.unevenness = 0;
  const std::vector<double> equal = Times(traffic, fair);
  const std::vector<double> unequal = Times(traffic);
  EXPECT_GT(Mean(unequal), 1.1 * Mean(equal));
  traffic.arrivals.assign(traffic.requests, 0);
  EXPECT_NEAR(std::ranges::max(Times(traffic)), 2000 * 20, 1e-3);
}

TEST(Queueing, ARequestWithNothingToMoveEndsAtOnce) {
  EXPECT_THAT(Times(Uniform(2, 0)), ElementsAre(0, 0));
}

TEST(Forecast, CompressionHelpsALinkButNotASlowRank) {
  Network network = kChunkASecond;
  EXPECT_NEAR(MakeForecast(Uniform(1, 8), network, {})
                  .compressed.times.value_or(TransferTimes())
                  .p50,
              4, 1e-6);
  network.rank_speed = kMiB / 2;
  EXPECT_NEAR(MakeForecast(Uniform(1, 8), network, {})
                  .compressed.times.value_or(TransferTimes())
                  .p50,
              16, 1e-6);
}

TEST(Forecast, BandwidthIsTheRateTimesTheBytesAndTheirHeaders) {
  Network network = kChunkASecond;
  network.efficiency = 0.8;
  const Forecast forecast = MakeForecast(AtRandom(0.1, 4, 100), network, {});
  EXPECT_NEAR(forecast.plain.link_speed_needed, 0.5 * kMiB, 1);
  EXPECT_NEAR(forecast.compressed.link_speed_needed, 0.25 * kMiB, 1);
  EXPECT_NEAR(forecast.plain.most_requests_per_second, 0.2, 1e-9);
}

TEST(Forecast, StagingFollowsThePeersOfEachSide) {
  const Forecast forecast =
      MakeForecast(Uniform(1, 1, 1, 8), kChunkASecond, {.peer_groups = 2});
  EXPECT_EQ(forecast.prefill.staging_size,
            SizeStaging({.peers = 16}).staging_size);
  EXPECT_EQ(forecast.decode.staging_size,
            SizeStaging({.peers = 2}).staging_size);
  EXPECT_GT(forecast.prefill.staging_size, forecast.decode.staging_size);
}

TEST(Forecast, RefusesWhatItCannotSimulate) {
  EXPECT_THROW(MakeForecast(Uniform(3, 0), kChunkASecond, {}), UsageError);
  EXPECT_THAT(
      [] { MakeForecast(Uniform(3, 1'000'000'000), kChunkASecond, {}); },
      ThrowsMessage<UsageError>(
          AllOf(HasSubstr("3000000000 chunks"), HasSubstr("--requests"))));
}

TEST(Staging, TheWindowCoversARoundTrip) {
  EXPECT_EQ(SizeStaging({.bytes_in_flight = 1}).max_in_flight_ops, 4U);
  EXPECT_EQ(SizeStaging({.bytes_in_flight = 9.5 * kMiB}).max_in_flight_ops,
            12U);
  EXPECT_THAT([] { SizeStaging({.bytes_in_flight = kGiB}); },
              ThrowsMessage<UsageError>(AllOf(HasSubstr("1026 chunks"),
                                              HasSubstr("256"),
                                              HasSubstr("--chunk-size"))));
}

TEST(Advice, TellsAnOverloadFromOneThatCompressionMends) {
  const Report fits = Advised(AtRandom(0.5, 1, 100));
  EXPECT_THAT(fits.problems, IsEmpty());
  EXPECT_THAT(fits.lines, Not(Contains(HasSubstr("Warning"))));

  const Report mended = Advised(AtRandom(1.5, 1, 100));
  EXPECT_THAT(mended.problems, IsEmpty());
  EXPECT_THAT(
      mended.lines,
      Contains(HasSubstr("cannot carry this load without compression")));

  EXPECT_THAT(Advised(AtRandom(3, 1, 100)).problems,
              ElementsAre(HasSubstr("even with compression: it needs 12.6 "
                                    "Mbit/s, and --link is 8.39 Mbit/s")));
}

TEST(Advice, NamesTheRanksWhenTheyAreTheLimit) {
  Network network = kChunkASecond;
  network.rank_speed = 1000;
  EXPECT_THAT(Advised(AtRandom(0.5, 1, 100), network).problems,
              ElementsAre(HasSubstr("--rank-speed is 1 kB/s")));
}

TEST(Advice, WarnsOfANearlyFullLinkAndOfTheTimeout) {
  EXPECT_THAT(Advised(AtRandom(0.9, 1, 100)).lines,
              Contains(HasSubstr("the load is 90%")));
  EXPECT_THAT(Advised(Uniform(1, 61)).lines,
              Contains(HasSubstr("takes 61 s, and the default limit is 60 s")));
}

TEST(Speed, IsInBitsUnlessItHasACapitalB) {
  for (const char* text :
       {"100G", "100Gbit/s", " 100 gbps", "100gbit", "100Gb/s", "100GBit/s",
        "100GbE", "12.5GB/s", "12.5 GBps", "1e5 Mbit/s", "0.1T"})
    EXPECT_DOUBLE_EQ(ParseSpeed(text), 12.5e9) << text;
  for (const char* text : {"", "100", "G", "fast", "0G", "-1G", "nanG", "infG",
                           "1,5G", "100GiB/s", "100 Gbit/h", "1/G"})
    EXPECT_THROW(ParseSpeed(text), UsageError) << text;
}

TEST(Arrivals, HaveTheRateAskedForAndFollowTheSeed) {
  const std::vector<double> arrivals = RandomArrivals(11, 4, 7);
  EXPECT_TRUE(std::ranges::is_sorted(arrivals));
  EXPECT_EQ(arrivals.front(), 0);
  EXPECT_DOUBLE_EQ(arrivals.back(), 2.5);
  EXPECT_EQ(arrivals, RandomArrivals(11, 4, 7));
  EXPECT_NE(arrivals, RandomArrivals(11, 4, 8));
  EXPECT_THAT(RandomArrivals(1, 4, 7), ElementsAre(0));
}

}  // namespace
}  // namespace kvf::cli
