#include "cli/replay/schedule.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "cli/support/error.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

// With slashes and the year last, the day and the month could be either way
// round.
constexpr std::string_view kDays[] = {"%Y-%m-%d ", "%Y-%m-%d%ET", "%E4Y/%m/%d ",
                                      "%d.%m.%E4Y "};
constexpr std::string_view kClocks[] = {"%H:%M:%E*S",     "%H:%M:%E*S %Ez",
                                        "%H:%M:%E*S UTC", "%H:%M",
                                        "%I:%M:%E*S %p",  "%I:%M %p"};

// A decimal comma becomes a point. "1,200" may be thousands, so it stays.
std::string WithDecimalPoint(std::string time) {
  const size_t comma = time.find(',');
  if (comma > 3 || time.size() != comma + 4 || time.starts_with('0'))
    std::ranges::replace(time, ',', '.');
  return time;
}

bool IsNumber(const std::string& time, double& number) {
  return absl::SimpleAtod(WithDecimalPoint(time), &number) &&
         std::abs(number) < 1e18;
}

absl::Time TimeOf(const TraceRequest& request, const TraceRequest& first,
                  std::optional<double> unit) {
  const auto refusal = [&](const std::string& why) {
    return UsageError(Cat("line ", request.line, ": ", why));
  };
  if (request.time.empty())
    throw refusal(
        "the request has no time, which would be named timestamp or "
        "arrived_at; give --rate or --concurrency instead");
  double number = 0;
  const bool numbers = IsNumber(first.time, number);
  const auto unless_mixed = [&](bool is_number, absl::Time time) {
    if (is_number == numbers) return time;
    throw refusal(Cat("the time ", Quoted(request.time), " and line ",
                      first.line, "'s ", Quoted(first.time),
                      " mix a number with a date"));
  };
  if (IsNumber(request.time, number)) {
    if (unit)
      return unless_mixed(true,
                          absl::UnixEpoch() + absl::Seconds(number * *unit));
    throw refusal(Cat("the time ", Quoted(request.time),
                      " has no unit; give --time-unit, which is ms for "
                      "Mooncake's traces, and s for BurstGPT's and Vidur's"));
  }
  const std::string date = WithDecimalPoint(request.time);
  for (const std::string_view day : kDays) {
    for (const std::string_view clock : kClocks) {
      absl::Time time;
      if (absl::ParseTime(Cat(day, clock), date, &time, nullptr) &&
          time != absl::InfiniteFuture() && time != absl::InfinitePast())
        return unless_mixed(false, time);
    }
  }
  throw refusal(
      Cat("the time ", Quoted(request.time),
          " is neither a number nor a date like 2023-11-16 18:15:46.68; give "
          "--rate or --concurrency to do without it"));
}

}  // namespace

std::vector<double> SortByArrival(std::vector<TraceRequest>& requests,
                                  const ScheduleFlags& flags) {
  std::vector<std::pair<absl::Time, size_t>> order;
  order.reserve(requests.size());
  for (const TraceRequest& request : requests)
    order.emplace_back(TimeOf(request, requests.front(), flags.time_unit),
                       order.size());
  std::ranges::sort(order);
  std::vector<TraceRequest> sorted;
  std::vector<double> arrivals;
  for (const auto& [time, index] : order) {
    sorted.push_back(std::move(requests[index]));
    arrivals.push_back(absl::ToDoubleSeconds(time - order[0].first) /
                       flags.speedup.value_or(1));
  }
  requests = std::move(sorted);
  return arrivals;
}

}  // namespace kvf::cli
