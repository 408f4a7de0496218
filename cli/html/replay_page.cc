#include "cli/html/replay_page.h"

#include <algorithm>
#include <array>

#include "cli/figures/figures.h"
#include "cli/html/markup.h"
#include "cli/html/plot.h"
#include "cli/support/measure.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli::html {
namespace {

using Requests = std::vector<RequestResult>;
using Seconds = kvferry::Result::Seconds;

constexpr size_t kGoodputIntervals = 100;
constexpr size_t kMostFailuresListed = 100;

std::string FormatGoodput(double bytes_per_second) {
  return WithMultiple(bytes_per_second, "B/s");
}

// One figure of each request that succeeded.
std::vector<double> Collect(
    const Requests& requests,
    const std::function<double(const RequestResult&)>& figure) {
  std::vector<double> figures;
  for (const RequestResult& request : requests) {
    if (request.ok()) figures.push_back(figure(request));
  }
  return figures;
}

double MeanGoodput(const Requests& requests, double seconds) {
  return Goodput(requests, seconds, 1)[0];
}

std::string Section(std::string_view heading, std::string_view explanation,
                    std::string_view markup) {
  return Cat("<h2>", Escaped(heading), "</h2>\n<p>", Escaped(explanation),
             "</p>\n", markup);
}

std::string Tiles(const Requests& requests,
                  const std::vector<double>& latencies, double seconds) {
  const auto tile = [](std::string_view name, std::string_view value,
                       bool bad = false) {
    return Cat(bad ? "<div class=\"bad\">" : "<div>", name, "<b>", value,
               "</b></div>\n");
  };
  const auto latency = [&](double percent) {
    return latencies.empty() ? "none"
                             : FormatSeconds(Percentile(latencies, percent));
  };
  const size_t failed = requests.size() - latencies.size();
  return Cat("<div class=\"tiles\">\n",
             tile("Requests", Grouped(requests.size())),
             tile("Failed", Grouped(failed), failed > 0),
             tile("Goodput", FormatGoodput(MeanGoodput(requests, seconds))),
             tile("Latency, p50", latency(50)),
             tile("Latency, p99", latency(99)), "</div>\n");
}

std::string Failures(const Requests& requests, size_t failed) {
  std::vector<std::vector<std::string>> rows = {{"Request", "Cause"}};
  for (const RequestResult& request : requests) {
    if (!request.ok() && rows.size() <= kMostFailuresListed)
      rows.push_back({request.name, request.failure});
  }
  return Section("Failed requests",
                 Cat("They count toward none of the percentiles, and add "
                     "nothing to goodput.",
                     failed > kMostFailuresListed
                         ? Cat(" These are the first ", kMostFailuresListed,
                               " of ", Grouped(failed), ".")
                         : ""),
                 Table(rows));
}

std::string LatencyOverTime(const Requests& requests,
                            const std::vector<double>& latencies,
                            double seconds) {
  double longest = 0;
  for (const RequestResult& request : requests)
    longest = std::max(longest, request.seconds);
  Plot plot({seconds, FormatSeconds}, {longest, FormatSeconds});
  for (const RequestResult& request : requests) {
    plot.AddDot(
        {request.began, request.seconds},
        Cat(request.name, ": ",
            request.ok() ? FormatSize(request.bytes) + " in " : "failed after ",
            FormatSeconds(request.seconds)),
        !request.ok());
  }
  if (!latencies.empty()) {
    plot.AddLevel(Percentile(latencies, 50));
    plot.AddLevel(Percentile(latencies, 99));
  }
  return Section(
      "Latency",
      Cat("Each dot is a request, timed from its arrival until its slowest "
          "decode rank had an outcome.",
          latencies.empty() ? "" : " The dashed lines are the p50 and the p99.",
          latencies.size() < requests.size() ? " A red ring is one that failed."
                                             : ""),
      plot.Markup("The latency of each request", "When the request arrived"));
}

std::string LatencyDistribution(std::vector<double> latencies) {
  constexpr size_t kMostSteps = 1000;
  std::ranges::sort(latencies);
  const size_t steps = std::min(latencies.size(), kMostSteps);
  std::vector<Point> points = {{0, 0}};
  for (size_t step = 1; step <= steps; ++step) {
    const size_t count = step * latencies.size() / steps;
    points.push_back({latencies[count - 1], points.back().y});
    points.push_back(
        {latencies[count - 1], 100.0 * static_cast<double>(count) /
                                   static_cast<double>(latencies.size())});
  }
  Plot plot({latencies.back(), FormatSeconds},
            {100, [](double percent) { return Rounded(percent) + "%"; }});
  plot.AddLine(points);
  return Section(
      "Distribution of latency",
      "The line gives the share of the successful requests that ended within "
      "each time.",
      plot.Markup("The cumulative distribution of latency", "Latency"));
}

std::string GoodputOverTime(const Requests& requests, double seconds) {
  const std::vector<double> rates =
      Goodput(requests, seconds, kGoodputIntervals);
  const double interval = seconds / kGoodputIntervals;
  std::vector<Point> points;
  for (size_t i = 0; i < rates.size(); ++i) {
    points.push_back({interval * static_cast<double>(i), rates[i]});
    points.push_back({interval * static_cast<double>(i + 1), rates[i]});
  }
  Plot plot({seconds, FormatSeconds}, {std::ranges::max(rates), FormatGoodput});
  plot.AddLine(points);
  plot.AddLevel(MeanGoodput(requests, seconds));
  return Section(
      "Goodput",
      "Goodput is the rate at which bytes of cache arrived intact, and the "
      "dashed line is its mean. Each request's bytes are spread evenly over "
      "its latency, so a short peak can lie above the link's speed.",
      plot.Markup("Goodput over time", "Time spent transferring"));
}

struct Stage {
  std::string_view name;
  double Seconds::* seconds;
};

std::string TimeByStage(const Requests& requests) {
  constexpr Stage kPeerWait = {"peer_wait", &Seconds::peer_wait};
  constexpr Stage kAdmission = {"admission", &Seconds::admission};
  constexpr Stage kPlanning = {"planning", &Seconds::planning};
  constexpr Stage kWire = {"wire", &Seconds::wire};
  const auto of_side = [&](Seconds RequestResult::* side,
                           std::initializer_list<Stage> stages) {
    std::vector<std::tuple<std::string_view, double, double>> bars;
    for (const Stage& stage : stages) {
      const std::vector<double> times =
          Collect(requests, [&](const RequestResult& request) {
            return request.*side.*stage.seconds;
          });
      bars.emplace_back(stage.name, Percentile(times, 50),
                        Percentile(times, 99));
    }
    return bars;
  };
  const std::array sides = {
      std::pair("Prefill",
                of_side(&RequestResult::prefill, {kPeerWait,
                                                  kAdmission,
                                                  kPlanning,
                                                  {"gather", &Seconds::gather},
                                                  kWire})),
      std::pair("Decode", of_side(&RequestResult::decode,
                                  {kPeerWait,
                                   kAdmission,
                                   kPlanning,
                                   kWire,
                                   {"scatter", &Seconds::scatter}}))};
  double longest = 0;
  for (const auto& [side, bars] : sides) {
    for (const auto& [name, p50, p99] : bars) longest = std::max(longest, p99);
  }
  const auto bar = [&](double seconds) {
    return Cat("<i style=\"width:",
               Fixed(longest > 0 ? 100 * seconds / longest : 0, 2), "%\"></i>");
  };
  std::string markup = "<div class=\"bars\">\n";
  for (const auto& [side, bars] : sides) {
    markup += Cat("<b>", side, "</b>\n");
    for (const auto& [name, p50, p99] : bars) {
      markup += Cat("<span>", name, "</span><span>", bar(p50), bar(p99),
                    "</span><small>", FormatSeconds(p50), " / ",
                    FormatSeconds(p99), "</small>\n");
    }
  }
  return Section("Time by stage",
                 "The upper, blue bar is the p50 and the lower, orange one the "
                 "p99, on each request's slowest rank of that side. "
                 "Stages overlap, and a rank adds up those of all its peers, "
                 "so they need not sum to the latency.",
                 markup + "</div>\n");
}

}  // namespace

std::vector<double> Goodput(const Requests& requests, double seconds,
                            size_t intervals) {
  std::vector<double> rates(intervals);
  if (seconds <= 0) return rates;
  const double interval = seconds / static_cast<double>(intervals);
  const auto index_of = [&](double time) {
    return std::min(static_cast<size_t>(time / interval), intervals - 1);
  };
  for (const RequestResult& request : requests) {
    if (!request.ok()) continue;
    const size_t last = index_of(request.began + request.seconds);
    double counted = 0;
    for (size_t i = index_of(request.began); i <= last; ++i) {
      const double share =
          i == last ? 1
                    : (interval * static_cast<double>(i + 1) - request.began) /
                          request.seconds;
      rates[i] +=
          (share - counted) * static_cast<double>(request.bytes) / interval;
      counted = share;
    }
  }
  return rates;
}

std::string ReplayPage(std::string_view title,
                       const std::vector<std::vector<std::string>>& facts,
                       const Requests& requests, double seconds) {
  const std::vector<double> latencies =
      Collect(requests, &RequestResult::seconds);
  const size_t failed = requests.size() - latencies.size();
  std::string body = Tiles(requests, latencies, seconds) +
                     LatencyOverTime(requests, latencies, seconds);
  if (!latencies.empty())
    body += LatencyDistribution(latencies) +
            GoodputOverTime(requests, seconds) + TimeByStage(requests);
  std::vector<std::vector<std::string>> rows = {{"Item", "Value"}};
  rows.insert(rows.end(), facts.begin(), facts.end());
  body += Section(
      "The run",
      "No time on this page includes filling the caches or verifying them.",
      Table(rows));
  if (failed > 0) body += Failures(requests, failed);
  return Page(title, body);
}

}  // namespace kvf::cli::html
