#ifndef KVFERRY_CLI_HTML_MARKUP_H_
#define KVFERRY_CLI_HTML_MARKUP_H_

#include <string>
#include <string_view>
#include <vector>

namespace kvf::cli::html {

// Every page begins so.
inline constexpr std::string_view kFirstLines =
    "<!DOCTYPE html>\n<html lang=\"en\" data-generator=\"kvferry\">\n";

// Makes any text safe between tags, and in a quoted attribute.
std::string Escaped(std::string_view text);

// The first row is the heading. Cells are plain text.
std::string Table(const std::vector<std::vector<std::string>>& rows);

// A whole page around `body`, which is markup. It follows the reader's light or
// dark theme, and its policy forbids scripts and all fetches.
std::string Page(std::string_view title, std::string_view body);

}  // namespace kvf::cli::html

#endif  // KVFERRY_CLI_HTML_MARKUP_H_
