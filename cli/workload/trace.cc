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

bool LooksLikeJson(std::string_view text) {
  for (text = Trim(text); text.starts_with('#') || text.starts_with("//");) {
    text = Trim(text.substr(std::min(text.find('\n'), text.size())));
  }
  if (text.starts_with('[')) text = Trim(text.substr(1));
  return text.starts_with('{');
}

}  // namespace

Trace ParseTrace(std::string_view bytes, const TraceOptions& options) {
  const std::string text = DecodeText(bytes);
  if (Trim(text).empty()) throw UsageError("it is empty");
  Trace trace = LooksLikeJson(text) ? ParseJsonTrace(text, options)
                                    : ParseCsvTrace(text, options);
  if (trace.requests.empty()) throw UsageError("it holds no requests");
  if (options.prefix_cache) FindPrefixes(trace, options.hash_block_tokens);
  return trace;
}

Trace LoadTrace(const std::string& path, const TraceOptions& options) {
  try {
    return ParseTrace(ReadFile(path, kLargestTrace), options);
  } catch (const UsageError& error) {
    throw UsageError(Cat(path, ": ", error.what()));
  }
}

}  // namespace kvf::cli
