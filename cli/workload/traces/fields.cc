#include "cli/workload/traces/fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "cli/support/error.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr uint64_t kMostTokens = UINT32_MAX;

bool AllDigits(std::string_view text) {
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Whether `number` is digits with `mark` before each group of three.
bool IsGroupedBy(std::string_view number, char mark) {
  const std::vector<std::string_view> groups = Split(number, mark);
  const std::string_view first = groups.front();
  return groups.size() > 1 && !first.empty() && first.size() <= 3 &&
         first.front() != '0' && std::ranges::all_of(groups, AllDigits) &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](std::string_view group) { return group.size() == 3; });
}

std::vector<size_t> Matches(const std::vector<std::string>& folded,
                            std::initializer_list<std::string_view> wanted) {
  std::vector<size_t> found;
  for (size_t i = 0; i < folded.size(); ++i) {
    if (std::ranges::count(wanted, folded[i]) > 0) found.push_back(i);
  }
  return found;
}

std::optional<size_t> First(const std::vector<size_t>& found) {
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::vector<size_t> Lengths(const std::vector<std::string>& names,
                            const std::vector<std::string>& folded,
                            const std::string& chosen) {
  if (!chosen.empty()) {
    const std::vector<size_t> exact = Matches(names, {chosen});
    const std::string loose = FoldName(chosen);
    // Nothing is left of a name in another script.
    return !exact.empty() || loose.empty() ? exact : Matches(folded, {loose});
  }
  // Azure's and Mooncake's come first, so that no new name changes their files.
  auto found = Matches(folded, {"contexttokens", "inputlength"});
  if (!found.empty()) return found;
  return Matches(folded, {"requesttokens", "numprefilltokens", "prompttokens",
                          "inputtokens", "promptlen", "inputlen"});
}

}  // namespace

Columns FindColumns(const std::vector<std::string>& names,
                    const TraceOptions& options, size_t line) {
  std::vector<std::string> folded(names.size());
  std::ranges::transform(names, folded.begin(), FoldName);
  const std::vector<size_t> lengths =
      Lengths(names, folded, options.length_column);
  if (lengths.size() > 1) {
    RefuseLine(
        line, Cat(Quoted(names[lengths[0]]), " and ", Quoted(names[lengths[1]]),
                  " both give the prompt's length; choose one with "
                  "--length-column"));
  }
  return {First(lengths), First(Matches(folded, {"timestamp", "arrivedat"})),
          First(Matches(folded, {"hashids", "blockhashids", "blockhashes"})),
          First(Matches(folded, {"blocksize"}))};
}

std::string NoLength(const TraceOptions& options) {
  if (!options.length_column.empty()) {
    return Cat("no ", Quoted(options.length_column),
               ", which --length-column names");
  }
  return "no input_length, ContextTokens, Request tokens or "
         "num_prefill_tokens, and no --length-column was given";
}

uint64_t ParseTokenCount(std::string_view name, std::string_view value,
                         size_t line, bool comma_may_be_decimal) {
  const auto refuse = [&](std::string_view why) {
    RefuseLine(line, Cat(Trim(name), " is ", Quoted(value), ", which ", why));
  };
  std::string number(Trim(value));
  if (number.starts_with('+')) number.erase(0, 1);
  for (const char mark : {' ', '\'', '_', ',', '.'}) {
    if (!IsGroupedBy(number, mark)) continue;
    if (std::ranges::count(number, mark) == 1 &&
        (mark == '.' || (mark == ',' && comma_may_be_decimal))) {
      refuse("may be a fraction or thousands; write it in plain digits");
    }
    std::erase(number, mark);
  }
  if (comma_may_be_decimal) std::ranges::replace(number, ',', '.');
  double tokens = -1;
  const char* const end = number.data() + number.size();
  const auto [rest, error] = std::from_chars(number.data(), end, tokens);
  if (error != std::errc() || rest != end || tokens < 0 ||
      tokens != std::floor(tokens)) {
    refuse("is not a whole number of tokens");
  }
  if (tokens > kMostTokens) refuse(Cat("is over ", Grouped(kMostTokens)));
  return static_cast<uint64_t>(tokens);
}

uint64_t ParseHash(std::string_view value, size_t line) {
  // A table with a missing value turns its whole numbers into 12.0.
  const std::string_view hash = absl::StripSuffix(value, ".0");
  const std::vector<std::string_view> parts = Split(hash, '.');
  // The last is where NumPy has shortened a long list.
  constexpr std::string_view kGaps[] = {"",     "nan",  "<na>",
                                        "none", "null", "..."};
  if (std::ranges::count(kGaps, absl::AsciiStrToLower(hash)) > 0 ||
      (parts.size() == 2 && std::ranges::all_of(parts, AllDigits))) {
    RefuseLine(line, Cat(Quoted(value), " is not a block's hash"));
  }
  return std::hash<std::string_view>()(hash);
}

void RefuseLine(size_t line, std::string_view why) {
  throw UsageError(Cat("line ", line, ": ", why));
}

}  // namespace kvf::cli
