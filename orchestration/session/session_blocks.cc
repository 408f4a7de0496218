#include "orchestration/session/session_blocks.h"

#include "orchestration/layout/box_list.h"

namespace kvf {

ListJob SessionBlocks::JobFor(Role role,
                              std::vector<std::pair<Part, Box>> boxes) const {
  uint64_t steps = 0;
  bool converts = false;
  for (const auto& [part, box] : boxes) {
    steps += StepsOfBox(*cache_, part, box);
    converts |= part.conversion && part.conversion->by == role;
  }
  auto plan = [blocks = *this, role, converts,
               boxes = std::move(boxes)]() -> PlannedList {
    const Cache& cache = blocks.cache();
    std::vector<Pattern> patterns;
    std::vector<Segment> segments(converts ? 1 : 0);
    for (const auto& [part, box] : boxes) {
      AppendBox(cache, blocks.tables(), role, part, box, patterns);
      if (converts)
        KVF_RETURN_IF_ERROR(AppendSegments(cache, role, part, box, segments));
    }
    return std::make_shared<const CopyList>(
        cache.memory(), std::vector<Extent>(), std::move(patterns),
        std::move(segments));
  };
  return {steps, std::move(plan)};
}

}  // namespace kvf
