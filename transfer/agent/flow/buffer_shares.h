#ifndef KVFERRY_TRANSFER_AGENT_FLOW_BUFFER_SHARES_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_BUFFER_SHARES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "transfer/agent/flow/flow.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// FlowPolicy's account of one supply: who holds its buffers, and who is next.
//
// The next buffer goes to the host that holds the fewest, then to its peer that
// holds the fewest, then to that peer's flow that holds the fewest. Equals take
// turns. A buffer is *moving* until its flow stalls, and only moving buffers
// count in that order, so a sick peer takes nothing from its neighbours' share.
class BufferShares {
 public:
  explicit BufferShares(const FlowLimits& limits) : limits_(limits) {}

  void AddPeer(Incarnation peer, const std::string& host, size_t rails,
               Time now);
  // It has no flows left.
  void RemovePeer(Incarnation peer);
  // Returns whether that lets a waiting flow have what it could not before.
  bool Hear(Incarnation peer, Time now);
  bool IsSilent(Incarnation peer, Time now) const {
    return IsSilent(peers_.at(peer), now);
  }

  void AddFlow(FlowId id, Incarnation peer, FlowClass flow_class);
  void RemoveFlow(FlowId id) noexcept;
  // Returns whether that is a change.
  bool SetWaiting(FlowId id, bool waiting);
  void NoteTaken(FlowId id, Time now);
  void NoteReturned(FlowId id, Time now);

  // Finds the flows that have stalled by `now`, and forgets all skips.
  void BeginRound(Time now);
  // Who gets one of `free` buffers. Low-priority flows hold back if `yield`.
  std::optional<FlowId> Next(size_t free, bool yield, Time now) const;
  // The flow could not take its buffer, so its peer waits for the next round.
  void Skip(FlowId id) { flows_.at(id)->peer->skipped_in_round = round_; }

  bool PeerHasMoving(FlowId id) const {
    return flows_.at(id)->peer->moving > 0;
  }
  bool has_waiting() const { return !waiting_peers_.empty(); }
  size_t stalled() const { return stalled_; }
  Time next_stall() const;

 private:
  struct Flow;

  // A host's or a peer's place in the order.
  struct Standing {
    size_t moving = 0;
    uint64_t turn = 0;  // Lower is sooner.
    size_t served_in_turn = 0;
  };
  struct Host : Standing {
    size_t peers = 0;
    size_t contending_peers = 0;
  };
  struct Holding {
    size_t moving = 0;
    size_t stalled = 0;
  };
  struct Peer : Standing {
    std::string host_name;
    Host* host = nullptr;
    size_t window = 0;
    Time heard;
    // Capped flows keep a credit idle for long, so they have a share apart.
    Holding uncapped;
    Holding capped;
    size_t low_priority_moving = 0;
    // Low-priority flows share one turn, however many they are.
    uint64_t low_priority_turn = 0;
    std::vector<Flow*> waiting;
    bool contending = false;  // It holds moving buffers, or waits for one.
    uint64_t skipped_in_round = 0;
  };
  struct Flow {
    FlowId id;
    Peer* peer;
    FlowClass flow_class;
    uint64_t turn;
    size_t held = 0;
    Time progressed;
    bool stalled = false;
    bool waiting = false;

    bool moving() const { return held > 0 && !stalled; }
  };
  using Flows = std::list<Flow>;

  bool IsSilent(const Peer& peer, Time now) const;
  bool IsInDoubt(const Peer& peer, Time now) const;
  const Flow* NextOf(const Peer& peer, size_t free, bool yield, Time now) const;
  bool MayTake(const Flow& flow, size_t free, bool yield) const;
  size_t FairShare(const Peer& peer) const;
  void Update(Flows::iterator flow, size_t held, bool stalled) noexcept;
  void Count(const Flow& flow, int sign) noexcept;
  void Recount(Peer& peer) noexcept;
  void StopWaiting(Flow& flow) noexcept;
  void NoteServed(Standing& standing);

  FlowLimits limits_;
  HashMap<std::string, Host> hosts_;
  HashMap<Incarnation, Peer> peers_;
  HashMap<FlowId, Flows::iterator> flows_;
  Flows moving_flows_;  // In the order in which they would stall.
  Flows other_flows_;
  std::vector<Peer*> waiting_peers_;
  size_t contending_hosts_ = 0;
  size_t stalled_ = 0;
  uint64_t last_turn_ = 0;
  uint64_t round_ = 1;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_BUFFER_SHARES_H_
