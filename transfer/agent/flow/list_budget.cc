#include "transfer/agent/flow/list_budget.h"

namespace kvf {

void ListBudget::Add(FlowId id, Incarnation peer, uint64_t bytes) {
  waiting_[id] = {peer, bytes};
  may_admit_ = true;
}

void ListBudget::Remove(FlowId id) noexcept {
  may_admit_ |= waiting_.erase(id) > 0;
  const auto admitted = admitted_.extract(id);
  if (!admitted) return;
  const auto [peer, bytes] = admitted.mapped();
  const auto used = used_by_.find(peer);
  if ((used->second -= bytes) == 0) used_by_.erase(used);
  used_ -= bytes;
  may_admit_ = true;
}

std::optional<FlowId> ListBudget::AdmitNext() {
  if (!may_admit_) return std::nullopt;
  for (const auto& entry : waiting_) {
    const auto [id, claim] = entry;
    const auto own = used_by_.find(claim.peer);
    if (own != used_by_.end() && own->second + claim.bytes > bytes_ / 2)
      continue;
    if (used_ > 0 && used_ + claim.bytes > bytes_) break;
    used_by_[claim.peer] += claim.bytes;
    used_ += claim.bytes;
    admitted_.insert(waiting_.extract(id));
    return id;
  }
  may_admit_ = false;
  return std::nullopt;
}

}  // namespace kvf
