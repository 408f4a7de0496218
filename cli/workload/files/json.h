#ifndef KVFERRY_CLI_WORKLOAD_FILES_JSON_H_
#define KVFERRY_CLI_WORKLOAD_FILES_JSON_H_

#include <cstddef>
#include <optional>
#include <string_view>

#include "rapidjson/document.h"

namespace kvf::cli {

using JsonValue = rapidjson::Value;

// Parses the value that `text` begins with, and returns its length. It takes
// comments, trailing commas, and the NaN and Infinity that Python writes.
// Numbers become strings, so that one of any size keeps its digits. If
// `document` has a parse error afterwards, the length is where.
size_t ParseJson(std::string_view text, rapidjson::Document& document);

// Of a string or a number.
std::optional<std::string_view> TextOf(const JsonValue& value);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_FILES_JSON_H_
