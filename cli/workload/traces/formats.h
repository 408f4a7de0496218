#ifndef KVFERRY_CLI_WORKLOAD_TRACES_FORMATS_H_
#define KVFERRY_CLI_WORKLOAD_TRACES_FORMATS_H_

#include <string_view>

#include "cli/workload/trace.h"

// The parts of ParseTrace. They take decoded text.
namespace kvf::cli {

Trace ParseCsvTrace(std::string_view text, const TraceOptions& options);
Trace ParseJsonTrace(std::string_view text, const TraceOptions& options);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_TRACES_FORMATS_H_
