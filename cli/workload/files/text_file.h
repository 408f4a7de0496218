#ifndef KVFERRY_CLI_WORKLOAD_FILES_TEXT_FILE_H_
#define KVFERRY_CLI_WORKLOAD_FILES_TEXT_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace kvf::cli {

// Reads a file, or standard input for "-", and unpacks it if it is gzip.
// Throws UsageError, as when that gives more than `most_bytes`.
std::string ReadFile(const std::string& path, uint64_t most_bytes);

// Turns UTF-8, UTF-16 or UTF-32 into UTF-8 lines that end in '\n', without
// byte-order marks or no-break spaces. Any other encoding
// passes as it is, since names and numbers are ASCII. Throws UsageError for a
// binary file.
std::string DecodeText(std::string_view bytes);

// Empties the lines of Markdown's fences. Not for CSV, whose cells may have
// them.
std::string WithoutFences(std::string_view text);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_FILES_TEXT_FILE_H_
