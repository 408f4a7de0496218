#include "cli/support/size.h"

#include <array>
#include <cmath>
#include <optional>

#include "cli/support/error.h"
#include "cli/support/text.h"
#include "common/size.h"

namespace kvf::cli {

uint64_t ParseSize(std::string_view text) {
  const std::optional<uint64_t> bytes =
      ReadSize(text, FractionOfBytes::kRefuse);
  if (bytes) return *bytes;
  throw UsageError(
      Cat(Quoted(text),
          " is not a size up to 8 PiB, such as 4096, 32KiB or 1.5GB"));
}

std::string FormatSize(uint64_t bytes) {
  constexpr std::array<std::string_view, 7> kUnits = {
      "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return Cat(Fixed(amount, amount == std::floor(amount) ? 0 : 2), " ",
             kUnits[unit]);
}

std::string FormatLargeSize(double bytes) {
  return bytes < 0x1p63 ? FormatSize(static_cast<uint64_t>(bytes))
                        : "over 8 EiB";
}

}  // namespace kvf::cli
