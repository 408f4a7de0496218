#ifndef KVFERRY_TRANSFER_PLAN_GRANTED_RANGES_H_
#define KVFERRY_TRANSFER_PLAN_GRANTED_RANGES_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "transfer/base/status.h"
#include "transfer/plan/copy_list.h"
#include "transfer/plan/resolve.h"

namespace kvf {

// The bytes that a grant covers. Immutable, so any thread may check against it.
class GrantedRanges {
 public:
  static absl::StatusOr<GrantedRanges> Create(std::span<const kvf_span> spans,
                                              const RegionTable& regions);

  // Resolves a destination, if it lies wholly inside and names no byte twice.
  absl::StatusOr<CopyList> Admit(const kvf_list& destination) const;
  // Takes no more heap than DecodedBytesBound.
  absl::StatusOr<CopyList> Admit(const PackedView& destination) const;
  // The same for the source of a read, which may name a byte twice.
  absl::StatusOr<CopyList> AdmitSource(const PackedView& source) const;

  const RegionTable& regions() const { return regions_; }
  const std::vector<Extent>& extents() const { return extents_; }
  kvf_memory memory() const { return memory_; }

 private:
  absl::StatusOr<CopyList> AdmitResolved(absl::StatusOr<CopyList> list) const;
  bool Covers(uint64_t address, uint64_t length) const;
  absl::Status CheckInside(const CopyList& list) const;
  absl::Status NotCovered(uint64_t address, uint64_t length) const;

  RegionTable regions_;
  kvf_memory memory_{};
  std::vector<Extent> extents_;  // Sorted, with gaps between them.
};

// In the terms that its caller used, which reveal no address.
std::string DescribeAddress(const RegionTable& regions, uint64_t address);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_GRANTED_RANGES_H_
