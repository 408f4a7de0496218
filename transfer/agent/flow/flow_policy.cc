#include "transfer/agent/flow/flow_policy.h"

#include <algorithm>
#include <utility>

#include "transfer/plan/limits.h"

namespace kvf {
namespace {

constexpr uint64_t kLargestShortList = uint64_t{2} << 20;
constexpr size_t kControlBuffersPerPeer = 8;
// Beside the write that holds a slot, earlier ones may still be settling.
constexpr size_t kIncomingWritesPerSlot = 4;

}  // namespace

FlowPolicy::FlowPolicy(const FlowLimits& limits)
    : limits_(limits),
      shares_{BufferShares(limits), BufferShares(limits), BufferShares(limits)},
      short_lists_(limits.short_list_bytes),
      long_lists_(limits.long_list_bytes) {}

void FlowPolicy::AddPeer(Incarnation peer, const std::string& host,
                         size_t slots, size_t rails, Time now) {
  if (slots_changed_.capacity() <= peers_.size())
    slots_changed_.reserve(2 * peers_.size() + 1);
  peers_.emplace(peer, Peer{SlotQueue(slots), slots * kIncomingWritesPerSlot});
  for (BufferShares& shares : shares_) shares.AddPeer(peer, host, rails, now);
}

void FlowPolicy::RemovePeer(Incarnation peer) {
  std::erase(slots_changed_, &peers_.at(peer));
  peers_.erase(peer);
  for (BufferShares& shares : shares_) shares.RemovePeer(peer);
}

bool FlowPolicy::Hear(Incarnation peer, Time now) {
  bool deal_again = false;
  for (BufferShares& shares : shares_) deal_again |= shares.Hear(peer, now);
  return deal_again;
}

absl::Status FlowPolicy::CheckRoomForIncoming(Incarnation id) const {
  const Peer& peer = peers_.at(id);
  if (peer.incoming >= peer.most_incoming) {
    return Error(KVF_RESOURCE_EXHAUSTED, "the receiver has ", peer.incoming,
                 " writes of this sender under way, and the fixed limit is ",
                 peer.most_incoming);
  }
  if (incoming_ >= kMaxLiveOps) {
    return Error(KVF_RESOURCE_EXHAUSTED, "the receiver has ", incoming_,
                 " writes under way, and the fixed limit is ", kMaxLiveOps,
                 "; try again when some have ended");
  }
  return absl::OkStatus();
}

FlowId FlowPolicy::AddFlow(const FlowSpec& spec) {
  const FlowId id = ++last_flow_;
  Peer& peer = peers_.at(spec.peer);
  flows_[id] = spec;
  if (spec.supply == Supply::kCredit) {
    ++peer.incoming;
    ++incoming_;
  }
  if (spec.flow_class == FlowClass::kNormal) ++NormalFlowsOf(spec);
  SharesOf(id).AddFlow(id, spec.peer, spec.flow_class);
  return id;
}

void FlowPolicy::RemoveFlow(FlowId id) noexcept {
  const auto entry = flows_.extract(id);
  const FlowSpec& spec = entry.mapped();
  Peer& peer = peers_.find(spec.peer)->second;
  shares_[static_cast<size_t>(spec.supply)].RemoveFlow(id);
  if (spec.flow_class == FlowClass::kNormal) --NormalFlowsOf(spec);
  if (spec.supply == Supply::kCredit) {
    --peer.incoming;
    --incoming_;
    BudgetFor(spec).Remove(id);
  } else {
    peer.slots.Remove(id);
    NoteSlotsChanged(peer);
  }
}

bool FlowPolicy::RequestAdmission(FlowId id) {
  const FlowSpec& spec = flows_.at(id);
  if (spec.supply != Supply::kCredit) {
    Peer& peer = peers_.at(spec.peer);
    peer.slots.Add(id, spec);
    NoteSlotsChanged(peer);
    return false;
  }
  if (spec.list_bytes == 0) return true;
  BudgetFor(spec).Add(id, {spec.peer, spec.flow_class}, spec.list_bytes);
  return false;
}

std::optional<FlowId> FlowPolicy::AdmitNext() {
  for (; !slots_changed_.empty(); slots_changed_.pop_back()) {
    Peer& peer = *slots_changed_.back();
    if (const std::optional<FlowId> id = peer.slots.AdmitNext()) return id;
    peer.slots_changed = false;
  }
  if (const std::optional<FlowId> id = short_lists_.AdmitNext()) return id;
  return long_lists_.AdmitNext();
}

size_t FlowPolicy::BeginRound(Supply supply, Time now) {
  BufferShares& shares = shares_[static_cast<size_t>(supply)];
  shares.BeginRound(now);
  return shares.stalled();
}

std::optional<FlowId> FlowPolicy::NextToServe(Supply supply, size_t free,
                                              Time now) const {
  const size_t normal_flows =
      supply == Supply::kCredit ? normal_incoming_ : normal_outgoing_;
  return shares_[static_cast<size_t>(supply)].Next(free, normal_flows > 0, now);
}

Time FlowPolicy::next_change() const {
  Time next = kNever;
  for (const BufferShares& shares : shares_) {
    if (shares.has_waiting()) next = std::min(next, shares.next_stall());
  }
  return next;
}

// Every rail can always have one, so no number of lost peers mutes the rest.
bool FlowPolicy::MayTakeControlBuffer(Incarnation peer, size_t held,
                                      size_t in_use, Time now) const {
  if (held == 0) return true;
  return held < kControlBuffersPerPeer &&
         in_use < limits_.shared_control_buffers &&
         !shares_[static_cast<size_t>(Supply::kSendBuffer)].IsSilent(peer, now);
}

ListBudget& FlowPolicy::BudgetFor(const FlowSpec& spec) {
  return spec.list_bytes <= kLargestShortList ? short_lists_ : long_lists_;
}

void FlowPolicy::NoteSlotsChanged(Peer& peer) noexcept {
  if (!std::exchange(peer.slots_changed, true)) slots_changed_.push_back(&peer);
}

}  // namespace kvf
