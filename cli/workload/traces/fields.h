#ifndef KVFERRY_CLI_WORKLOAD_TRACES_FIELDS_H_
#define KVFERRY_CLI_WORKLOAD_TRACES_FIELDS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/workload/trace.h"

// What the columns of a CSV trace, or the keys of a JSON one, mean.
namespace kvf::cli {

// Where each field is among the names.
struct Columns {
  std::optional<size_t> length;
  std::optional<size_t> time;
  std::optional<size_t> hashes;
  std::optional<size_t> hash_block_tokens;
};

// Throws UsageError if two names have an equal claim to be the length.
Columns FindColumns(const std::vector<std::string>& names,
                    const TraceOptions& options, size_t line);

// "no ContextTokens column; ...", for names among which the length is not.
std::string NoLength(const TraceOptions& options);

// Reads "1234", "1234.0", "1.234e3" or "1 234". Where a comma cannot be a
// decimal mark it reads "1,234" too; "1.234" could be either, and is refused.
uint64_t ParseTokenCount(std::string_view name, std::string_view value,
                         size_t line, bool comma_may_be_decimal);

// Of a whole number of any size, or of any other word.
uint64_t ParseHash(std::string_view value, size_t line);

[[noreturn]] void RefuseLine(size_t line, std::string_view why);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_TRACES_FIELDS_H_
