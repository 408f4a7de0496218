#include "transfer/backends/discovery.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "transfer/base/plugin.h"
#include "transfer/base/text.h"
#include "transfer/base/unique_fd.h"

namespace kvf {
namespace {

struct Built {
  std::string_view name;
  std::string_view description;
};
// The backends of this build. With their descriptions here, an installation
// needs only the plugins, and one that lacks a plugin still knows the remedy.
constexpr Built kBuilt[] = {
#include "transfer/backends/built_descriptions.inc"
};

constexpr std::string_view kPrefix = "libkvferry_";
constexpr std::string_view kSuffix = ".backend";
// A peer cuts a longer name short, and would then not know it.
constexpr size_t kLongestName = 32;
constexpr size_t kLargestFile = size_t{64} << 10;

bool IsName(std::string_view name) {
  return !name.empty() && name.size() <= kLongestName && name != "auto" &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
             std::string_view::npos;
}

// A passing shortage must not be taken for a backend that is absent or faulty.
absl::Status CannotRead(int error, const std::string& path) {
  const bool shortage = error == EMFILE || error == ENFILE || error == ENOMEM;
  return Error(shortage ? KVF_RESOURCE_EXHAUSTED : KVF_UNSUPPORTED,
               "cannot read ", path, ": ", ErrnoText(error),
               error == EMFILE ? "; raise `ulimit -n`" : "");
}

bool IsShortage(const absl::Status& status) {
  return CodeOf(status) == KVF_RESOURCE_EXHAUSTED;
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.valid()) return CannotRead(errno, path);
  std::string text;
  std::array<char, 4096> piece{};
  while (text.size() <= kLargestFile) {
    const ssize_t length = read(file.get(), piece.data(), piece.size());
    if (length < 0) return CannotRead(errno, path);
    if (length == 0) return text;
    text.append(piece.data(), length);
  }
  return Error(KVF_UNSUPPORTED, path, " is longer than the fixed limit of ",
               kLargestFile, " bytes");
}

BackendDescription Describe(std::string_view name, std::string_view source,
                            const absl::StatusOr<std::string>& text) {
  BackendDescription described;
  if (!text.ok()) {
    described.fault = text.status();
  } else if (auto parsed = ParseBackendDescription(*text); parsed.ok()) {
    described = *std::move(parsed);
  } else {
    described.fault = Annotate(parsed.status(), source);
  }
  described.name = name;
  return described;
}

absl::StatusOr<std::optional<BackendDescription>> Find(std::string_view name) {
  if (!IsName(name)) return std::nullopt;
  const std::string file = absl::StrCat(kPrefix, name, kSuffix);
  if (const std::string path = FindInPluginFolders(file); !path.empty()) {
    const absl::StatusOr<std::string> text = ReadFile(path);
    if (IsShortage(text.status())) return text.status();
    return Describe(name, path, text);
  }
  const auto* built = std::ranges::find(kBuilt, name, &Built::name);
  if (built == std::end(kBuilt)) return std::nullopt;
  return Describe(name, file, std::string(built->description));
}

// Not with std::filesystem, whose iterator aborts if it cannot allocate.
absl::Status AddNamesIn(const std::string& folder,
                        std::set<std::string>& names) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()),
                                                    closedir);
  if (listing == nullptr) return CannotRead(errno, folder);
  while (const dirent* entry = readdir(listing.get())) {
    std::string_view name = entry->d_name;
    if (absl::ConsumePrefix(&name, kPrefix) &&
        absl::ConsumeSuffix(&name, kSuffix))
      names.emplace(name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<BackendDescription>> DiscoverBackends() {
  std::set<std::string> names;
  for (const Built& built : kBuilt) names.emplace(built.name);
  for (const std::string& folder : PluginFolders()) {
    if (absl::Status listed = AddNamesIn(folder, names); IsShortage(listed))
      return listed;
  }
  std::vector<BackendDescription> found;
  for (const std::string& name : names) {
    KVF_ASSIGN_OR_RETURN(auto backend, Find(name));
    if (backend) found.push_back(*std::move(backend));
  }
  std::ranges::sort(found, [](const auto& a, const auto& b) {
    return a.preference != b.preference ? a.preference > b.preference
                                        : a.name < b.name;
  });
  return found;
}

absl::StatusOr<BackendDescription> DescribeBackend(std::string_view name) {
  KVF_ASSIGN_OR_RETURN(auto found, Find(name));
  if (found) return *std::move(found);

  KVF_ASSIGN_OR_RETURN(const auto known, DiscoverBackends());
  std::vector<std::string_view> names;
  names.reserve(known.size());
  for (const BackendDescription& backend : known) names.push_back(backend.name);
  return Invalid("there is no backend ", Quoted(name),
                 ": expected auto, or a list of ", absl::StrJoin(names, ", "),
                 ". Any other needs its ", kPrefix, "NAME", kSuffix, " in ",
                 absl::StrJoin(PluginFolders(), " or "));
}

}  // namespace kvf
