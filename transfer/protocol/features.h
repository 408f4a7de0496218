#ifndef KVFERRY_TRANSFER_PROTOCOL_FEATURES_H_
#define KVFERRY_TRANSFER_PROTOCOL_FEATURES_H_

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kvf {

// What an agent can do beyond the first release of its major version. A pair
// uses the features that both have. docs/protocol.md describes each.
enum class Feature : uint8_t {
  kManyWrites,
  kTagSalts,
  kRails,
  kEncryption,
  kCompression,
  kSharedDeadlines,
  kScopes,
  kMessages,
  kAlignedStaging,
  kDeviceStaging,
  kReads,
  kOffers,
  kContextParallel,
};

class Features {
 public:
  static Features All() { return Features(Bits().set()); }
  // Unknown names are ignored.
  static Features FromNames(const std::vector<std::string>& names) {
    Bits bits;
    for (size_t i = 0; i < kNames.size(); ++i)
      bits[i] = std::ranges::count(names, kNames[i]) > 0;
    return Features(bits);
  }

  Features() = default;

  bool Has(Feature feature) const {
    return bits_[static_cast<size_t>(feature)];
  }
  Features operator&(Features other) const {
    return Features(bits_ & other.bits_);
  }
  Features Without(Feature feature) const {
    return Features(Bits(bits_).reset(static_cast<size_t>(feature)));
  }
  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (size_t i = 0; i < kNames.size(); ++i) {
      if (bits_[i]) names.emplace_back(kNames[i]);
    }
    return names;
  }

 private:
  // As they are spelt on the wire, in the order of Feature.
  static constexpr std::array<std::string_view, 13> kNames = {
      "many_writes",     "tag_salts",        "rails",  "encryption",
      "compression",     "shared_deadlines", "scopes", "messages",
      "aligned_staging", "device_staging",   "reads",  "offers",
      "context_parallel"};
  using Bits = std::bitset<kNames.size()>;

  explicit Features(Bits bits) : bits_(bits) {}

  Bits bits_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_FEATURES_H_
