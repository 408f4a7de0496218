#include <algorithm>
#include <map>
#include <string>

#include "cli/support/text.h"
#include "cli/workload/files/json.h"
#include "cli/workload/traces/fields.h"
#include "cli/workload/traces/formats.h"

namespace kvf::cli {
namespace {

std::vector<uint64_t> ReadHashes(const std::string& key, const JsonValue& list,
                                 size_t line) {
  const auto refuse = [&] {
    RefuseLine(line, Cat(Quoted(key), " is not a list of numbers or strings"));
  };
  if (!list.IsArray()) refuse();
  std::vector<uint64_t> hashes;
  hashes.reserve(list.Size());
  for (const JsonValue& element : list.GetArray()) {
    if (!element.IsString()) refuse();
    hashes.push_back(ParseHash(TextOf(element).value_or(""), line));
  }
  return hashes;
}

TraceRequest ReadRequest(const JsonValue& object, size_t line,
                         const TraceOptions& options) {
  std::map<std::string_view, const JsonValue*> members;
  for (const auto& member : object.GetObject()) {
    // As in Python, the last of two equal keys counts.
    members[TextOf(member.name).value_or("")] = &member.value;
  }
  std::vector<std::string> keys;
  std::vector<const JsonValue*> values;
  for (const auto& [key, value] : members) {
    if (value->IsNull()) continue;
    keys.emplace_back(key);
    values.push_back(value);
  }
  const auto count = [&](size_t i) {
    if (!values[i]->IsString()) {
      RefuseLine(line, Cat(Quoted(keys[i]), " is not a number"));
    }
    return ParseTokenCount(keys[i], TextOf(*values[i]).value_or(""), line,
                           /*comma_may_be_decimal=*/false);
  };
  const Columns columns = FindColumns(keys, options, line);
  if (!columns.length) RefuseLine(line, Cat("it has ", NoLength(options)));
  TraceRequest request{line, count(*columns.length)};
  if (columns.time) request.time = TextOf(*values[*columns.time]).value_or("");
  if (options.prefix_cache && columns.hashes) {
    request.hashes =
        ReadHashes(keys[*columns.hashes], *values[*columns.hashes], line);
    if (columns.hash_block_tokens) {
      request.hash_block_tokens = count(*columns.hash_block_tokens);
    }
  }
  return request;
}

}  // namespace

// Goes by objects rather than lines, so an array or an indented file reads too.
Trace ParseJsonTrace(std::string_view text, const TraceOptions& options) {
  Trace trace;
  size_t line = 1;
  const bool in_array = Trim(text).starts_with('[');
  const std::string_view between = in_array ? " \t\n,[]" : " \t\n,";
  while (!text.empty() && trace.requests.size() < options.limit) {
    size_t length = 1;
    if (text.starts_with('#') || text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (between.find(text.front()) == std::string_view::npos) {
      rapidjson::Document object;
      length = ParseJson(text, object);
      if (object.HasParseError() || !object.IsObject()) {
        RefuseLine(line, Cat("it is not a JSON object: ",
                             Quoted(text.substr(0, text.find('\n')))));
      }
      trace.requests.push_back(ReadRequest(object, line, options));
    }
    line += std::ranges::count(text.substr(0, length), '\n');
    text.remove_prefix(length);
  }
  return trace;
}

}  // namespace kvf::cli
