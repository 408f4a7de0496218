#ifndef KVFERRY_TRANSFER_AGENT_FLOW_LIST_BUDGET_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_LIST_BUDGET_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "transfer/agent/flow/flow.h"

namespace kvf {

// FlowPolicy's account of the heap that peers' descriptor lists take, from
// their first byte until their write ends.
//
// A holder's first list may use the whole budget, and its further ones only
// the first quarter. So holders that are frozen or slow leave room for the
// first list of every other. First lists are admitted in order, so that a large
// one is not overtaken for ever, and one larger than the whole budget is
// admitted alone.
class ListBudget {
 public:
  // A peer's capped writes last long, so each class of its writes counts apart.
  using Holder = std::pair<Incarnation, FlowClass>;

  explicit ListBudget(uint64_t bytes) : bytes_(bytes) {}

  void Add(FlowId id, Holder holder, uint64_t bytes);
  // Whether it waits, has been admitted, or was never added.
  void Remove(FlowId id) noexcept;
  std::optional<FlowId> AdmitNext();

 private:
  struct Claim {
    Holder holder;
    uint64_t bytes;
  };

  uint64_t bytes_;
  uint64_t used_ = 0;
  std::map<FlowId, Claim> waiting_;
  std::map<FlowId, Claim> admitted_;
  std::map<Holder, size_t> admitted_of_;
  bool may_admit_ = false;  // Something has changed since the last refusal.
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_LIST_BUDGET_H_
