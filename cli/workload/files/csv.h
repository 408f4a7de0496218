#ifndef KVFERRY_CLI_WORKLOAD_FILES_CSV_H_
#define KVFERRY_CLI_WORKLOAD_FILES_CSV_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kvf::cli {

struct CsvRow {
  // Trimmed, without their quotes, and without the empty ones at the end.
  std::vector<std::string> cells;
  size_t width = 0;  // With those.
  bool open_quote = false;
  size_t length = 0;  // In the text, with the line's end.
};

// The row that `text` begins with. A quoted cell may hold several lines.
CsvRow ParseCsvRow(std::string_view text, char separator);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_FILES_CSV_H_
