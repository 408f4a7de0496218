#include "cli/figures/figures.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/support/text.h"

namespace kvf::cli {

std::string Rounded(double number) {
  if (number >= 1e18) return Fixed(number, 0);
  if (number >= 100) return Grouped(std::llround(number));
  if (number <= 0) return "0";
  const int magnitude = static_cast<int>(std::floor(std::log10(number)));
  std::string text = Fixed(number, std::clamp(2 - magnitude, 1, 12));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string WithMultiple(double amount, std::string_view unit) {
  constexpr std::array<std::string_view, 6> kMultiples = {"",  "k", "M",
                                                          "G", "T", "P"};
  size_t multiple = 0;
  for (; amount >= 999.5 && multiple + 1 < kMultiples.size(); ++multiple)
    amount /= 1e3;
  return Cat(Rounded(amount), " ", kMultiples[multiple], unit);
}

std::string FormatSeconds(double seconds) {
  if (seconds >= 0.9995 || seconds <= 0) return Cat(Rounded(seconds), " s");
  if (seconds >= 0.9995e-3) return Cat(Rounded(seconds * 1e3), " ms");
  return Cat(Rounded(seconds * 1e6), " µs");
}

}  // namespace kvf::cli
