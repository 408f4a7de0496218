// For tests: what a list means, worked out naively, one byte at a time.

#ifndef KVFERRY_TRANSFER_PLAN_BYTE_MODEL_H_
#define KVFERRY_TRANSFER_PLAN_BYTE_MODEL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "transfer/plan/copy_list.h"
#include "transfer/plan/resolve.h"

namespace kvf {

using Addresses = std::vector<uint64_t>;

// Each byte's address, in order. Nothing if the list leaves its regions.
std::optional<Addresses> AddressesOf(const kvf_list& list,
                                     const RegionTable& regions);
Addresses AddressesOf(const CopyList& list);

// A packed list as the arrays that were packed.
class DecodedList {
 public:
  explicit DecodedList(const PackedView& packed);

  kvf_list view() const {
    return {spans_.data(), spans_.size(), strided_.data(), strided_.size()};
  }

 private:
  std::vector<kvf_span> spans_;
  std::vector<kvf_strided> strided_;  // These point into `offsets_`.
  std::vector<SharedOffsets> offsets_;
};

bool HasRepeat(Addresses addresses);
bool AllAmong(const Addresses& addresses, Addresses allowed);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_BYTE_MODEL_H_
