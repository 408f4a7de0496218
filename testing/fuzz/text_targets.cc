// What people type.

#include <algorithm>

#include "absl/strings/str_split.h"
#include "testing/fuzz/target.h"
#include "transfer/agent/config/address.h"
#include "transfer/agent/config/options.h"
#include "transfer/agent/config/secret_file.h"
#include "transfer/agent/config/units.h"
#include "transfer/base/text.h"
#include "transfer/protocol/messages.h"

namespace kvf::fuzz {
namespace {

// Each line of the input is "name=value".
bool RunOptions(std::string_view input) {
  std::vector<std::pair<std::string, std::string>> lines;
  for (const std::string_view line : absl::StrSplit(input, '\n'))
    lines.push_back(absl::StrSplit(line, absl::MaxSplits('=', 1)));
  std::vector<kvf_option> given;
  for (const auto& [name, value] : lines)
    given.push_back({name.c_str(), value.c_str()});

  absl::StatusOr<Options> options = ParseOptions(given);
  if (options.ok()) options = SettleOptions(*options, UINT64_MAX);
  if (!options.ok()) return Refused(options.status(), {KVF_INVALID_ARGUMENT});
  KVF_REQUIRE(options->chunk_size > 0 &&
              options->staging_size / options->chunk_size >= 2);
  KVF_REQUIRE(options->max_in_flight_ops > 0 &&
              options->max_in_flight_ops <= kMaxWindow);
  KVF_REQUIRE(options->quarantine_size.has_value());
  for (const std::string& name : options->backends)
    KVF_REQUIRE(!name.empty() &&
                std::ranges::count(options->backends, name) == 1);
  for (const Duration wait :
       {options->timeout, options->peer_timeout, options->quarantine_ttl})
    KVF_REQUIRE(wait > Duration::zero() && wait <= kLongestDuration);
  return true;
}

Seeds OptionsSeeds() {
  return {"backend=shm, ucx\nchecksum=on\nsecret=s\ninsecure=0",
          "chunk_size=512MiB\nmax_in_flight_ops=2\nstaging_size=4 GB",
          "timeout=1m30s\npeer_timeout=0.5\nquarantine_ttl=250ms",
          "max_tokens_in_flight=4096\nquarantine_size=0\ncuda_device=1"};
}

bool RunSize(std::string_view input) {
  const absl::StatusOr<uint64_t> size = ParseSize(input);
  if (!size.ok()) return Refused(size.status(), {KVF_INVALID_ARGUMENT});
  KVF_REQUIRE(input.find_first_of("0123456789") != std::string_view::npos);
  KVF_REQUIRE(ParseSize(absl::StrCat(*size)) == size);
  return true;
}

Seeds SizeSeeds() {
  return {"4096", "512MiB", "1.5 gb", "1e3k", "1_000 bytes"};
}

bool RunDuration(std::string_view input) {
  const absl::StatusOr<Duration> duration = ParseDuration(input);
  if (!duration.ok()) return Refused(duration.status(), {KVF_INVALID_ARGUMENT});
  KVF_REQUIRE(input.find_first_of("0123456789") != std::string_view::npos);
  KVF_REQUIRE(*duration >= Duration::zero() && *duration <= kLongestDuration);
  return true;
}

Seeds DurationSeeds() {
  return {"120s", "1h 2m30s", "2 minutes", "1e-3", "250\u00b5s"};
}

bool RunHostPort(std::string_view input) {
  const absl::StatusOr<HostPort> address = ParseHostPort(input);
  if (!address.ok()) return Refused(address.status(), {KVF_INVALID_ARGUMENT});
  // ZeroMQ gives these characters a meaning in an endpoint.
  KVF_REQUIRE(address->host.find_first_of(";/[] ") == std::string::npos);
  KVF_REQUIRE(!address->host.empty() && IsPrintable(address->host));
  const absl::StatusOr<HostPort> again = ParseHostPort(address->ToString());
  KVF_REQUIRE(again.ok() && again->host == address->host &&
              again->port == address->port);
  return true;
}

Seeds HostPortSeeds() {
  return {"127.0.0.1:5555", "tcp://[::1]:80", "localhost", "::1", "*:0"};
}

bool RunSecretFile(std::string_view input) {
  const absl::StatusOr<Secrets> secrets = ParseSecrets(input);
  if (!secrets.ok()) return Refused(secrets.status(), {KVF_INVALID_ARGUMENT});
  KVF_REQUIRE(!secrets->empty() && secrets->size() <= 8);
  for (const std::string& secret : *secrets) {
    KVF_REQUIRE(!secret.empty() &&
                secret.find_first_of("\r\n") == std::string::npos &&
                input.find(secret) != std::string_view::npos);
  }
  return true;
}

Seeds SecretFileSeeds() { return {"new\nold\n", "\xef\xbb\xbf one \r\n\r\n"}; }

bool RunPrintable(std::string_view input) {
  const size_t limit = TakeNumber(input) % 256;
  const std::string line = Printable(input, limit);
  KVF_REQUIRE(line.size() < limit + 8 && IsPrintable(line));
  KVF_REQUIRE(std::ranges::none_of(
      line, [](unsigned char c) { return c < 0x20 || c == 0x7f || c > 0xf4; }));
  return line == input;
}

Seeds PrintableSeeds() {
  return {Numbers({40}) + "caf\u00e9 \u65e5\u672c \U0001f680"};
}

}  // namespace

std::vector<Target> TextTargets() {
  return {{"options", RunOptions, OptionsSeeds},
          {"size", RunSize, SizeSeeds},
          {"duration", RunDuration, DurationSeeds},
          {"host_port", RunHostPort, HostPortSeeds},
          {"secret_file", RunSecretFile, SecretFileSeeds},
          {"printable", RunPrintable, PrintableSeeds}};
}

}  // namespace kvf::fuzz
