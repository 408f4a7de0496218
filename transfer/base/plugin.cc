#include "transfer/base/plugin.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "transfer/base/shortage.h"

namespace kvf {
namespace {

// A library that runs short as it loads fails as if it were missing, or aborts.
constexpr Headroom kRoomToLoad = {.descriptors = 4, .bytes = size_t{32} << 20};

// The library's folder as it was named, and then the one behind any link.
std::vector<std::string> FindOwnFolders() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&FindOwnFolders), &self) == 0) return {};
  std::error_code ignored;
  const std::string named =
      std::filesystem::absolute(self.dli_fname, ignored).parent_path();
  const std::string real =
      std::filesystem::canonical(self.dli_fname, ignored).parent_path();
  if (real.empty() || real == named) return {named};
  return {named, real};
}

// Another of the host's threads may install a handler meanwhile, which must
// stay.
bool InstalledBy(std::span<const std::string> libraries,
                 const struct sigaction& action) {
  Dl_info owner{};
  if (dladdr(reinterpret_cast<void*>(action.sa_handler), &owner) == 0)
    return true;
  std::string_view file = owner.dli_fname;
  file.remove_prefix(file.rfind('/') + 1);
  return std::ranges::any_of(libraries, [file](const std::string& part) {
    return file.find(part) != std::string_view::npos;
  });
}

// Found at load, before the host can change its working folder.
const auto& own_folders = *new std::vector(FindOwnFolders());

}  // namespace

SignalHandlersKept::SignalHandlersKept(std::span<const std::string> libraries)
    : libraries_(libraries) {
  for (size_t signal = 1; signal < handlers_.size(); ++signal) {
    sigaction(static_cast<int>(signal), nullptr, &handlers_[signal]);
  }
}

SignalHandlersKept::~SignalHandlersKept() {
  for (size_t signal = 1; signal < handlers_.size(); ++signal) {
    struct sigaction now{};
    sigaction(static_cast<int>(signal), nullptr, &now);
    if (now.sa_handler != handlers_[signal].sa_handler &&
        InstalledBy(libraries_, now)) {
      sigaction(static_cast<int>(signal), &handlers_[signal], nullptr);
    }
  }
}

std::vector<std::string> PluginFolders() {
  std::vector<std::string> folders;
  if (const char* path = secure_getenv("KVFERRY_PLUGIN_PATH")) {
    folders = absl::StrSplit(path, ':', absl::SkipEmpty());
  }
  folders.insert(folders.end(), own_folders.begin(), own_folders.end());
  return folders;
}

std::string FindInPluginFolders(std::string_view file) {
  for (const std::string& folder : PluginFolders()) {
    std::string path = absl::StrCat(folder, "/", file);
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return "";
}

absl::StatusOr<std::string> FindPlugin(std::string_view name,
                                       std::string_view remedy) {
  const std::string file = absl::StrCat("libkvferry_", name, ".so");
  std::string path = FindInPluginFolders(file);
  if (!path.empty()) return path;
  return Error(KVF_UNSUPPORTED, file, " is not in ",
               absl::StrJoin(PluginFolders(), " or "), "; ", remedy);
}

absl::StatusOr<void*> LoadPlugin(std::string_view name, const char* symbol,
                                 std::string_view remedy) {
  KVF_ASSIGN_OR_RETURN(const std::string path, FindPlugin(name, remedy));
  KVF_RETURN_IF_ERROR(RequireHeadroom("cannot load " + path, kRoomToLoad));
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* entry = library == nullptr ? nullptr : dlsym(library, symbol);
  if (entry != nullptr) return entry;
  const char* cause = dlerror();
  return Error(KVF_UNSUPPORTED, "cannot load ", path, ": ",
               cause == nullptr ? symbol : cause, "; ", remedy);
}

}  // namespace kvf
