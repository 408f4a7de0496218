#include "cli/workload/files/json.h"

#include "rapidjson/memorystream.h"

namespace kvf::cli {

size_t ParseJson(std::string_view text, rapidjson::Document& document) {
  // Iterative, so that deep nesting cannot overflow the stack.
  constexpr unsigned kFlags =
      rapidjson::kParseIterativeFlag | rapidjson::kParseStopWhenDoneFlag |
      rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
      rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag;
  rapidjson::MemoryStream stream(text.data(), text.size());
  document.ParseStream<kFlags, rapidjson::UTF8<>>(stream);
  return document.HasParseError() ? document.GetErrorOffset() : stream.Tell();
}

std::optional<std::string_view> TextOf(const JsonValue& value) {
  if (!value.IsString()) return std::nullopt;
  return std::string_view(value.GetString(), value.GetStringLength());
}

}  // namespace kvf::cli
