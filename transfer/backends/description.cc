#include "transfer/backends/description.h"

#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "transfer/base/text.h"

namespace kvf {

absl::StatusOr<BackendDescription> ParseBackendDescription(
    std::string_view text) {
  std::map<std::string_view, std::string_view> values;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos)
      return Error(KVF_UNSUPPORTED, Quoted(line), " is not `key = value`");
    values[absl::StripAsciiWhitespace(line.substr(0, equals))] =
        absl::StripAsciiWhitespace(line.substr(equals + 1));
  }
  const auto expected = [&](const char* key, const char* kind) {
    return Error(KVF_UNSUPPORTED, key, " must be ", kind, ", and is ",
                 values[key].empty() ? "missing" : Quoted(values[key]));
  };

  BackendDescription described;
  described.summary = Printable(values["summary"]);
  if (described.summary.empty()) return expected("summary", "a line of text");
  if (!absl::SimpleAtoi(values["preference"], &described.preference))
    return expected("preference", "a whole number");
  for (const auto& [key, flag] :
       {std::pair("reaches_other_hosts", &described.reaches_other_hosts),
        std::pair("can_use_rdma", &described.can_use_rdma)}) {
    if (!absl::SimpleAtob(values[key], flag))
      return expected(key, "true or false");
  }
  if (const char* key = "uses_agents_port";
      values.contains(key) &&
      !absl::SimpleAtob(values[key], &described.uses_agents_port))
    return expected(key, "true or false");
  described.library = Printable(values["library"]);
  if (!values["remedy"].empty()) described.remedy = Printable(values["remedy"]);
  for (const auto& [key, words] :
       {std::pair("signal_handlers_from", &described.signal_handlers_from),
        std::pair("preferred_for_drivers", &described.preferred_for_drivers),
        std::pair("device_variables", &described.device_variables)}) {
    *words =
        absl::StrSplit(values[key], absl::ByAnyChar(" \t"), absl::SkipEmpty());
  }
  return described;
}

}  // namespace kvf
