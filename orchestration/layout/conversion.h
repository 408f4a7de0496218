// Decides whether a part's elements are converted, and by which side.
#ifndef KVFERRY_ORCHESTRATION_LAYOUT_CONVERSION_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_CONVERSION_H_

#include <vector>

#include "orchestration/layout/cache.h"
#include "orchestration/layout/part.h"

namespace kvf {

// Whether the receiver's cache takes a sender's elements of one group.
absl::Status CheckElements(const Cache& receiver, const GroupLayout& ours,
                           const GroupLayout& theirs);

// Sets the conversions of the parts that are asked of one sender, whose groups
// have passed that check. It also orders them, so that in any write each
// converted element begins at a multiple of its size.
void PlanConversions(const Cache& receiver, const RankLayout& sender,
                     std::vector<Part>& parts);

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_CONVERSION_H_
