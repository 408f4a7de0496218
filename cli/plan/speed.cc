#include "cli/plan/speed.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "cli/figures/figures.h"
#include "cli/support/error.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr std::string_view kMultiples = "kmgt";
constexpr double kSlowest = 1e3 / 8;
constexpr double kFastest = 1e15 / 8;

}  // namespace

double ParseSpeed(std::string_view text) {
  const std::string_view trimmed = Trim(text);
  double amount = 0;
  const auto [end, error] =
      std::from_chars(trimmed.begin(), trimmed.end(), amount);
  const std::string_view unit = Trim({end, trimmed.end()});
  const std::string folded = FoldName(unit);
  const size_t multiple =
      unit.empty() || folded.empty() ||
              std::isalpha(static_cast<unsigned char>(unit[0])) == 0
          ? std::string_view::npos
          : kMultiples.find(folded[0]);
  const auto ends_in = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::count(endings, folded.substr(1)) > 0;
  };
  if (error != std::errc() || multiple == std::string_view::npos ||
      !ends_in({"", "b", "bs", "bps", "bit", "bits", "bitss", "be"})) {
    throw UsageError(
        Cat(Quoted(text),
            " is not a speed with a unit, such as 100Gbit/s or 12.5GB/s"));
  }
  const bool bytes = ends_in({"b", "bs", "bps"}) && unit[1] == 'B';
  const double speed = amount * std::pow(1e3, multiple + 1) / (bytes ? 1 : 8);
  if (std::isnan(speed) || speed < kSlowest || speed > kFastest) {
    throw UsageError(Cat(Quoted(text), " is not from ", FormatBitRate(kSlowest),
                         " to ", FormatBitRate(kFastest)));
  }
  return speed;
}

std::string FormatBitRate(double bytes_per_second) {
  return WithMultiple(8 * bytes_per_second, "bit/s");
}

}  // namespace kvf::cli
