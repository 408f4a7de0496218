#include "cli/support/options.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace kvf::cli {

std::optional<std::string> FindOption(const kvferry::Options& options,
                                      const std::string& name) {
  std::string variable = "KVFERRY_";
  for (const char c : name) variable += static_cast<char>(std::toupper(c));
  const char* inherited = std::getenv(variable.c_str());
  std::string value = inherited == nullptr ? "" : inherited;
  for (const auto& option : options) {
    if (option.first == name) value = option.second;
  }
  if (value.empty()) return std::nullopt;
  return value;
}

bool HasSecret(const kvferry::Options& options) {
  return FindOption(options, "secret") || FindOption(options, "secret_file");
}

std::string OnAnyPort(const std::string& address) {
  if (address.ends_with(']')) return address + ":0";
  const bool bare_ipv6 =
      !address.starts_with('[') && std::ranges::count(address, ':') > 1;
  if (bare_ipv6) return "[" + address + "]:0";
  return address.substr(0, address.rfind(':')) + ":0";
}

}  // namespace kvf::cli
