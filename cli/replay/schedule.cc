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

constexpr std::string_view kDateFormats[] = {
    "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S %Ez", "%Y-%m-%d%ET%H:%M:%E*S",
    "%Y-%m-%d%ET%H:%M:%E*S%Ez"};

absl::Time TimeOf(const TraceRequest& request, std::optional<double> unit) {
  const auto refusal = [&](const std::string& why) {
    return UsageError(Cat("line ", request.line, ": ", why));
  };
  if (request.time.empty())
    throw refusal(
        "the request has no time; give --rate or --concurrency instead");
  if (double number = 0;
      absl::SimpleAtod(request.time, &number) && std::abs(number) < 1e18) {
    if (unit) return absl::UnixEpoch() + absl::Seconds(number * *unit);
    throw refusal(Cat("the time ", Quoted(request.time),
                      " has no unit; give --time-unit, which is ms for "
                      "Mooncake's traces, and s for BurstGPT's and Vidur's"));
  }
  for (const std::string_view format : kDateFormats) {
    absl::Time time;
    if (absl::ParseTime(format, request.time, &time, nullptr) &&
        time != absl::InfiniteFuture() && time != absl::InfinitePast())
      return time;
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
    order.emplace_back(TimeOf(request, flags.time_unit), order.size());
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
