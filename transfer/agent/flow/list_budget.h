#ifndef KVFERRY_TRANSFER_AGENT_FLOW_LIST_BUDGET_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_LIST_BUDGET_H_

#include <cstdint>
#include <map>
#include <optional>

#include "transfer/agent/flow/flow.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// FlowPolicy's account of the heap that peers' descriptor lists take, from
// their first byte until their write ends.
//
// Lists are admitted in order, so that a large one is not overtaken for ever,
// but a peer that has half the budget waits for its own lists to end. A list
// larger than the whole budget is admitted alone.
class ListBudget {
 public:
  explicit ListBudget(uint64_t bytes) : bytes_(bytes) {}

  void Add(FlowId id, Incarnation peer, uint64_t bytes);
  // Whether it waits, has been admitted, or was never added.
  void Remove(FlowId id) noexcept;
  std::optional<FlowId> AdmitNext();

 private:
  struct Claim {
    Incarnation peer;
    uint64_t bytes;
  };

  uint64_t bytes_;
  uint64_t used_ = 0;
  std::map<FlowId, Claim> waiting_;
  std::map<FlowId, Claim> admitted_;
  HashMap<Incarnation, uint64_t> used_by_;
  bool may_admit_ = false;  // Something has changed since the last refusal.
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_LIST_BUDGET_H_
