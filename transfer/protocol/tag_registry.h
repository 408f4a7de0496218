#ifndef KVFERRY_TRANSFER_PROTOCOL_TAG_REGISTRY_H_
#define KVFERRY_TRANSFER_PROTOCOL_TAG_REGISTRY_H_

#include <cstdint>
#include <memory>

#include "transfer/base/hash_map.h"

namespace kvf {

// The tags that a receive is posted for, or that a late chunk may still carry.
// It outlives its claims.
class TagRegistry {
 public:
  using Claim = std::shared_ptr<const void>;

  // Null on a collision. The tag is taken until the claim's last copy goes.
  Claim TryClaim(uint64_t tag) {
    if (!tags_.insert(tag).second) return nullptr;
    return {this, [tag](TagRegistry* registry) { registry->tags_.erase(tag); }};
  }

 private:
  HashSet<uint64_t> tags_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_TAG_REGISTRY_H_
