#include "transfer/agent/flow/slot_queue.h"

#include <utility>

namespace kvf {

SlotQueue::SlotQueue(size_t slots) {
  // More large writes at once would only finish each of them later.
  groups_[kLarge].free_slots = groups_[kLowPriority].free_slots = 8;
  groups_[kSmall].free_slots = slots > kWritesPerPeer ? 48 : 32;
  // A capped write keeps its slot while the link is idle, so they need many.
  groups_[kCapped].free_slots = slots - groups_[kLarge].free_slots -
                                groups_[kLowPriority].free_slots -
                                groups_[kSmall].free_slots;
  // A session's writes share one cap, so more of them would move no more.
  groups_[kCapped].most_for_a_session = 2;
}

void SlotQueue::Add(FlowId id, const FlowSpec& spec) {
  const Kind kind = KindOf(spec);
  Group& group = groups_[kind];
  const SessionKey key{spec.session, spec.session == 0 ? id : 0};
  auto known = group.sessions.find(key);
  if (known == group.sessions.end()) {
    known = group.sessions
                .emplace(key, group.aside.insert(group.aside.end(), {key}))
                .first;
  }
  known->second->waiting.insert(id);
  flows_[id] = {kind, known->second};
  Requeue(group, known->second);
}

void SlotQueue::Remove(FlowId id) noexcept {
  const auto entry = flows_.extract(id);
  if (!entry) return;
  const auto [kind, session] = entry.mapped();
  Group& group = groups_[kind];
  if (session->waiting.erase(id) == 0) {
    --session->admitted;
    ++group.free_slots;
  }
  Requeue(group, session);
  if (session->admitted > 0 || !session->waiting.empty()) return;
  group.sessions.erase(session->key);
  group.aside.erase(session);
}

std::optional<FlowId> SlotQueue::AdmitNext() {
  for (Group& group : groups_) {
    if (group.free_slots == 0 || group.line.empty()) continue;
    const auto session = group.line.begin();
    const FlowId id =
        session->waiting.extract(session->waiting.begin()).value();
    --group.free_slots;
    ++session->admitted;
    group.line.splice(group.line.end(), group.line, session);
    Requeue(group, session);
    return id;
  }
  return std::nullopt;
}

SlotQueue::Kind SlotQueue::KindOf(const FlowSpec& spec) {
  if (spec.flow_class == FlowClass::kCapped) return kCapped;
  if (spec.flow_class == FlowClass::kLowPriority) return kLowPriority;
  return spec.large ? kLarge : kSmall;
}

void SlotQueue::Requeue(Group& group, Sessions::iterator session) noexcept {
  const bool in_line =
      !session->waiting.empty() && session->admitted < group.most_for_a_session;
  if (std::exchange(session->in_line, in_line) == in_line) return;
  Sessions& to = in_line ? group.line : group.aside;
  to.splice(to.end(), in_line ? group.aside : group.line, session);
}

}  // namespace kvf
