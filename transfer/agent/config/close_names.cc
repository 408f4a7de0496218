#include "transfer/agent/config/close_names.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace kvf {
namespace {

constexpr size_t kLongestCompared = 64;
constexpr size_t kLettersForEachSlip = 4;
constexpr size_t kShortestPart = 4;

// Makes "chunk_size", "chunkSize" and "KVFERRY_CHUNK_SIZE" one name.
std::string Folded(std::string_view name) {
  std::string letters = absl::AsciiStrToLower(name.substr(0, kLongestCompared));
  std::erase_if(letters, [](char c) { return !absl::ascii_isalnum(c); });
  return std::string(absl::StripPrefix(letters, "kvferry"));
}

// Letters that are added, dropped, changed or swapped with a neighbour.
size_t Slips(std::string_view a, std::string_view b) {
  std::vector slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = slips[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      least = std::min({slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1),
                        slips[i - 1][j] + 1, slips[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

}  // namespace

std::vector<std::string_view> CloseNames(
    std::string_view given, std::span<const std::string_view> known) {
  const std::string typed = Folded(given);
  size_t fewest = typed.size() / kLettersForEachSlip;
  std::vector<std::string_view> misspelt;
  std::vector<std::string_view> begin_alike;
  for (const std::string_view name : known) {
    const std::string folded = Folded(name);
    const size_t slips = Slips(typed, folded);
    if (slips < fewest) misspelt.clear();
    if (slips <= fewest) misspelt.push_back(name);
    fewest = std::min(fewest, slips);
    if (typed.size() >= kShortestPart &&
        (folded.starts_with(typed) || typed.starts_with(folded)))
      begin_alike.push_back(name);
  }
  return misspelt.empty() ? begin_alike : misspelt;
}

}  // namespace kvf
