#include "cli/replay/schedule.h"

#include "cli/support/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

std::vector<TraceRequest> At(const std::vector<std::string>& times) {
  std::vector<TraceRequest> requests;
  requests.reserve(times.size());
  for (const std::string& time : times)
    requests.push_back({.line = requests.size() + 1, .time = time});
  return requests;
}

TEST(Schedule, ReadsDatesWithAndWithoutAZone) {
  auto requests = At({"2023-11-16 23:59:59.5000000", "2023-11-17T00:00:01",
                      "2023-11-17 01:00:02+01:00", "2023-11-17T00:00:03.25Z"});
  EXPECT_THAT(SortByArrival(requests, {}), ElementsAre(0, 1.5, 2.5, 3.75));
}

TEST(Schedule, ReadsEachSpellingThatHasOnlyOneMeaning) {
  auto dates =
      At({"2023/11/16 18:15:00", "2023-11-16 18:16", "16.11.2023 18:16:01,5",
          "2023-11-16 18:16:02 UTC", "2023-11-16 6:16:03 PM"});
  EXPECT_THAT(SortByArrival(dates, {}), ElementsAre(0, 60, 61.5, 62, 63));
  auto numbers = At({"0,500", "1,25"});
  EXPECT_THAT(SortByArrival(numbers, {.time_unit = 1}), ElementsAre(0, 0.75));
  for (auto unclear : {At({"5", "1,200"}), At({"5", "2023-11-16 18:16"}),
                       At({"2023-11-16 18:16", "5"})})
    EXPECT_THROW(SortByArrival(unclear, {.time_unit = 1}), UsageError);
}

TEST(Schedule, ScalesNumbersAndSortsTheRequests) {
  auto requests = At({"3000", "1000", "1e3", "2000.0"});
  EXPECT_THAT(SortByArrival(requests, {.speedup = 2, .time_unit = 1e-3}),
              Pointwise(DoubleNear(1e-9), {0.0, 0.0, 0.5, 1.0}));
  const auto line = [](size_t number) {
    return Field(&TraceRequest::line, number);
  };
  EXPECT_THAT(requests, ElementsAre(line(2), line(3), line(4), line(1)));
}

TEST(Schedule, NamesATimeThatItWouldHaveToGuess) {
  for (const auto& [time, cause] : {std::pair("5", "--time-unit"),
                                    {"", "has no time"},
                                    {"01/02/2023 18:15", "neither"},
                                    {"nan", "neither"},
                                    {"infinite-future", "neither"}}) {
    auto requests = At({"2023-11-16 18:15:46", time});
    EXPECT_THAT([&] { SortByArrival(requests, {}); },
                ThrowsMessage<UsageError>(
                    AllOf(HasSubstr("line 2"), HasSubstr(cause))));
  }
}

}  // namespace
}  // namespace kvf::cli
