#include "common/size.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

namespace kvf {
namespace {

// Each row is worth 1,024 of the one before.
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

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

// In lower case, without underscores or commas that stand before exactly three
// digits.
std::string Normalised(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const std::string_view next = text.substr(i + 1, 4);
    const size_t digits =
        std::min(next.find_first_not_of("0123456789"), next.size());
    if (c == '_' || (c == ',' && digits == 3)) continue;
    plain += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return plain;
}

}  // namespace

std::optional<uint64_t> ReadSize(std::string_view text,
                                 FractionOfBytes fraction) {
  const std::string plain = Normalised(text);
  const std::string_view size = Trim(plain);
  double number = 0;
  const auto [rest, error] =
      std::from_chars(size.data(), size.data() + size.size(), number);
  const std::optional<double> unit =
      BytesIn(Trim({rest, size.data() + size.size()}));
  if (error != std::errc() || !unit || std::isnan(number) || number < 0 ||
      number * *unit > 0x1p53) {
    return std::nullopt;
  }
  if (fraction == FractionOfBytes::kRefuse && *unit == 1 &&
      number != std::floor(number)) {
    return std::nullopt;
  }
  return std::llround(number * *unit);
}

}  // namespace kvf
