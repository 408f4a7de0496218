#ifndef KVFERRY_CLI_WORKLOAD_TRACE_H_
#define KVFERRY_CLI_WORKLOAD_TRACE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kvf::cli {

struct TraceOptions {
  size_t limit = SIZE_MAX;  // Of requests.
  // The column or key with the prompt's length, if its name is not a usual one.
  std::string length_column;
  // Whether to find each request's `prefix_tokens`.
  bool prefix_cache = false;
  // The tokens that one hash stands for. With 0, the trace tells.
  uint64_t hash_block_tokens = 0;
};

struct TraceRequest {
  size_t line = 0;
  uint64_t tokens = 0;
  // The leading tokens that an earlier request had too.
  uint64_t prefix_tokens = 0;
  // When it came, as the trace spells that. Empty if the trace does not say.
  std::string time;
  // One for each block of the prompt, and the block's size if the trace has it.
  std::optional<std::vector<uint64_t>> hashes;
  uint64_t hash_block_tokens = 0;
};

struct Trace {
  std::vector<TraceRequest> requests;
  // How it was read, where the user could not tell: one sentence each.
  std::vector<std::string> notes;
};

// Reads JSON lines or CSV; the contents tell which. Takes any bytes. Throws
// only UsageError, which names the line at fault, or says that there is no
// request.
Trace ParseTrace(std::string_view bytes, const TraceOptions& options = {});

// Likewise for a file, which may be gzip, or for standard input if it is "-".
Trace LoadTrace(const std::string& path, const TraceOptions& options = {});

// For after the requests have been put in another order.
void FindPrefixesAgain(Trace& trace, const TraceOptions& options);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_TRACE_H_
