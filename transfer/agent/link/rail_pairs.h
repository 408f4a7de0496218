#ifndef KVFERRY_TRANSFER_AGENT_LINK_RAIL_PAIRS_H_
#define KVFERRY_TRANSFER_AGENT_LINK_RAIL_PAIRS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "transfer/protocol/agent_info.h"

namespace kvf {

// The two ends of a rail, as indices into each side's AgentInfo::backends.
struct RailPair {
  size_t ours;
  size_t theirs;

  bool operator==(const RailPair&) const = default;
};

// Pairs two agents' devices of one backend, so that every device that can be
// has a rail. Devices on one network are paired first. Both sides get the same
// list. Without Feature::kRails, only the first device of each counts.
std::vector<RailPair> PairRails(const AgentInfo& self, const AgentInfo& peer,
                                const std::string& backend,
                                absl::FunctionRef<bool(RailPair)> reaches);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_RAIL_PAIRS_H_
