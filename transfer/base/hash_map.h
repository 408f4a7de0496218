#ifndef KVFERRY_TRANSFER_BASE_HASH_MAP_H_
#define KVFERRY_TRANSFER_BASE_HASH_MAP_H_

#include <unordered_map>
#include <unordered_set>

#include "absl/container/hash_container_defaults.h"

namespace kvf {

// Abseil's own tables cannot even be destroyed once they have failed to grow,
// and a rank that runs out of heap must not take its process with it.
template <typename Key, typename Value>
using HashMap =
    std::unordered_map<Key, Value, absl::DefaultHashContainerHash<Key>,
                       absl::DefaultHashContainerEq<Key>>;

template <typename Key>
using HashSet = std::unordered_set<Key, absl::DefaultHashContainerHash<Key>,
                                   absl::DefaultHashContainerEq<Key>>;

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_HASH_MAP_H_
