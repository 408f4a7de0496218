#ifndef KVFERRY_TRANSFER_AGENT_LINK_PEER_H_
#define KVFERRY_TRANSFER_AGENT_LINK_PEER_H_

#include <bitset>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "transfer/agent/flow/compression_chooser.h"
#include "transfer/agent/flow/dispatcher.h"
#include "transfer/agent/link/identity.h"
#include "transfer/agent/link/message_queue.h"
#include "transfer/agent/link/pair_terms.h"
#include "transfer/agent/link/privacy.h"
#include "transfer/agent/link/rail_set.h"
#include "transfer/protocol/chunk_frame.h"
#include "transfer/protocol/liveness.h"
#include "transfer/protocol/send_machine.h"
#include "transfer/protocol/transfer_ledger.h"

namespace kvf {

// One life of another agent: who it is, what was agreed with it, whether it
// lives, and the transfers under way with it. When a rail breaks, all of them
// get new connections. The two sides count those generations together: either
// may retire one, and the other follows when it sees the next. Loop thread
// only.
class Peer {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual std::unique_ptr<Rail> NewRail(const Route& route,
                                          std::function<void()> on_change) = 0;
    // Flush() is due before the loop copies or sleeps.
    virtual void OnBacklog(Peer& peer) = 0;
    virtual void OnSent(const MessageQueue::Bundle& bundle) = 0;
    virtual void OnRetired() = 0;
    // Each once in its life, at most.
    virtual void OnReachedByTcp(const Peer& peer) = 0;
    virtual void OnExposed(const Peer& peer) = 0;
    // It has been unused for long, and may be destroyed.
    virtual void OnForgettable(Peer& peer) = 0;
  };

  // What survives a peer that is forgotten.
  struct History {
    uint64_t generation = 0;
    TransferId highest_transfer = 0;
  };

  // Keeps the peer from being forgotten.
  class Hold {
   public:
    explicit Hold(Peer& peer);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    Peer& peer() const { return peer_; }

   private:
    Peer& peer_;
  };

  // A write in either direction. While there is any, the peer is pinged.
  class Transfer {
   public:
    explicit Transfer(Peer& peer);
    Transfer(const Transfer&) = delete;
    Transfer& operator=(const Transfer&) = delete;
    virtual ~Transfer();

    Peer& peer() const { return peer_; }
    // Nothing of the old generation will complete or be heard. This must
    // destroy no transfer.
    virtual void OnConnectionRetired(const absl::Status& cause,
                                     Retirement why) = 0;
    // A rail is up, where none was.
    virtual void OnConnected() {}

   private:
    Peer& peer_;
    std::list<Transfer*>::iterator entry_;
  };

  // Has the peer pinged for as long as it lives, and says once if it is lost.
  class Watch {
   public:
    using Callback = std::function<void(const absl::Status&)>;

    Watch(Peer& peer, Callback on_lost);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    Peer& peer_;
    std::list<std::shared_ptr<Callback>>::iterator entry_;
  };

  Peer(const AgentInfo& info, const Identity& self, const Options& options,
       const PairTerms& terms, Privacy privacy, std::vector<Route> routes,
       History history, Reactor& reactor, Dispatcher& dispatcher, Owner& owner);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;

  Incarnation id() const { return id_; }
  const std::string& name() const { return name_; }
  const PairTerms& terms() const { return terms_; }
  TransferLedger& ledger() { return ledger_; }
  Privacy& privacy() { return privacy_; }
  CompressionChooser& compression() { return compression_; }
  // For a write that begins now.
  bool MustEncrypt();
  RailSet& rails() { return rails_; }
  const RailSet& rails() const { return rails_; }
  // Such as "ucx/tcp". After a retirement, it is what the last rail used.
  const std::string& transport_name();
  History history() const;
  bool unused() const { return holds_ == 0 && !busy(); }
  // How long a stopped write waits for its buffers. A silent peer is noticed
  // first.
  Duration settle_timeout() const { return 2 * timeout_; }

  // For a chunk that is sent, or awaited, in this generation.
  ChunkIdentity OutgoingChunk(TransferId transfer, uint64_t chunk,
                              uint64_t wire_length) const {
    return {
        self_.info.incarnation, id_, generation_, transfer, chunk, wire_length};
  }
  ChunkIdentity IncomingChunk(TransferId transfer, uint64_t chunk,
                              uint64_t wire_length) const {
    return {id_,        self_.info.incarnation, generation_, transfer, chunk,
            wire_length};
  }

  // The peer's port has been found to answer.
  void Dial(const Approach& approach) { rails_.SetApproach(approach, !busy()); }
  // Its info says that it cannot encrypt, but anyone could have cut that to
  // say so. Only pings go until a signed message has confirmed it.
  void AwaitConfirmation() { unconfirmed_ = true; }
  // Its info is not signed, so it may have been given in place of another's.
  // Nothing is then sent until it has accepted the write's token.
  void Doubt() { doubted_ = !rails_.traits().shares_staging; }
  // How much header and payload may ride in CONTROL.
  size_t control_room() const { return doubted_ ? 0 : terms_.control_room; }

  void Say(TransferId transfer, MessageBody body);
  OpId SendChunk(uint32_t rail, Rail::Chunk chunk);
  // Returns whether something is still waiting for room.
  bool Flush();

  // Takes note of a message. Returns false if it is of a retired generation.
  bool Hear(const Envelope& envelope);
  void NoteLife(uint32_t rail);

  // Before closing: a send's completion does not mean delivery, but a reply to
  // a later ping all but does.
  void BeginFarewell();
  bool farewell_over() const { return flushed() && !awaits_farewell_; }

 private:
  // Nothing is waiting to be sent, or to complete.
  bool flushed() const { return messages_.empty() && rails_.flushed(); }
  bool has_work() const { return !transfers_.empty() || !watches_.empty(); }
  bool busy() const { return has_work() || !flushed() || owed_since_; }
  Time forget_at() const;
  void NoteTransports();
  bool IsPrivate(uint32_t rail) const;
  void CheckRouteIsStillPrivate();
  void OweConnection();
  void Reply(uint32_t rail);
  void OnAnswer(uint32_t rail);
  void FlushOrWait();
  bool SendBundle(MessageQueue& queue, uint32_t rail);
  void OnTimer();
  void Retire(uint64_t next_generation, const absl::Status& cause,
              Retirement why);
  void TellWatches(const absl::Status& cause);
  void NoteUse() noexcept;
  void Rearm() noexcept;

  const Identity& self_;
  Reactor& reactor_;
  Dispatcher& dispatcher_;
  Owner& owner_;
  const Incarnation id_;
  const std::string name_;
  const PairTerms terms_;
  Privacy privacy_;
  CompressionChooser compression_;
  const Duration timeout_;
  const Duration forget_after_;

  uint64_t generation_;
  RailSet rails_;
  std::string last_transport_name_;
  bool reached_by_tcp_ = false;
  bool exposed_ = false;
  // A write has begun in the clear because every rail was private.
  bool trusts_route_ = false;
  bool doubted_ = false;
  bool unconfirmed_ = false;
  // A peer that cannot dial may still need this side when that has no work: the
  // last message may have been lost. So a later ping must be answered first.
  std::optional<Time> owed_since_;
  TransferLedger ledger_;
  MessageQueue messages_;

  size_t holds_ = 0;
  std::list<Transfer*> transfers_;
  std::list<std::shared_ptr<Watch::Callback>> watches_;
  bool pinging_ = false;
  bool awaits_farewell_ = false;
  Liveness liveness_;
  Time hello_needed_at_ = Time::min();
  Time last_used_;
  Reactor::Timer timer_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_PEER_H_
