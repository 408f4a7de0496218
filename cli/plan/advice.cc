#include "cli/plan/advice.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "cli/figures/figures.h"
#include "cli/plan/speed.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr double kDefaultTimeoutSeconds = 60;
// Above this, a few percent more load can double the wait.
constexpr double kNearlyFull = 0.85;

std::string Padded(const std::string& text, ptrdiff_t width) {
  const auto letters = std::ranges::count_if(
      text, [](char byte) { return (byte & 0xc0) != 0x80; });
  return text + std::string(std::max<ptrdiff_t>(1, width - letters), ' ');
}

std::string Row(const std::string& name, const std::string& left,
                const std::string& right) {
  return Padded(name, 28) + Padded(left, 16) + right;
}

// Exact, where FormatSize would round.
std::string OptionSize(uint64_t bytes) {
  if (bytes % kMiB == 0) return Cat(bytes / kMiB, "MiB");
  return bytes % kKiB == 0 ? Cat(bytes / kKiB, "KiB") : Cat(bytes);
}

uint64_t Whole(double bytes) { return std::llround(bytes); }

double Load(const Outlook& outlook) {
  return outlook.requests_per_second / outlook.most_requests_per_second;
}

void AddOutlooks(const Forecast& forecast, const Network& network,
                 std::vector<std::string>& lines) {
  const auto add = [&](const std::string& name,
                       const std::function<std::string(const Outlook&)>& cell) {
    lines.push_back(Row(name, cell(forecast.plain), cell(forecast.compressed)));
  };
  const auto time = [](double TransferTimes::* percentile) {
    return [percentile](const Outlook& outlook) {
      return outlook.times ? FormatSeconds(*outlook.times.*percentile)
                           : "overloaded";
    };
  };
  lines.push_back(Row("", "uncompressed", "compressed"));
  add("a request on the wire",
      [](const Outlook& o) { return FormatSize(Whole(o.mean_wire_bytes)); });
  add("requests a second",
      [](const Outlook& o) { return Rounded(o.requests_per_second); });
  add("  at most",
      [](const Outlook& o) { return Rounded(o.most_requests_per_second); });
  add("bandwidth needed, a link",
      [](const Outlook& o) { return FormatBitRate(o.link_speed_needed); });
  add("  share of its speed", [&](const Outlook& o) {
    return Rounded(100 * o.link_speed_needed / network.link_speed) + "%";
  });
  add("copying needed, a rank", [](const Outlook& o) {
    return WithMultiple(o.rank_speed_needed, "B/s");
  });
  add("transfer time, p50", time(&TransferTimes::p50));
  add("transfer time, p99", time(&TransferTimes::p99));
}

void AddSettings(const Forecast& forecast, std::vector<std::string>& lines) {
  const auto add = [&](const std::string& name,
                       const std::function<std::string(const Staging&)>& cell) {
    lines.push_back(Row(name, cell(forecast.prefill), cell(forecast.decode)));
  };
  lines.push_back(Row("set on each rank of", "prefill", "decode"));
  add("chunk_size", [](const Staging& s) { return OptionSize(s.chunk_size); });
  add("max_in_flight_ops",
      [](const Staging& s) { return Cat(s.max_in_flight_ops); });
  add("staging_size",
      [](const Staging& s) { return OptionSize(s.staging_size); });
  add("ulimit -l, at least",
      [](const Staging& s) { return Cat(s.locked_bytes / kKiB); });
  add("  which is",
      [](const Staging& s) { return FormatSize(s.locked_bytes); });
}

void AddFields(const std::string& prefix, const Outlook& outlook,
               const Network& network, ReportFields& fields) {
  const auto add = [&](const char* name, ReportValue value) {
    fields.emplace_back(prefix + name, std::move(value));
  };
  add("wire_bytes_per_request", Whole(outlook.mean_wire_bytes));
  add("requests_per_s", outlook.requests_per_second);
  add("most_requests_per_s", outlook.most_requests_per_second);
  add("link_gbit_per_s_needed", outlook.link_speed_needed * 8 / 1e9);
  add("link_load", outlook.link_speed_needed / network.link_speed);
  add("rank_gb_per_s_needed", outlook.rank_speed_needed / 1e9);
  if (!outlook.times) return;
  add("p50_ms", outlook.times->p50 * 1e3);
  add("p99_ms", outlook.times->p99 * 1e3);
}

void AddFields(const std::string& side, const Staging& staging,
               ReportFields& fields) {
  fields.emplace_back(side + "_options",
                      Tally{{"chunk_size", staging.chunk_size},
                            {"max_in_flight_ops", staging.max_in_flight_ops},
                            {"staging_size", staging.staging_size}});
  fields.emplace_back(side + "_locked_bytes", staging.locked_bytes);
}

std::string Shortfall(const Outlook& outlook, const Network& network,
                      std::string_view how) {
  const std::string cause =
      outlook.ranks_are_the_limit
          ? Cat("the ranks cannot carry this load", how, ": one must copy ",
                WithMultiple(outlook.rank_speed_needed, "B/s"),
                ", and --rank-speed is ",
                WithMultiple(network.rank_speed.value_or(0), "B/s"))
          : Cat("the link cannot carry this load", how, ": it needs ",
                FormatBitRate(outlook.link_speed_needed), ", and --link is ",
                FormatBitRate(network.link_speed));
  return Cat(cause, ". The queue grows without end at ",
             Rounded(outlook.most_requests_per_second),
             " requests a second or more");
}

std::vector<std::string> Warnings(const Forecast& forecast,
                                  const Network& network) {
  std::vector<std::string> warnings;
  if (!forecast.compressed.times) return warnings;
  const Outlook& outlook =
      forecast.plain.times ? forecast.plain : forecast.compressed;
  if (!forecast.plain.times)
    warnings.push_back(
        Shortfall(forecast.plain, network, " without compression") +
        "; set compress=on");
  if (forecast.sustained && Load(outlook) > kNearlyFull) {
    warnings.push_back(Cat("the load is ", Rounded(100 * Load(outlook)),
                           "% of the most that can be carried, so a little "
                           "more would lengthen the times a lot"));
  }
  if (const double longest = outlook.times.value_or(TransferTimes()).longest;
      longest > kDefaultTimeoutSeconds) {
    warnings.push_back(Cat("the slowest request takes ", FormatSeconds(longest),
                           ", and the default limit is ",
                           FormatSeconds(kDefaultTimeoutSeconds),
                           "; raise the option timeout"));
  }
  return warnings;
}

}  // namespace

void AddAdvice(const Forecast& forecast, const Network& network,
               Report& report) {
  const std::vector<std::string> warnings = Warnings(forecast, network);
  std::vector<std::string>& lines = report.lines;
  lines.push_back(Cat("a request  ", FormatSize(Whole(forecast.mean_bytes)),
                      " on average, and ", FormatSize(forecast.largest_bytes),
                      " at most"));
  lines.emplace_back();
  AddOutlooks(forecast, network, lines);
  lines.emplace_back();
  AddSettings(forecast, lines);
  if (!warnings.empty() || !network.rank_speed) lines.emplace_back();
  for (const std::string& warning : warnings)
    lines.push_back(Cat("Warning: ", warning, "."));
  if (!network.rank_speed)
    lines.emplace_back(
        "The times assume that a rank copies as fast as its link; if not, give "
        "--rank-speed.");

  const char* if_compressed =
      forecast.compressed.times ? "fits only compressed" : "overloaded";
  ReportFields& fields = report.fields;
  fields.emplace_back("verdict", forecast.plain.times ? "fits" : if_compressed);
  fields.emplace_back("bytes_per_request", Whole(forecast.mean_bytes));
  fields.emplace_back("largest_request_bytes", forecast.largest_bytes);
  AddFields("", forecast.plain, network, fields);
  AddFields("compressed_", forecast.compressed, network, fields);
  AddFields("prefill", forecast.prefill, fields);
  AddFields("decode", forecast.decode, fields);
  fields.emplace_back("warnings", warnings);
  if (!forecast.compressed.times)
    report.problems.push_back(
        Shortfall(forecast.compressed, network, ", even with compression"));
}

}  // namespace kvf::cli
