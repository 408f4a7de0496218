#ifndef KVFERRY_CLI_HTML_PAGE_FILE_H_
#define KVFERRY_CLI_HTML_PAGE_FILE_H_

#include <string>
#include <string_view>

namespace kvf::cli::html {

// For before a long run. Throws UsageError if the path cannot be written, or is
// a file other than an earlier page: it might be the run's own input.
void CheckPageFile(const std::string& path);

// Returns whether all of it was written.
bool WritePageFile(const std::string& path, std::string_view page);

}  // namespace kvf::cli::html

#endif  // KVFERRY_CLI_HTML_PAGE_FILE_H_
