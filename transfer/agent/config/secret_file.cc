#include "transfer/agent/config/secret_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "transfer/base/log.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"
#include "transfer/base/thread.h"
#include "transfer/base/unique_fd.h"

namespace kvf {
namespace {

// A wrong signature is tried against each.
constexpr size_t kMostSecrets = 8;
constexpr size_t kLongestFile = 16 << 10;
constexpr absl::Duration kGap = absl::Milliseconds(500);
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

absl::StatusOr<Secrets> Read(const std::string& path) {
  // Opening a pipe would otherwise wait for its writer.
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string text(kLongestFile + 1, '\0');
  const ssize_t got =
      file.valid() ? read(file.get(), text.data(), text.size()) : -1;
  if (got < 0) {
    return IsShortage(errno) ? SystemError("cannot read it", errno)
                             : Invalid("cannot read it: ", ErrnoText(errno));
  }
  text.resize(got);
  return ParseSecrets(text);
}

}  // namespace

absl::StatusOr<Secrets> ParseSecrets(std::string_view text) {
  if (text.size() > kLongestFile)
    return Invalid("it is longer than the fixed limit of ", kLongestFile,
                   " bytes; it should hold only secrets, one on each line");
  if (text.find('\0') != std::string_view::npos) {
    return Invalid(
        "it has zero bytes, so it is UTF-16 or binary; save it as UTF-8 text, "
        "such as the output of `openssl rand -hex 32`");
  }
  Secrets secrets;
  for (std::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    // Files that were joined have a mark each.
    line = absl::StripAsciiWhitespace(absl::StripPrefix(line, kByteOrderMark));
    if (!line.empty() && std::ranges::count(secrets, line) == 0)
      secrets.emplace_back(line);
  }
  if (secrets.size() > kMostSecrets) {
    return Invalid("it has ", secrets.size(),
                   " secrets, and the fixed limit is ", kMostSecrets,
                   "; remove those that no rank signs with");
  }
  if (secrets.empty()) return Invalid("it has no secret");
  return secrets;
}

absl::StatusOr<Secrets> ReadSecretFile(const std::string& path) {
  absl::StatusOr<Secrets> secrets = Read(path);
  KVF_RETURN_IF_ERROR(Annotate(secrets.status(), "secret_file ", Quoted(path)));
  return secrets;
}

SecretWatcher::SecretWatcher(std::string path, Secrets current,
                             std::function<void(const Secrets&)> on_change)
    : path_(std::move(path)),
      on_change_(std::move(on_change)),
      last_read_(current),
      last_settled_(current),
      in_use_(std::move(current)),
      thread_(StartThread("kvferry-secret", [this] {
        while (!stopping_.WaitForNotificationWithTimeout(kGap)) {
          try {
            Look();
          } catch (const std::bad_alloc&) {
            continue;  // The change is still there at the next look.
          }
        }
      })) {}

SecretWatcher::~SecretWatcher() {
  stopping_.Notify();
  thread_.join();
}

// A file that is written in place may be caught half done, so only what two
// looks in a row have seen counts.
void SecretWatcher::Look() {
  const absl::StatusOr<Secrets> read = ReadSecretFile(path_);
  if (std::exchange(last_read_, read) != read || read == last_settled_) return;
  if (!read.ok()) {
    Log(KVF_LOG_WARNING, read.status().message(),
        "; the secrets stay as they were");
  } else if (*read != in_use_) {
    on_change_(*read);
    in_use_ = *read;
  }
  last_settled_ = read;
}

}  // namespace kvf
