#include "transfer/agent/config/options.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "transfer/agent/config/close_names.h"
#include "transfer/agent/config/secret_file.h"
#include "transfer/agent/config/units.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"
#include "transfer/protocol/messages.h"

namespace kvf {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kSmallestChunk = 256;
constexpr uint64_t kLargestChunk = 1024 * kMiB;

using Setter = absl::Status (*)(Options&, std::string_view);

template <auto kMember, uint64_t kLeast, uint64_t kMost = uint64_t{1} << 53>
absl::Status SetSize(Options& options, std::string_view text) {
  KVF_ASSIGN_OR_RETURN(const uint64_t bytes, ParseSize(text));
  if (bytes < kLeast)
    return Invalid("that is ", bytes, " bytes, and the least is ", kLeast);
  if (bytes > kMost)
    return Invalid("that is ", bytes, " bytes, and the most is ", kMost);
  options.*kMember = bytes;
  return absl::OkStatus();
}

template <auto kMember, uint64_t kLeast, uint64_t kMost>
absl::Status SetCount(Options& options, std::string_view text) {
  uint64_t count = 0;
  if (!absl::SimpleAtoi(text, &count) || count < kLeast || count > kMost) {
    return Invalid("expected a whole number from ", kLeast, " to ", kMost);
  }
  options.*kMember = count;
  return absl::OkStatus();
}

template <auto kMember>
absl::Status SetDuration(Options& options, std::string_view text) {
  KVF_ASSIGN_OR_RETURN(options.*kMember, ParseDuration(text));
  return options.*kMember < std::chrono::milliseconds(1)
             ? Invalid("the least is 1ms")
             : absl::OkStatus();
}

std::optional<bool> ParseFlag(std::string_view text) {
  const std::string word =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  bool flag = word == "on";
  if (word == "on" || word == "off" || absl::SimpleAtob(word, &flag))
    return flag;
  return std::nullopt;
}

bool IsAuto(std::string_view text) {
  return absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(text), "auto");
}

template <auto kMember>
absl::Status SetFlag(Options& options, std::string_view text) {
  const std::optional<bool> flag = ParseFlag(text);
  options.*kMember = flag.value_or(false);
  return flag ? absl::OkStatus() : Invalid("expected on or off");
}

template <auto kMember>
absl::Status SetChoice(Options& options, std::string_view text) {
  const std::optional<bool> flag = ParseFlag(text);
  if (!flag && !IsAuto(text)) return Invalid("expected auto, on or off");
  options.*kMember = Choice::kAuto;
  if (flag) options.*kMember = *flag ? Choice::kOn : Choice::kOff;
  return absl::OkStatus();
}

absl::Status SetSecret(Options& options, std::string_view text) {
  options.secrets.clear();
  if (!text.empty()) options.secrets.emplace_back(text);
  return absl::OkStatus();
}

template <auto kMember>
absl::Status SetText(Options& options, std::string_view text) {
  options.*kMember = text;
  return absl::OkStatus();
}

absl::Status SetBackends(Options& options, std::string_view text) {
  const std::vector<std::string> names = absl::StrSplit(
      absl::AsciiStrToLower(text), absl::ByAnyChar(", "), absl::SkipEmpty());
  options.backends.clear();
  if (names.size() == 1 && names[0] == "auto") return absl::OkStatus();
  // OpenBackends checks the names, against those that it discovers.
  if (names.empty()) return Invalid("expected auto, or a list of backends");
  for (const std::string& name : names) {
    if (std::ranges::count(options.backends, name) == 0)
      options.backends.push_back(name);
  }
  return absl::OkStatus();
}

absl::Status SetDevices(Options& options, std::string_view text) {
  options.devices =
      absl::StrSplit(text, absl::ByAnyChar(", \t"), absl::SkipEmpty());
  if (options.devices.size() == 1 && IsAuto(options.devices[0]))
    options.devices.clear();
  return options.devices.size() > kMaxDevices
             ? Invalid("that is ", options.devices.size(),
                       " devices, and the fixed limit is ", kMaxDevices)
             : absl::OkStatus();
}

absl::Status SetCopyThreads(Options& options, std::string_view text) {
  options.copy_threads.reset();
  if (IsAuto(text)) return absl::OkStatus();
  return SetCount<&Options::copy_threads, 0, 64>(options, text).ok()
             ? absl::OkStatus()
             : Invalid("expected auto, or a whole number from 0 to 64");
}

absl::Status SetCudaCopy(Options& options, std::string_view text) {
  const std::string word =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  options.cuda_copy.reset();
  if (word == "engines") options.cuda_copy = 1;
  if (word == "kernel") options.cuda_copy = UINT64_MAX;
  if (word == "auto" || options.cuda_copy ||
      SetSize<&Options::cuda_copy, 1>(options, text).ok())
    return absl::OkStatus();
  return Invalid(
      "expected auto, kernel, engines, or the shortest span that the copy "
      "engines take, such as 32KiB");
}

absl::Status SetPortRange(Options& options, std::string_view text) {
  const std::vector<std::string_view> ends = absl::StrSplit(text, '-');
  uint32_t first = 0;
  uint32_t last = 0;
  if (ends.size() != 2 || !absl::SimpleAtoi(ends[0], &first) ||
      !absl::SimpleAtoi(ends[1], &last) || first == 0 || first > last ||
      last > UINT16_MAX)
    return Invalid("expected FIRST-LAST, such as 20000-20063");
  options.port_range = {first, last};
  return absl::OkStatus();
}

absl::Status SetInstance(Options& options, std::string_view text) {
  if (text.size() > kMaxIdBytes)
    return Invalid("that is ", text.size(), " bytes, and the fixed limit is ",
                   kMaxIdBytes);
  options.instance = text;
  return absl::OkStatus();
}

constexpr struct Known {
  std::string_view name;
  Setter set;
} kKnown[] = {
    {"backend", SetBackends},
    {"devices", SetDevices},
    {"listen", SetText<&Options::listen>},
    {"advertise", SetText<&Options::advertise>},
    {"port_range", SetPortRange},
    {"instance", SetInstance},
    {"timeout", SetDuration<&Options::timeout>},
    {"peer_timeout", SetDuration<&Options::peer_timeout>},
    {"chunk_size",
     SetSize<&Options::chunk_size, kSmallestChunk, kLargestChunk>},
    {"max_in_flight_ops", SetCount<&Options::max_in_flight_ops, 1, kMaxWindow>},
    {"staging_size", SetSize<&Options::staging_size, 1>},
    {"max_tokens_in_flight",
     SetCount<&Options::max_tokens_in_flight, 1, UINT32_MAX>},
    {"quarantine_ttl", SetDuration<&Options::quarantine_ttl>},
    {"quarantine_size", SetSize<&Options::quarantine_size, 0>},
    {"checksum", SetFlag<&Options::checksum>},
    {"compress", SetChoice<&Options::compress>},
    {"secret", SetSecret},
    {"secret_file", SetText<&Options::secret_file>},
    {"encrypt", SetChoice<&Options::encrypt>},
    {"insecure", SetFlag<&Options::insecure>},
    {"require_rdma", SetFlag<&Options::require_rdma>},
    {"copy_threads", SetCopyThreads},
    {"cuda_device", SetCount<&Options::cuda_device, 0, 1023>},
    {"cuda_copy", SetCudaCopy},
    {"cuda_ipc", SetFlag<&Options::cuda_ipc>},
    {"metrics_listen", SetText<&Options::metrics_listen>},
    {"trace", SetText<&Options::trace>},
};

absl::Status UnknownOption(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Known& known : kKnown) names.push_back(known.name);
  const std::vector<std::string_view> close = CloseNames(name, names);
  if (close.empty()) {
    return Invalid("unknown option ", Quoted(name), "; the options are ",
                   absl::StrJoin(names, ", "));
  }
  return Invalid("unknown option ", Quoted(name), "; did you mean '",
                 absl::StrJoin(close, "' or '"), "'?");
}

absl::Status SettleSecrets(Options& options) {
  if (!options.secret_file.empty()) {
    if (!options.secrets.empty())
      return Invalid(
          "the options secret and secret_file are both set; keep one");
    // The host may change its directory before the file is read again.
    options.secret_file = std::filesystem::absolute(options.secret_file);
    KVF_ASSIGN_OR_RETURN(options.secrets, ReadSecretFile(options.secret_file));
  }
  if (options.encrypt == Choice::kOn && options.secrets.empty())
    return Invalid("encrypt=on needs the option secret or secret_file");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Options> ParseOptions(std::span<const kvf_option> given) {
  Options options;
  for (const Known& known : kKnown) {
    const std::string variable =
        absl::StrCat("KVFERRY_", absl::AsciiStrToUpper(known.name));
    const char* value = secure_getenv(variable.c_str());
    const auto outranks = [&](const kvf_option& option) {
      // `secret` and `secret_file` are two ways to set one thing.
      return option.name != nullptr &&
             (option.name == known.name ||
              (known.name.starts_with("secret") &&
               std::string_view(option.name).starts_with("secret")));
    };
    if (value == nullptr || *value == '\0' ||
        std::ranges::any_of(given, outranks))
      continue;
    KVF_RETURN_IF_ERROR(
        Annotate(known.set(options, value), variable, "=", Quoted(value)));
  }
  for (const kvf_option& option : given) {
    if (option.name == nullptr || option.value == nullptr)
      return Invalid("an option's name or value is null");
    const Known* known = std::ranges::find(kKnown, option.name, &Known::name);
    if (known == std::end(kKnown)) return UnknownOption(option.name);
    KVF_RETURN_IF_ERROR(Annotate(known->set(options, option.value), "option ",
                                 known->name, "=", Quoted(option.value)));
  }
  return options;
}

absl::StatusOr<Options> SettleOptions(Options options,
                                      uint64_t bytes_per_token) {
  KVF_RETURN_IF_ERROR(SettleSecrets(options));
  if (options.cuda_ipc && !options.cuda_device)
    return Invalid("cuda_ipc=on needs the option cuda_device");
  // A launch and an event cost more than a host copy's set-up, so a GPU's
  // chunks are larger.
  if (options.chunk_size == 0)
    options.chunk_size = options.cuda_device ? 4 * kMiB : kMiB;
  if (options.max_in_flight_ops == 0)
    options.max_in_flight_ops = options.cuda_device ? 8 : 4;
  const uint64_t least = 2 * options.chunk_size;
  if (options.staging_size == 0 && options.max_tokens_in_flight > 0) {
    if (bytes_per_token == 0)
      return Invalid(
          "max_tokens_in_flight needs a cache with a token axis; set "
          "staging_size instead");
    options.staging_size =
        std::max(least, 2 * options.max_tokens_in_flight *
                            std::min(bytes_per_token, kLargestChunk));
  } else if (options.staging_size == 0) {
    options.staging_size =
        std::max(256 * kMiB, least * options.max_in_flight_ops);
  }
  if (options.staging_size < least) {
    return Invalid("staging_size (", options.staging_size,
                   " bytes) is under two chunks: with chunk_size ",
                   options.chunk_size, " it must be ", least, " or more");
  }
  if (!options.quarantine_size) options.quarantine_size = options.staging_size;
  return options;
}

}  // namespace kvf
