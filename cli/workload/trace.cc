#include "cli/workload/trace.h"

#include <algorithm>

#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "cli/workload/files/text_file.h"
#include "cli/workload/traces/formats.h"
#include "cli/workload/traces/prefixes.h"

namespace kvf::cli {
namespace {

constexpr uint64_t kLargestTrace = 2 * kGiB;

bool BeginsJson(std::string_view text) {
  text = Trim(text);
  if (text.starts_with('[')) text = Trim(text.substr(1));
  return text.starts_with('{');
}

// With its titles emptied, so that its lines keep their numbers. Nothing, if a
// CSV header comes first.
std::optional<std::string> JsonIn(std::string_view text,
                                  const TraceOptions& options) {
  size_t titles = 0;
  bool after_header = false;
  for (size_t above = 0; !text.empty() && titles < kMostLinesAboveHeader;
       ++above) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::string_view words = Trim(line);
    if (!words.empty() && BeginsJson(text))
      return std::string(above, '\n') + WithoutFences(text);
    const bool comment = words.starts_with('#') || words.starts_with("//");
    // A header may begin as a comment does, but no row begins as JSON does.
    if (!words.empty() && !comment &&
        (after_header || IsCsvHeader(line, options)))
      break;
    after_header |= comment && IsCsvHeader(line, options);
    titles += words.empty() || comment ? 0 : 1;
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return std::nullopt;
}

}  // namespace

Trace ParseTrace(std::string_view bytes, const TraceOptions& options) {
  const std::string text = DecodeText(bytes);
  if (Trim(text).empty()) throw UsageError("it is empty");
  const std::optional<std::string> json = JsonIn(text, options);
  Trace trace =
      json ? ParseJsonTrace(*json, options) : ParseCsvTrace(text, options);
  if (trace.requests.empty()) throw UsageError("it holds no requests");
  if (options.prefix_cache) FindPrefixes(trace, options.hash_block_tokens);
  return trace;
}

void FindPrefixesAgain(Trace& trace, const TraceOptions& options) {
  if (options.prefix_cache) FindPrefixes(trace, options.hash_block_tokens);
}

Trace LoadTrace(const std::string& path, const TraceOptions& options) {
  try {
    return ParseTrace(ReadFile(path, kLargestTrace), options);
  } catch (const UsageError& error) {
    throw UsageError(Cat(path, ": ", error.what()));
  }
}

}  // namespace kvf::cli
