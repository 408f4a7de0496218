#ifndef KVFERRY_CLI_SUPPORT_OPTIONS_H_
#define KVFERRY_CLI_SUPPORT_OPTIONS_H_

#include <optional>
#include <string>

#include "kvferry.hpp"

namespace kvf::cli {

// The value that the library would take: the last one given, or else
// KVFERRY_<NAME>. An empty one counts as none.
std::optional<std::string> FindOption(const kvferry::Options& options,
                                      const std::string& name);

// By `secret` or by `secret_file`.
bool HasSecret(const kvferry::Options& options);

// The same host, with port 0.
std::string OnAnyPort(const std::string& address);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_SUPPORT_OPTIONS_H_
