#ifndef KVFERRY_CLI_WORKLOAD_CONFIG_CONFIG_H_
#define KVFERRY_CLI_WORKLOAD_CONFIG_CONFIG_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/workload/files/json.h"

namespace kvf::cli {

// Typed reading of an object in a model's config. A null counts as absent. A
// value of the wrong type, or a required one that is absent, is a UsageError
// that names the key. The JSON must outlive this.
class Config {
 public:
  // A key's usual name, then what some families call it.
  using Names = std::initializer_list<std::string_view>;

  // Anything but an object has no keys.
  explicit Config(const JsonValue* object = nullptr);

  // For the keys that this one lacks, `other` answers.
  Config Over(const Config& other) const;

  bool Has(Names names) const { return Find(names) != nullptr; }
  std::optional<bool> Flag(std::string_view name) const;
  std::optional<std::string_view> Text(Names names) const;
  std::optional<uint32_t> FindCount(Names names, uint32_t least = 1) const;
  uint32_t Count(Names names, uint32_t least = 1) const;
  Config Object(Names names) const;

  // These are empty if the key is absent.
  std::vector<uint32_t> Numbers(Names names) const;
  std::vector<std::string_view> Texts(Names names) const;
  std::vector<Config> Objects(Names names) const;

  // Those whose values are not null, false, 0 or empty.
  std::vector<std::string_view> KeysInUse() const;

 private:
  const JsonValue* Find(Names names) const;
  std::vector<const JsonValue*> List(Names names) const;

  std::vector<const JsonValue*> objects_;  // The first outranks the rest.
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_CONFIG_CONFIG_H_
