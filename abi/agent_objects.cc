#include "abi/agent_objects.h"

#include <mutex>

namespace kvf {

absl::Status CheckWritable(AgentObject& parent, const RegionTable& regions,
                           kvf_memory memory,
                           absl::FunctionRef<std::vector<Extent>()> used) {
  std::vector<Extent> unchecked;
  for (const auto& [id, region] : regions) {
    if (!region.known_writable)
      unchecked.push_back({region.address, region.length});
  }
  if (unchecked.empty()) return absl::OkStatus();
  Agent& agent = parent.node->agent();
  if (!agent.CheckWritable(memory, unchecked).ok())
    return agent.CheckWritable(memory, used());
  const std::lock_guard lock(parent.mutex);
  for (const auto& [id, region] : regions) {
    if (const auto found = parent.regions.find(id);
        found != parent.regions.end())
      found->second.known_writable = true;
  }
  return absl::OkStatus();
}

}  // namespace kvf
