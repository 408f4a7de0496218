#include "cli/html/plot.h"
#include "cli/html/replay_page.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kvf::cli::html {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

RequestResult Succeeded(double began, double seconds, uint64_t bytes = 1000) {
  return {.name = "line 1", .bytes = bytes, .began = began, .seconds = seconds};
}

RequestResult Failed(const std::string& cause) {
  return {.name = "line 2", .failure = cause, .bytes = 1000, .seconds = 1};
}

size_t Count(const std::string& page, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = page.find(part, at)) != std::string::npos; ++at)
    ++count;
  return count;
}

TEST(Axis, EndsOnARoundNumber) {
  EXPECT_THAT(Axis(73, nullptr).Ticks(), ElementsAre(0, 20, 40, 60, 80));
  EXPECT_THAT(Axis(100, nullptr).Ticks(), ElementsAre(0, 25, 50, 75, 100));
  EXPECT_THAT(Axis(0, nullptr).Ticks(), ElementsAre(0, 1));
  EXPECT_EQ(Axis(73, nullptr).Percent(20), 25);
}

TEST(Goodput, SpreadsEachRequestOverItsTimeAndLeavesOutFailures) {
  EXPECT_THAT(Goodput({Succeeded(0.5, 2), Succeeded(3, 0, 7),
                       Succeeded(4, 0.1, 1), Failed("lost")},
                      4, 4),
              Pointwise(DoubleNear(1e-9), {250.0, 500.0, 250.0, 8.0}));
}

TEST(ReplayPage, ShowsThePercentilesOfTheRequestsThatSucceeded) {
  std::vector<RequestResult> requests = {Failed("PEER_LOST: gone")};
  for (int i = 1; i <= 100; ++i) {
    requests.push_back(Succeeded(0, i * 1e-3));
    requests.back().prefill.gather = i * 1e-4;
    requests.back().decode.scatter = i * 2e-4;
  }
  const std::string page = ReplayPage("run", {}, requests, 2);
  EXPECT_THAT(page, HasSubstr("Failed<b>1</b>"));
  EXPECT_THAT(page, HasSubstr("Goodput<b>50 kB/s</b>"));
  EXPECT_THAT(page, HasSubstr("p50<b>50 ms</b>"));
  EXPECT_THAT(page, HasSubstr("p99<b>99 ms</b>"));
  EXPECT_THAT(page,
              HasSubstr(R"(width:50.00%"></i></span><small>5 ms / 9.9 ms)"));
  EXPECT_THAT(page, HasSubstr("<td>line 2</td><td>PEER_LOST: gone</td>"));
}

TEST(ReplayPage, KeepsTextFromUsersAsText) {
  const std::string text = "<script src='x'>\"&\x1b";
  RequestResult request = Failed(text);
  request.name = text;
  const std::string page = ReplayPage(text, {{text, text}}, {request}, 1);
  EXPECT_THAT(page, Not(HasSubstr("<script")));
  // The title twice, two facts, a tooltip, and the failure's name and cause.
  EXPECT_EQ(Count(page, "&lt;script src=&#39;x&#39;&gt;&quot;&amp;?"), 7U);
}

TEST(ReplayPage, RefersToNothingElseAndHasOnlyRealNumbers) {
  for (const std::vector<RequestResult>& requests :
       std::vector<std::vector<RequestResult>>{
           {}, {Succeeded(0, 0, 0)}, {Succeeded(0, 1)}, {Failed("lost")}}) {
    for (const double seconds : {0.0, 1.0}) {
      const std::string page = ReplayPage("run", {}, requests, seconds);
      for (const char* part :
           {"//", "href", "src=", "url(", "@import", "nan", "inf"})
        EXPECT_THAT(page, Not(HasSubstr(part)));
    }
  }
}

TEST(ReplayPage, StaysSmallHoweverManyRequestsThereAre) {
  std::vector<RequestResult> requests(500, Failed("lost"));
  for (int i = 0; i < 50'000; ++i)
    requests.push_back(Succeeded(i * 1e-3, i % 97 * 1e-3));
  const std::string page = ReplayPage("run", {}, requests, 50);
  EXPECT_LT(page.size(), 1'000'000U);
  EXPECT_THAT(page, HasSubstr("the first 100 of 500"));
  EXPECT_EQ(Count(page, "<td>lost"), 100U);
}

}  // namespace
}  // namespace kvf::cli::html
