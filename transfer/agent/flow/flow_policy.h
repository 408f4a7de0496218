#ifndef KVFERRY_TRANSFER_AGENT_FLOW_FLOW_POLICY_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_FLOW_POLICY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "transfer/agent/flow/buffer_shares.h"
#include "transfer/agent/flow/flow.h"
#include "transfer/agent/flow/list_budget.h"
#include "transfer/agent/flow/slot_queue.h"
#include "transfer/base/hash_map.h"
#include "transfer/base/status.h"

namespace kvf {

// Decides who gets the next slot, buffer and credit. It is pure: it is told
// what happened and when, and touches no memory, backend, thread or clock.
// docs/architecture.md gives the rules in prose.
class FlowPolicy {
 public:
  explicit FlowPolicy(const FlowLimits& limits);

  const FlowLimits& limits() const { return limits_; }

  // `slots` is how many writes each side of the pair may announce at once.
  void AddPeer(Incarnation peer, const std::string& host, size_t slots,
               size_t rails, Time now);
  // It has no flows left.
  void RemovePeer(Incarnation peer);
  // The peer showed life. Returns whether buffers are due to be dealt again.
  bool Hear(Incarnation peer, Time now);

  // Why a write that the peer announces must be refused, if it must.
  absl::Status CheckRoomForIncoming(Incarnation peer) const;
  FlowId AddFlow(const FlowSpec& spec);
  void RemoveFlow(FlowId id) noexcept;

  // Before its first buffer, an outgoing flow waits for a slot, and an incoming
  // one for room for its descriptor list. Returns true if it need not wait.
  bool RequestAdmission(FlowId id);
  std::optional<FlowId> AdmitNext();

  // Returns whether that is a change.
  bool SetWaiting(FlowId id, bool waiting) {
    return SharesOf(id).SetWaiting(id, waiting);
  }
  void NoteTaken(FlowId id, Time now) { SharesOf(id).NoteTaken(id, now); }
  void NoteReturned(FlowId id, Time now) { SharesOf(id).NoteReturned(id, now); }

  // Whether the flow's peer holds buffers that will soon be back.
  bool PeerHasMoving(FlowId id) { return SharesOf(id).PeerHasMoving(id); }

  // Starts a round of dealing. Returns how many of the supply's buffers are
  // held by stalled flows, and so may be replaced from the spare ones.
  size_t BeginRound(Supply supply, Time now);
  // Who gets one of `free` buffers. It then takes one or is skipped.
  std::optional<FlowId> NextToServe(Supply supply, size_t free, Time now) const;
  void Skip(FlowId id) { SharesOf(id).Skip(id); }
  // When time alone may let a waiting flow be served.
  Time next_change() const;

  // Whether a rail with `held` of the `in_use` control buffers may have more.
  bool MayTakeControlBuffer(Incarnation peer, size_t held, size_t in_use,
                            Time now) const;

 private:
  struct Peer {
    SlotQueue slots;
    size_t most_incoming;
    size_t incoming = 0;
    bool slots_changed = false;
  };

  BufferShares& SharesOf(FlowId id) {
    return shares_[static_cast<size_t>(flows_.at(id).supply)];
  }
  size_t& NormalFlowsOf(const FlowSpec& spec) {
    return spec.supply == Supply::kCredit ? normal_incoming_ : normal_outgoing_;
  }
  ListBudget& BudgetFor(const FlowSpec& spec);
  void NoteSlotsChanged(Peer& peer) noexcept;

  FlowLimits limits_;
  std::array<BufferShares, kSupplies> shares_;
  HashMap<Incarnation, Peer> peers_;
  HashMap<FlowId, FlowSpec> flows_;
  std::vector<Peer*> slots_changed_;  // It has room for every peer.
  // Apart, so that an everyday list never waits behind a huge one.
  ListBudget short_lists_;
  ListBudget long_lists_;
  size_t incoming_ = 0;
  size_t normal_incoming_ = 0;
  size_t normal_outgoing_ = 0;
  FlowId last_flow_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_FLOW_POLICY_H_
