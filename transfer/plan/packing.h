// A descriptor list as it travels. docs/protocol.md has the format.
#ifndef KVFERRY_TRANSFER_PLAN_PACKING_H_
#define KVFERRY_TRANSFER_PLAN_PACKING_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "transfer/base/status.h"
#include "transfer/plan/copy_list.h"
#include "transfer/plan/measure.h"

namespace kvf {

struct PackedList {
  std::string bytes;
  // Bounds the memory that decoding and checking take: see DecodedBytesBound.
  uint64_t weight = 0;
};

inline constexpr uint64_t kBytesPerWeight = 64;

// The most heap that decoding and admitting a list of this announced size and
// weight can take at once, whatever its bytes hold. It includes the CopyList
// that results, but not the packed bytes themselves.
uint64_t DecodedBytesBound(uint64_t packed_bytes, uint64_t weight);

// Joins adjacent spans on the way.
PackedList Pack(const kvf_list& list);

// A short list of strided descriptors can still take long to check.
bool HasStrided(std::string_view packed);

// A packed list that is known to be well formed. It points at the packed bytes
// and decodes them as it is walked, so it takes no memory of its own.
class PackedView {
 public:
  // `packed` comes from a peer. A list heavier than `max_weight` is refused.
  static absl::StatusOr<PackedView> From(std::string_view packed,
                                         uint64_t max_weight);

  const ListSize& size() const { return size_; }
  uint64_t span_count() const { return span_count_; }
  const PackedView& view() const { return *this; }

  // Each stops at the visitor's first error. Spans come a batch at a time, and
  // a strided descriptor comes with the owner of its offsets.
  absl::Status ForSpans(
      absl::FunctionRef<absl::Status(std::span<const kvf_span>)> visit) const;
  absl::Status ForStrided(
      absl::FunctionRef<absl::Status(const kvf_strided&, const SharedOffsets&)>
          visit) const;

 private:
  PackedView() = default;

  std::string_view strided_;
  std::string_view spans_;
  ListSize size_;
  uint64_t span_count_ = 0;
};

using UnpackedList = PackedView;

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_PACKING_H_
