#include "cli/workload/config/config.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "cli/support/error.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

// The longest windows are of some millions of tokens.
constexpr uint32_t kLargestCount = 1 << 30;

[[noreturn]] void Refuse(std::string_view name, const JsonValue& value,
                         std::string_view wanted) {
  const std::optional<std::string_view> text = TextOf(value);
  throw UsageError(
      text ? Cat(name, " is ", Quoted(*text), ", which is not ", wanted)
           : Cat(name, " is not ", wanted));
}

uint32_t AsCount(std::string_view name, const JsonValue& value,
                 uint32_t least) {
  double count = 0;
  if (!absl::SimpleAtod(TextOf(value).value_or(""), &count) ||
      count != std::floor(count) || count < least || count > kLargestCount) {
    Refuse(name, value,
           Cat("a whole number from ", least, " to ", Grouped(kLargestCount)));
  }
  return static_cast<uint32_t>(count);
}

bool IsNull(const JsonValue& value) {
  return value.IsNull() || TextOf(value) == "NaN" ||
         TextOf(value) == "Infinity";
}

}  // namespace

Config::Config(const JsonValue* object) {
  if (object != nullptr && object->IsObject()) objects_.push_back(object);
}

Config Config::Over(const Config& other) const {
  Config both = *this;
  both.objects_.insert(both.objects_.end(), other.objects_.begin(),
                       other.objects_.end());
  return both;
}

const JsonValue* Config::Find(Names names) const {
  for (const JsonValue* object : objects_) {
    bool stated = false;
    for (const std::string_view name : names) {
      const JsonValue* found = nullptr;
      // As in Python, the last of two equal keys counts.
      for (const auto& member : object->GetObject()) {
        if (TextOf(member.name) == name) found = &member.value;
      }
      if (found != nullptr && !IsNull(*found)) return found;
      stated |= found != nullptr;
    }
    // A null turns off what a default would turn on.
    if (stated) break;
  }
  return nullptr;
}

std::optional<bool> Config::Flag(std::string_view name) const {
  const JsonValue* value = Find({name});
  if (value == nullptr) return std::nullopt;
  if (value->IsBool()) return value->GetBool();
  const std::string word = FoldName(TextOf(*value).value_or(""));
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  Refuse(name, *value, "true or false");
}

std::optional<std::string_view> Config::Text(Names names) const {
  const JsonValue* value = Find(names);
  if (value == nullptr) return std::nullopt;
  if (!value->IsString()) Refuse(*names.begin(), *value, "a string");
  return TextOf(*value);
}

std::optional<uint32_t> Config::FindCount(Names names, uint32_t least) const {
  const JsonValue* value = Find(names);
  if (value == nullptr) return std::nullopt;
  return AsCount(*names.begin(), *value, least);
}

uint32_t Config::Count(Names names, uint32_t least) const {
  if (const auto count = FindCount(names, least)) return *count;
  throw UsageError(Cat("it has no ", *names.begin()));
}

Config Config::Object(Names names) const { return Config(Find(names)); }

std::vector<const JsonValue*> Config::List(Names names) const {
  const JsonValue* list = Find(names);
  if (list == nullptr) return {};
  if (!list->IsArray()) Refuse(*names.begin(), *list, "a list");
  std::vector<const JsonValue*> values;
  for (const JsonValue& value : list->GetArray()) values.push_back(&value);
  return values;
}

std::vector<uint32_t> Config::Numbers(Names names) const {
  std::vector<uint32_t> numbers;
  for (const JsonValue* value : List(names)) {
    numbers.push_back(AsCount(Cat("an entry of ", *names.begin()), *value, 0));
  }
  return numbers;
}

std::vector<std::string_view> Config::Texts(Names names) const {
  std::vector<std::string_view> texts;
  for (const JsonValue* value : List(names)) {
    if (!value->IsString()) Refuse(*names.begin(), *value, "a list of strings");
    texts.push_back(TextOf(*value).value_or(""));
  }
  return texts;
}

std::vector<Config> Config::Objects(Names names) const {
  std::vector<Config> objects;
  for (const JsonValue* value : List(names)) objects.emplace_back(value);
  return objects;
}

std::vector<std::string_view> Config::KeysInUse() const {
  std::vector<std::string_view> keys;
  for (const JsonValue* object : objects_) {
    for (const auto& [name, value] : object->GetObject()) {
      if (IsNull(value) || value.IsFalse() || TextOf(value) == "0" ||
          (value.IsArray() && value.Empty()) ||
          (value.IsObject() && value.ObjectEmpty())) {
        continue;
      }
      keys.push_back(TextOf(name).value_or(""));
    }
  }
  return keys;
}

}  // namespace kvf::cli
