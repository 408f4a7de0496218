#ifndef KVFERRY_CLI_WORKLOAD_TRACES_FORMATS_H_
#define KVFERRY_CLI_WORKLOAD_TRACES_FORMATS_H_

#include <cstddef>
#include <string_view>

#include "cli/workload/trace.h"

// The parts of ParseTrace. They take decoded text.
namespace kvf::cli {

// Titles and notes may stand above the header, or above JSON.
inline constexpr size_t kMostLinesAboveHeader = 100;

bool IsCsvHeader(std::string_view line, const TraceOptions& options);
Trace ParseCsvTrace(std::string_view text, const TraceOptions& options);
Trace ParseJsonTrace(std::string_view text, const TraceOptions& options);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_TRACES_FORMATS_H_
