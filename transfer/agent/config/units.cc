#include "transfer/agent/config/units.h"

#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/size.h"

namespace kvf {
namespace {

struct Quantity {
  double amount;
  std::string unit;
};

std::string Normalised(std::string_view text) {
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)),
      {{"_", ""}, {"\u00b5", "u"}, {"\u03bc", "u"}});
}

// Takes a number, and the letters after it, off the front of `text`.
std::optional<Quantity> TakeQuantity(std::string_view& text) {
  size_t end = text.find_first_not_of("0123456789.");
  if (end < text.size() - 1 && text[end] == 'e' &&
      !absl::ascii_isalpha(text[end + 1])) {
    end = text.find_first_not_of("0123456789", end + 2);
  }
  Quantity quantity{};
  if (!absl::SimpleAtod(text.substr(0, end), &quantity.amount))
    return std::nullopt;
  text = absl::StripLeadingAsciiWhitespace(
      text.substr(std::min(end, text.size())));
  for (; !text.empty() && absl::ascii_isalpha(text[0]); text.remove_prefix(1))
    quantity.unit += text[0];
  text = absl::StripLeadingAsciiWhitespace(text);
  return quantity;
}

struct Unit {
  const char* spellings;
  double worth;
};

constexpr Unit kDurations[] = {
    {"ns nanosecond", 1e-9},
    {"us usec microsecond", 1e-6},
    {"ms msec millisecond", 1e-3},
    {" s sec second", 1},
    {"m min minute", 60},
    {"h hr hour", 3600},
    {"d day", 86400},
};

std::optional<double> SecondsIn(const Quantity& quantity) {
  for (const Unit& unit : kDurations) {
    for (const std::string_view spelling :
         absl::StrSplit(unit.spellings, ' ')) {
      if (quantity.unit == spelling ||
          (spelling.size() > 1 &&
           quantity.unit == absl::StrCat(spelling, "s"))) {
        return quantity.amount * unit.worth;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  if (const std::optional<uint64_t> bytes = ReadSize(text)) return *bytes;
  return Invalid("expected a size such as 512MiB");
}

absl::StatusOr<Duration> ParseDuration(std::string_view text) {
  const std::string normal = Normalised(text);
  std::string_view rest = normal;
  double total = 0;
  do {
    const std::optional<Quantity> quantity = TakeQuantity(rest);
    const std::optional<double> seconds =
        quantity ? SecondsIn(*quantity) : std::nullopt;
    if (!seconds || (quantity->unit.empty() && !rest.empty())) {
      return Invalid("expected a duration such as 120s or 250ms");
    }
    total += *seconds;
  } while (!rest.empty());
  return FromSeconds(total);
}

}  // namespace kvf
