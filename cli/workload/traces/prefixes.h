#ifndef KVFERRY_CLI_WORKLOAD_TRACES_PREFIXES_H_
#define KVFERRY_CLI_WORKLOAD_TRACES_PREFIXES_H_

#include <cstdint>

#include "cli/workload/trace.h"

namespace kvf::cli {

// Sets each request's `prefix_tokens`, as a cache that evicts nothing would
// find them. If `block_tokens` is 0, the size of a hash's block is what the
// trace states, or else what its lengths and counts of hashes imply. Throws
// UsageError if a request has no hashes, or if the size cannot be told.
void FindPrefixes(Trace& trace, uint64_t block_tokens);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_TRACES_PREFIXES_H_
