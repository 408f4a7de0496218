#include "cli/html/page_file.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "cli/html/markup.h"
#include "cli/support/error.h"
#include "cli/support/text.h"

namespace kvf::cli::html {

void CheckPageFile(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::is_directory(path, ignored))
    throw UsageError(Cat("--html: ", Quoted(path), " is a folder"));
  const fs::path target = fs::exists(path, ignored)
                              ? fs::path(path)
                              : fs::absolute(path).parent_path();
  if (access(target.c_str(), W_OK) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw UsageError(Cat("--html: cannot write ", Quoted(path), ": ", cause));
  }
  if (!fs::is_regular_file(path, ignored) || fs::is_empty(path, ignored))
    return;
  std::string head(kFirstLines.size(), '\0');
  std::ifstream(path).read(head.data(), std::ssize(head));
  if (head != kFirstLines)
    throw UsageError(
        Cat("--html: ", Quoted(path), " exists, and is not an earlier report"));
}

bool WritePageFile(const std::string& path, std::string_view page) {
  std::ofstream file(path);
  file << page;
  file.close();
  return file.good();
}

}  // namespace kvf::cli::html
