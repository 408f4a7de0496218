#include "cli/workload/files/csv.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "cli/support/error.h"
#include "cli/support/text.h"
#include "cli/workload/traces/fields.h"
#include "cli/workload/traces/formats.h"

namespace kvf::cli {
namespace {

std::string_view FirstLine(std::string_view text) {
  return text.substr(0, text.find('\n'));
}

void DropLine(std::string_view& text, size_t& line) {
  text.remove_prefix(std::min(FirstLine(text).size() + 1, text.size()));
  ++line;
}

// A spreadsheet's error in a row's first cell must not hide the row.
bool BeginsWithComment(std::string_view text) {
  constexpr std::string_view kErrors[] = {
      "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
  if (text.starts_with("```")) return true;
  return text.starts_with('#') &&
         std::ranges::none_of(kErrors, [&](std::string_view error) {
           return text.starts_with(error);
         });
}

struct Header {
  char separator = ',';
  std::vector<std::string> names;
  Columns columns;
  size_t length = 0;  // Its column.
};

std::optional<Header> ReadHeader(std::string_view text, size_t line,
                                 const TraceOptions& options) {
  for (const char separator : {',', ';', '\t', '|'}) {
    std::vector<std::string> names = ParseCsvRow(text, separator).cells;
    const Columns columns = FindColumns(names, options, line);
    // With the wrong separator, "ContextTokens;" would pass for one name.
    if (columns.length &&
        names[*columns.length].find_first_of(";\t|") == std::string::npos) {
      return Header{separator, std::move(names), columns, *columns.length};
    }
  }
  return std::nullopt;
}

// Whether the row that `text` begins with has a number where its length
// belongs.
bool BeginsWithRow(std::string_view text, const Header& header) {
  const std::vector<std::string> cells =
      ParseCsvRow(text, header.separator).cells;
  return cells.size() > header.length && !cells[header.length].empty() &&
         absl::ascii_isdigit(cells[header.length].front());
}

// A title such as "Prompt tokens, by hour" would pass for a header, so the
// header is the last such line before the first row.
Header TakeHeader(std::string_view& text, size_t& line,
                  const TraceOptions& options) {
  const std::string_view first = FirstLine(Trim(text));
  std::optional<Header> header;
  std::string_view rest = text;
  for (size_t next = line; !rest.empty() && next <= kMostLinesAboveHeader &&
                           !(header && BeginsWithRow(rest, *header));) {
    const bool is_note = header && BeginsWithComment(rest);
    std::optional<Header> later =
        is_note ? std::nullopt : ReadHeader(FirstLine(rest), next, options);
    DropLine(rest, next);
    if (!later) continue;
    header = std::move(later);
    text = rest;
    line = next;
  }
  if (header) return *std::move(header);
  throw UsageError(Cat("it is not JSON lines, and its first ",
                       kMostLinesAboveHeader, " lines have ", NoLength(options),
                       "; it begins ", Quoted(first)));
}

// From a list as Python prints one: [1, 2] or ['a', 'b'].
std::vector<uint64_t> ReadHashes(std::string_view cell, size_t line) {
  std::vector<uint64_t> hashes;
  for (const std::string_view hash : absl::StrSplit(
           cell, absl::ByAnyChar("[](),;|' \n"), absl::SkipEmpty())) {
    hashes.push_back(ParseHash(hash, line));
  }
  return hashes;
}

TraceRequest ReadRequest(CsvRow row, size_t line, const Header& header,
                         const TraceOptions& options) {
  // In a row that is shifted or cut short, the length itself may be wrong.
  const size_t width = header.names.size();
  if (row.cells.size() > width ||
      row.width < std::min(width, header.length + 2)) {
    RefuseLine(line, Cat("it has ", row.cells.size(),
                         " values, and the header has ", width));
  }
  constexpr std::string_view kSummaries[] = {"average", "grandtotal", "mean",
                                             "sum",     "total",      "totals"};
  if (std::ranges::count(kSummaries, FoldName(row.cells.front())) > 0)
    RefuseLine(line,
               Cat(Quoted(row.cells.front()),
                   " begins a summary, and not a request; delete the row"));
  row.cells.resize(width);
  const auto count = [&](size_t column) {
    return ParseTokenCount(header.names[column], row.cells[column], line,
                           header.separator != ',');
  };
  const Columns& columns = header.columns;
  TraceRequest request{line};
  if (columns.time) {
    request.time = row.cells[*columns.time];
    // This tells a request from a row of totals.
    if (request.time.find_first_of("0123456789") == std::string::npos) {
      RefuseLine(line, Cat(header.names[*columns.time], " is ",
                           Quoted(request.time), ", which is not a time"));
    }
  }
  request.tokens = count(header.length);
  if (options.prefix_cache && columns.hashes) {
    request.hashes = ReadHashes(row.cells[*columns.hashes], line);
    if (columns.hash_block_tokens) {
      request.hash_block_tokens = count(*columns.hash_block_tokens);
    }
  }
  return request;
}

}  // namespace

bool IsCsvHeader(std::string_view line, const TraceOptions& options) {
  try {
    return ReadHeader(line, 0, options).has_value();
  } catch (const UsageError&) {
    return true;  // Reading it in earnest will say what is wrong with it.
  }
}

Trace ParseCsvTrace(std::string_view text, const TraceOptions& options) {
  size_t line = 1;
  const Header header = TakeHeader(text, line, options);
  // BurstGPT logs a request that failed as one of no tokens.
  const bool logs_failures =
      FoldName(header.names[header.length]) == "requesttokens";
  size_t failures = 0;
  size_t rows_in_comments = 0;
  Trace trace;
  while (!text.empty() && trace.requests.size() < options.limit) {
    if (BeginsWithComment(text)) {
      if (header.length > 0 && BeginsWithRow(FirstLine(text), header))
        ++rows_in_comments;
      DropLine(text, line);
      continue;
    }
    CsvRow row = ParseCsvRow(text, header.separator);
    if (row.open_quote) RefuseLine(line, "a quote is never closed");
    const size_t first_line = line;
    line += std::ranges::count(text.substr(0, row.length), '\n');
    text.remove_prefix(row.length);
    // Files that were joined repeat the header.
    if (row.cells.empty() || row.cells == header.names) continue;
    TraceRequest request =
        ReadRequest(std::move(row), first_line, header, options);
    if (logs_failures && request.tokens == 0) {
      ++failures;
    } else {
      trace.requests.push_back(std::move(request));
    }
  }
  if (rows_in_comments > 0) {
    trace.notes.push_back(
        Cat("rows that begin with # are comments, and are left out: ",
            Grouped(rows_in_comments)));
  }
  if (failures > 0) {
    trace.notes.push_back(
        Cat("rows of 0 tokens are requests that failed, and are left out: ",
            Grouped(failures)));
  }
  return trace;
}

}  // namespace kvf::cli
