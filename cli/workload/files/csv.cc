#include "cli/workload/files/csv.h"

#include <algorithm>

#include "boost/token_functions.hpp"
#include "cli/support/text.h"

namespace kvf::cli {

CsvRow ParseCsvRow(std::string_view text, char separator) {
  CsvRow row;
  const auto* next = text.begin();
  do {
    const auto* const start = std::find_if(next, text.end(), [&](char c) {
      return c == separator || (c != ' ' && c != '\t');
    });
    // A quote inside a cell, as in 5" disk, is an ordinary character.
    const bool quoted = start != text.end() && *start == '"';
    std::string cell;
    boost::escaped_list_separator<char>(
        "", {separator, '\n'}, quoted ? "\"" : "")(next, text.end(), cell);
    row.open_quote = quoted && std::count(start, next, '"') % 2 != 0;
    row.cells.emplace_back(Trim(cell));
  } while (next != text.end() && next[-1] == separator);
  row.length = next - text.begin();
  row.width = row.cells.size() +
              (text.substr(0, row.length).ends_with(separator) ? 1 : 0);
  while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  return row;
}

}  // namespace kvf::cli
