#include "common/size.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace kvf {
namespace {

// Each row is worth 1,024 of the one before. CLI11 has such a table, but takes
// no fraction with it, or else rounds the result to six digits.
constexpr std::string_view kUnits[][6] = {
    {"", "b", "byte"},
    {"k", "kb", "ki", "kib", "kilobyte", "kibibyte"},
    {"m", "mb", "mi", "mib", "megabyte", "mebibyte"},
    {"g", "gb", "gi", "gib", "gigabyte", "gibibyte"},
    {"t", "tb", "ti", "tib", "terabyte", "tebibyte"},
};

std::optional<double> BytesIn(std::string_view unit) {
  if (unit.size() > 2 && unit.ends_with('s')) unit.remove_suffix(1);
  double bytes = 1;
  for (const auto& spellings : kUnits) {
    if (std::ranges::count(spellings, unit) > 0) return bytes;
    bytes *= 1024;
  }
  return std::nullopt;
}

bool BeginsWithThreeDigits(std::string_view text) {
  return std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin() ==
         3;
}

}  // namespace

std::optional<uint64_t> ReadSize(std::string_view text,
                                 FractionOfBytes fraction) {
  const std::vector<std::string> groups = absl::StrSplit(
      absl::StrReplaceAll(absl::StripAsciiWhitespace(text), {{"_", ""}}), ',');
  // Any other comma may be a decimal mark.
  if (!std::all_of(groups.begin() + 1, groups.end(), BeginsWithThreeDigits)) {
    return std::nullopt;
  }
  const std::string size = absl::AsciiStrToLower(absl::StrJoin(groups, ""));
  const char* const end = size.data() + size.size();
  double number = 0;
  const auto [rest, error] = absl::from_chars(size.data(), end, number);
  const std::optional<double> unit =
      BytesIn(absl::StripAsciiWhitespace({rest, end}));
  if (error != std::errc() || !unit || std::isnan(number) || number < 0 ||
      number * *unit > 0x1p53 || size.starts_with("0x")) {
    return std::nullopt;
  }
  if (fraction == FractionOfBytes::kRefuse && *unit == 1 &&
      number != std::floor(number)) {
    return std::nullopt;
  }
  return std::llround(number * *unit);
}

}  // namespace kvf
