#include "transfer/backends/tcp/receives.h"

namespace kvf::tcp {

void Receives::Post(uint64_t tag, BackendBuffer buffer, OpId op) {
  if (tag != kControlTag) {
    by_tag_[tag] = {op, buffer};
    return;
  }
  control_.Post(op, buffer);
  if (waiting_.empty()) return;
  control_.Deliver(waiting_.front());
  waiting_.pop_front();
}

void Receives::Cancel(OpId op) {
  const auto is_it = [op](const auto& entry) { return entry.second.op == op; };
  if (!control_.Cancel(op) && std::erase_if(by_tag_, is_it) > 0)
    events_.Cancelled(op);
}

std::optional<Receives::Posted> Receives::Match(uint64_t tag) {
  const auto matched = by_tag_.extract(tag);
  return matched ? std::optional(matched.mapped()) : std::nullopt;
}

void Receives::DeliverControl(std::span<const std::byte> message) {
  if (control_.empty()) {
    waiting_.emplace_back(message.begin(), message.end());
  } else {
    control_.Deliver(message);
  }
}

void Receives::RefuseControl() {
  if (!control_.empty()) control_.Refuse();
}

}  // namespace kvf::tcp
