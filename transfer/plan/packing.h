// A descriptor list as it travels. docs/protocol.md has the format.
#ifndef KVFERRY_TRANSFER_PLAN_PACKING_H_
#define KVFERRY_TRANSFER_PLAN_PACKING_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "transfer/base/status.h"

namespace kvf {

struct PackedList {
  std::string bytes;
  // Bounds the memory that unpacking and checking take: see kBytesPerWeight.
  uint64_t weight = 0;
};

inline constexpr uint64_t kBytesPerWeight = 64;

// The most heap that unpacking and admitting a list of this announced size and
// weight can take at once, whatever its bytes hold. It includes the CopyList
// that results, but not the packed bytes themselves.
uint64_t DecodedBytesBound(uint64_t packed_bytes, uint64_t weight);

// Joins adjacent spans on the way.
PackedList Pack(const kvf_list& list);

// A short list of strided descriptors can still take long to check.
bool HasStrided(std::string_view packed);

class UnpackedList {
 public:
  // `packed` comes from a peer. A list heavier than `max_weight` is refused.
  static absl::StatusOr<UnpackedList> From(std::string_view packed,
                                           uint64_t max_weight);

  UnpackedList(UnpackedList&&) = default;
  UnpackedList& operator=(UnpackedList&&) = default;

  kvf_list view() const {
    return {spans_.data(), spans_.size(), strided_.data(), strided_.size()};
  }

 private:
  UnpackedList() = default;

  std::vector<kvf_span> spans_;
  std::vector<kvf_strided> strided_;  // These point into `offsets_`.
  std::vector<std::vector<uint64_t>> offsets_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_PACKING_H_
