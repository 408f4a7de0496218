#ifndef KVFERRY_ORCHESTRATION_LAYOUT_BOX_LIST_H_
#define KVFERRY_ORCHESTRATION_LAYOUT_BOX_LIST_H_

#include <span>
#include <vector>

#include "orchestration/layout/cache.h"
#include "orchestration/layout/part.h"
#include "transfer/plan/copy_list.h"

namespace kvf {

// Appends this rank's side of a box: a few patterns a plane, which share
// offsets with one entry a block. `box` lies inside `part`, which this rank
// holds.
void AppendBox(const Cache& cache, std::span<const BlockTable> tables,
               Role role, const Part& part, const Box& box,
               std::vector<Pattern>& patterns);

// Appends the box's segments, in step with AppendBox. `segments` ends with the
// mark of the end, before and after. Refuses elements that a chunk could split.
absl::Status AppendSegments(const Cache& cache, Role role, const Part& part,
                            const Box& box, std::vector<Segment>& segments);

// About how many offsets and patterns AppendBox would make.
uint64_t StepsOfBox(const Cache& cache, const Part& part, const Box& box);

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_LAYOUT_BOX_LIST_H_
