#ifndef KVFERRY_TRANSFER_PLAN_PREPARED_H_
#define KVFERRY_TRANSFER_PLAN_PREPARED_H_

// Lists of spans that are checked once, for writes to pick from by index.

#include <memory>
#include <span>
#include <vector>

#include "transfer/plan/packing.h"
#include "transfer/plan/resolve.h"

namespace kvf {

// Spans of this side's regions.
class OwnSpans {
 public:
  static absl::StatusOr<OwnSpans> From(std::span<const kvf_span> spans,
                                       const RegionTable& regions);

  const std::vector<uint64_t>& regions() const { return regions_; }
  // It ignores the selection's list.
  absl::StatusOr<std::shared_ptr<const CopyList>> Pick(
      const kvf_selection& selection) const;

 private:
  std::vector<uint64_t> regions_;
  std::vector<Extent> extents_;
  std::shared_ptr<const CopyList> whole_;
};

// Spans of a peer's regions.
class PeersSpans {
 public:
  struct Picked {
    PackedList packed;
    uint64_t bytes = 0;
  };

  static absl::StatusOr<PeersSpans> From(std::span<const kvf_span> spans);

  // It ignores the selection's list.
  absl::StatusOr<Picked> Pick(const kvf_selection& selection) const;

 private:
  std::vector<kvf_span> spans_;
  Picked whole_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_PREPARED_H_
