#ifndef KVFERRY_CLI_WORKLOAD_READER_TESTING_H_
#define KVFERRY_CLI_WORKLOAD_READER_TESTING_H_

#include <string>
#include <string_view>

#include "cli/support/error.h"

namespace kvf::cli {

template <typename Reader>
std::string Refusal(Reader read) {
  try {
    read();
  } catch (const UsageError& error) {
    return error.what();
  }
  return "accepted";
}

inline std::string Utf16(std::string_view ascii, bool big_endian) {
  std::string wide = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : ascii) {
    wide += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  }
  return wide;
}

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_READER_TESTING_H_
