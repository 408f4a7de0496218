#ifndef KVFERRY_TRANSFER_BASE_PLUGIN_H_
#define KVFERRY_TRANSFER_BASE_PLUGIN_H_

#include <array>
#include <csignal>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transfer/base/status.h"

namespace kvf {

// Puts the host's signal handlers back at the end of the scope, because some
// libraries install their own as they load and start.
class SignalHandlersKept {
 public:
  // `libraries` are parts of those libraries' file names, and must outlive it.
  explicit SignalHandlersKept(std::span<const std::string> libraries);
  SignalHandlersKept(const SignalHandlersKept&) = delete;
  SignalHandlersKept& operator=(const SignalHandlersKept&) = delete;
  ~SignalHandlersKept();

 private:
  std::span<const std::string> libraries_;
  std::array<struct sigaction, 32> handlers_{};
};

// Where plugins are sought: KVFERRY_PLUGIN_PATH's folders, then this library's.
std::vector<std::string> PluginFolders();

// The path of `file` in the first of them that has it, or else nothing.
std::string FindInPluginFolders(std::string_view file);

// The path of libkvferry_<name>.so. A failure ends with `remedy`.
absl::StatusOr<std::string> FindPlugin(std::string_view name,
                                       std::string_view remedy);

// Loads that file, for good, and returns its `symbol`.
absl::StatusOr<void*> LoadPlugin(std::string_view name, const char* symbol,
                                 std::string_view remedy);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_PLUGIN_H_
