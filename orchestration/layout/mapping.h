// Decides which sending rank supplies each of a receiving rank's layers and
// heads.
#ifndef KVFERRY_ORCHESTRATION_LAYOUT_MAPPING_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_MAPPING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "orchestration/layout/cache.h"
#include "orchestration/layout/part.h"

namespace kvf {

// The parts to ask of each sender, in the senders' order. Where several hold a
// head, `spread` picks one. What cannot be converted is KVF_MISMATCH. `tokens`
// is the length of the whole request.
absl::StatusOr<std::vector<std::vector<Part>>> PlanRequest(
    const Cache& cache, std::span<const BlockTable> tables, uint64_t tokens,
    std::span<const RankLayout* const> senders, uint64_t spread);

// Whether this rank can supply a part that a peer asked for.
absl::Status CheckPart(const Cache& cache, std::span<const BlockTable> tables,
                       const Part& part);
// The share of that which needs the tables, for a box of a part that has passed
// the rest. With no tables CheckPart leaves it out.
absl::Status CheckHeld(const Cache& cache, std::span<const BlockTable> tables,
                       const Part& part, Range wanted);
// Whether a rank that counts fewer tokens than this one may have the part.
absl::Status CheckShorterRequest(const Cache& cache, const Part& part);

// Names the field and both values.
template <typename Value>
absl::Status Mismatch(std::string_view field, const Value& sender,
                      const Value& receiver) {
  return Error(KVF_MISMATCH, field, " differs: the sender has ", sender,
               " and the receiver has ", receiver);
}

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_MAPPING_H_
