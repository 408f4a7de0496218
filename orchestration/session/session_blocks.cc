#include "orchestration/session/session_blocks.h"

#include "orchestration/layout/box_list.h"

namespace kvf {

ListJob SessionBlocks::JobFor(std::vector<std::pair<Part, Box>> boxes) const {
  uint64_t steps = 0;
  for (const auto& [part, box] : boxes) steps += StepsOfBox(*cache_, part, box);
  return {steps, [blocks = *this, boxes = std::move(boxes)]() -> PlannedList {
            std::vector<Pattern> patterns;
            for (const auto& [part, box] : boxes)
              AppendBox(blocks.cache(), blocks.tables(), part, box, patterns);
            return std::make_shared<const CopyList>(blocks.cache().memory(),
                                                    std::vector<Extent>(),
                                                    std::move(patterns));
          }};
}

}  // namespace kvf
