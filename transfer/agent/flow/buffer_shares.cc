#include "transfer/agent/flow/buffer_shares.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "transfer/base/check.h"

namespace kvf {

void BufferShares::AddPeer(Incarnation id, const std::string& host,
                           size_t rails, Time now) {
  Peer& peer = peers_[id];
  KVF_CHECK(peer.host == nullptr);
  peer.host_name = host;
  peer.host = &hosts_[host];
  peer.window = limits_.WindowOver(rails);
  peer.heard = now;
  ++peer.host->peers;
}

void BufferShares::RemovePeer(Incarnation id) {
  const Peer peer = TakeEntry(peers_, id);
  KVF_CHECK(!peer.contending);
  if (--peer.host->peers == 0) hosts_.erase(peer.host_name);
}

bool BufferShares::Hear(Incarnation id, Time now) {
  Peer& peer = peers_.at(id);
  const bool was_held_back =
      !peer.waiting.empty() && (IsSilent(peer, now) || IsInDoubt(peer, now));
  peer.heard = now;
  return was_held_back;
}

void BufferShares::AddFlow(FlowId id, Incarnation peer, FlowClass flow_class) {
  flows_[id] = other_flows_.insert(
      other_flows_.end(), {id, &peers_.at(peer), flow_class, ++last_turn_});
}

void BufferShares::RemoveFlow(FlowId id) noexcept {
  const auto entry = flows_.extract(id);
  if (!entry) return;
  const Flows::iterator flow = entry.mapped();
  StopWaiting(*flow);
  Update(flow, 0, false);
  other_flows_.erase(flow);
}

bool BufferShares::SetWaiting(FlowId id, bool waiting) {
  Flow& flow = *flows_.at(id);
  if (flow.waiting == waiting) return false;
  if (!waiting) {
    StopWaiting(flow);
    return true;
  }
  Peer& peer = *flow.peer;
  if (peer.waiting.empty()) waiting_peers_.push_back(&peer);
  peer.waiting.push_back(&flow);
  flow.waiting = true;
  Recount(peer);
  return true;
}

void BufferShares::NoteTaken(FlowId id, Time now) {
  const Flows::iterator flow = flows_.at(id);
  KVF_CHECK(!flow->stalled && flow->held < flow->peer->window);
  if (flow->held == 0) flow->progressed = now;
  Update(flow, flow->held + 1, false);
  flow->turn = ++last_turn_;
  if (flow->flow_class == FlowClass::kLowPriority)
    flow->peer->low_priority_turn = flow->turn;
  NoteServed(*flow->peer);
  NoteServed(*flow->peer->host);
}

void BufferShares::NoteReturned(FlowId id, Time now) {
  const Flows::iterator flow = flows_.at(id);
  KVF_CHECK(flow->held > 0);
  Update(flow, flow->held - 1, false);
  if (!flow->moving()) return;
  flow->progressed = now;
  moving_flows_.splice(moving_flows_.end(), moving_flows_, flow);
}

void BufferShares::BeginRound(Time now) {
  ++round_;
  while (now >= next_stall())
    Update(moving_flows_.begin(), moving_flows_.front().held, true);
}

std::optional<FlowId> BufferShares::Next(size_t free, bool yield,
                                         Time now) const {
  if (free == 0) return std::nullopt;
  const auto place = [](const Peer& peer) {
    return std::tie(peer.host->moving, peer.host->turn, peer.moving, peer.turn);
  };
  const Flow* best = nullptr;
  for (const Peer* peer : waiting_peers_) {
    if (best != nullptr && place(*peer) >= place(*best->peer)) continue;
    if (const Flow* flow = NextOf(*peer, free, yield, now)) best = flow;
  }
  return best == nullptr ? std::nullopt : std::optional(best->id);
}

Time BufferShares::next_stall() const {
  return moving_flows_.empty()
             ? kNever
             : moving_flows_.front().progressed + limits_.stall_time;
}

// A stalled flow shows a frozen peer sooner than a ping can. A capped one may
// only be waiting for its pacer.
bool BufferShares::IsSilent(const Peer& peer, Time now) const {
  return now - peer.heard >= (peer.uncapped.stalled > 0 ? limits_.stall_time
                                                        : limits_.silence_time);
}

// Peers often freeze together. Those that were still waiting then would take
// the buffers that replace the first ones' before their own silence showed.
bool BufferShares::IsInDoubt(const Peer& peer, Time now) const {
  return stalled_ > 0 && now - peer.heard >= limits_.stall_time / 2;
}

const BufferShares::Flow* BufferShares::NextOf(const Peer& peer, size_t free,
                                               bool yield, Time now) const {
  if (peer.skipped_in_round == round_) return nullptr;
  const bool scarce = 2 * free <= limits_.buffers;
  if (scarce && IsInDoubt(peer, now)) return nullptr;
  if (IsSilent(peer, now)) {
    // One buffer at most, and only out of plenty, since it may never return.
    const size_t held =
        peer.moving + peer.uncapped.stalled + peer.capped.stalled;
    if (held > 0 || scarce || 2 * stalled_ >= limits_.spare_buffers)
      return nullptr;
  }
  const auto place = [&peer](const Flow& flow) {
    const bool low = flow.flow_class == FlowClass::kLowPriority;
    return std::tuple(flow.held,
                      std::max(flow.turn, low ? peer.low_priority_turn : 0),
                      flow.turn);
  };
  const Flow* best = nullptr;
  for (const Flow* flow : peer.waiting) {
    if ((best == nullptr || place(*flow) < place(*best)) &&
        MayTake(*flow, free, yield))
      best = flow;
  }
  return best;
}

bool BufferShares::MayTake(const Flow& flow, size_t free, bool yield) const {
  const Peer& peer = *flow.peer;
  const bool capped = flow.flow_class == FlowClass::kCapped;
  const bool yields = yield && flow.flow_class == FlowClass::kLowPriority;
  const size_t share = limits_.peer_share;
  if (flow.stalled || (flow.held > 0 && (capped || yields))) return false;
  if (yields && peer.low_priority_moving >= std::max<size_t>(1, share / 4))
    return false;

  // One stalled flow must not stop its peer's others, but a peer that answers
  // pings and moves nothing must not collect buffers either.
  const Holding& holding = capped ? peer.capped : peer.uncapped;
  if (holding.moving == 0) return holding.stalled < 2 * share;
  if (holding.moving + holding.stalled >= (capped ? share / 2 : share))
    return false;
  // More only fill the pipe. Beyond two windows they would just lengthen its
  // queue and cool the CPU's cache.
  if (flow.held > 0 && holding.moving >= 2 * peer.window) return false;
  // Beyond its fair share, a peer leaves at least as many as it holds.
  return peer.moving < std::max(FairShare(peer), free);
}

// Each host keeps one share free, for a peer that has yet to ask.
size_t BufferShares::FairShare(const Peer& peer) const {
  const size_t shares = contending_hosts_ * (peer.host->contending_peers + 1);
  return (limits_.buffers + shares - 1) / shares;
}

void BufferShares::Update(Flows::iterator flow, size_t held,
                          bool stalled) noexcept {
  Flows& from = flow->moving() ? moving_flows_ : other_flows_;
  Count(*flow, -1);
  flow->held = held;
  flow->stalled = stalled;
  Count(*flow, +1);
  Flows& to = flow->moving() ? moving_flows_ : other_flows_;
  if (&to != &from) to.splice(to.end(), from, flow);
  Recount(*flow->peer);
}

void BufferShares::Count(const Flow& flow, int sign) noexcept {
  Peer& peer = *flow.peer;
  Holding& holding =
      flow.flow_class == FlowClass::kCapped ? peer.capped : peer.uncapped;
  const size_t change = sign * flow.held;  // It wraps, and so subtracts.
  if (flow.stalled) {
    holding.stalled += change;
    stalled_ += change;
    return;
  }
  holding.moving += change;
  peer.moving += change;
  peer.host->moving += change;
  if (flow.flow_class == FlowClass::kLowPriority)
    peer.low_priority_moving += change;
}

void BufferShares::Recount(Peer& peer) noexcept {
  const bool contending = peer.moving > 0 || !peer.waiting.empty();
  if (std::exchange(peer.contending, contending) == contending) return;
  size_t& on_host = peer.host->contending_peers;
  if (contending && on_host++ == 0) ++contending_hosts_;
  if (!contending && --on_host == 0) --contending_hosts_;
}

void BufferShares::StopWaiting(Flow& flow) noexcept {
  if (!std::exchange(flow.waiting, false)) return;
  Peer& peer = *flow.peer;
  std::erase(peer.waiting, &flow);
  if (peer.waiting.empty()) std::erase(waiting_peers_, &peer);
  Recount(peer);
}

// A turn lasts for a window of chunks, because a shared buffer serves one peer:
// passing it on costs a new mapping.
void BufferShares::NoteServed(Standing& standing) {
  if (++standing.served_in_turn < limits_.window) return;
  standing.served_in_turn = 0;
  standing.turn = ++last_turn_;
}

}  // namespace kvf
