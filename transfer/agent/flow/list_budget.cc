#include "transfer/agent/flow/list_budget.h"

#include <set>

namespace kvf {

void ListBudget::Add(FlowId id, Holder holder, uint64_t bytes) {
  waiting_[id] = {holder, bytes};
  may_admit_ = true;
}

void ListBudget::Remove(FlowId id) noexcept {
  may_admit_ |= waiting_.erase(id) > 0;
  const auto admitted = admitted_.extract(id);
  if (!admitted) return;
  const auto count = admitted_of_.find(admitted.mapped().holder);
  if (--count->second == 0) admitted_of_.erase(count);
  used_ -= admitted.mapped().bytes;
  may_admit_ = true;
}

std::optional<FlowId> ListBudget::AdmitNext() {
  if (!may_admit_) return std::nullopt;
  std::set<Holder> passed_over;
  for (const auto& entry : waiting_) {
    const auto [id, claim] = entry;
    if (passed_over.contains(claim.holder)) continue;
    if (admitted_of_.contains(claim.holder) &&
        used_ + claim.bytes > bytes_ / 4) {
      passed_over.insert(claim.holder);
      continue;
    }
    if (used_ > 0 && used_ + claim.bytes > bytes_) break;
    ++admitted_of_[claim.holder];
    used_ += claim.bytes;
    admitted_.insert(waiting_.extract(id));
    return id;
  }
  may_admit_ = false;
  return std::nullopt;
}

}  // namespace kvf
