#ifndef KVFERRY_TRANSFER_AGENT_LINK_LINK_H_
#define KVFERRY_TRANSFER_AGENT_LINK_LINK_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "transfer/agent/context.h"
#include "transfer/agent/link/transport.h"
#include "transfer/protocol/chunk_frame.h"
#include "transfer/protocol/liveness.h"
#include "transfer/protocol/messages.h"
#include "transfer/protocol/send_machine.h"
#include "transfer/protocol/transfer_ledger.h"

namespace kvf {

class Link;

// All of these are called from the loop, never from inside a call to the link.
class LinkObserver {
 public:
  virtual ~LinkObserver() = default;

  // Nothing of the old generation will complete or be heard.
  virtual void OnRetired(Link& link, const absl::Status& cause,
                         Retirement why) = 0;
  // It has been unused for long, and may be destroyed.
  virtual void OnForgettable(Link& link) = 0;
  // It has something to send, so Flush() is due before the loop copies or
  // sleeps.
  virtual void OnBacklog(Link& link) = 0;
};

// One peer: its endpoint, its generation, its outgoing messages and its
// liveness. The two sides count generations together: either may retire one,
// and the other follows when it sees the next.
class Link {
 public:
  // What survives a link that is forgotten.
  struct Memory {
    uint64_t generation = 0;
    TransferId highest_transfer = 0;
  };

  // Keeps the link from being forgotten. A busy one also keeps watch on the
  // peer.
  class Hold {
   public:
    Hold(Link& link, bool busy);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    Link& link() const { return link_; }

   private:
    Link& link_;
    bool busy_;
  };

  // A sealed chunk, in a buffer of ours or else in the peer's memory.
  struct Chunk {
    OpId op = 0;
    uint64_t tag = 0;
    size_t length = 0;
    Transport::Loan loan;
    MemoryId peer_memory = 0;
    // Called on success. A failure retires the link instead.
    Task sent;
  };

  Link(Context& context, LinkObserver& observer, Transport& transport,
       const AgentInfo& peer, Memory memory);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  Incarnation peer() const { return peer_; }
  const std::string& name() const { return name_; }
  Transport& transport() const { return transport_; }
  uint64_t generation() const { return generation_; }
  // Shared buffers are handed over once a generation, so without them it must
  // end.
  Memory memory() const {
    return {generation_ + (peer_memories_.empty() ? 0 : 1), ledger_.highest()};
  }
  TransferLedger& ledger() { return ledger_; }
  bool unused() const { return holds_ == 0 && !busy(); }
  // Nothing is waiting to be sent, or to complete.
  bool flushed() const { return messages_.empty() && control_sends_.empty(); }
  uint64_t chunk_bytes() const { return chunk_bytes_; }
  bool checksum() const { return checksum_; }
  // How much header and payload one CONTROL can carry.
  size_t control_room() const;
  // Such as "ucx/tcp".
  const std::string& transport_name();

  void Say(TransferId transfer, MessageBody body);
  void SendChunk(Chunk chunk);
  // Its callback will not be called.
  void AbandonChunk(OpId op);
  // Returns whether something is still waiting for room.
  bool Flush();

  // For receive buffers of this generation.
  absl::StatusOr<std::shared_ptr<Home>> ReceiveHome();
  absl::StatusOr<std::shared_ptr<StagingMemory>> MapPeerMemory(MemoryId memory);

  // Takes note of a message. Returns false if it is of a retired generation.
  bool Hear(const Envelope& envelope);
  void NoteLife();
  // Before closing: a send's completion does not mean delivery, but a reply to
  // a later ping all but does.
  void BeginFarewell();
  bool farewell_over() const { return flushed() && !awaits_farewell_; }
  // Retires the generation, once the current call stack has unwound.
  void Break(const absl::Status& cause);

 private:
  struct Message {
    TransferId transfer;
    MessageBody body;
  };
  // The oldest messages, as frames one after another.
  struct Bundle {
    size_t messages = 0;
    size_t bytes = 0;
    size_t payload_bytes = 0;
  };

  bool busy() const { return work_ > 0 || !flushed(); }
  absl::Status Connect();
  absl::StatusOr<Bundle> EncodeBundle(std::span<std::byte> out) const;
  // These two take what they post off the front of its queue.
  absl::StatusOr<bool> PostMessages();
  absl::StatusOr<bool> PostChunk();
  void OnEndpointEvent(const BackendEvent& event);
  void OnTimer();
  void Retire(uint64_t next_generation, const absl::Status& cause,
              Retirement why);
  void DropConnection();
  Time forget_at() const;
  void Rearm();

  Context& context_;
  LinkObserver& observer_;
  Transport& transport_;
  Incarnation peer_;
  std::string name_;
  std::string address_;
  uint64_t chunk_bytes_;
  size_t frame_bytes_;
  bool checksum_;
  std::string transport_name_;
  bool has_sent_ = false;
  bool transport_known_ = false;

  uint64_t generation_;
  EndpointId endpoint_ = 0;
  absl::Status broken_;
  bool broke_unheard_ =
      false;  // The last generation broke, and no word has come since.
  TransferLedger ledger_;
  std::deque<Message> messages_;
  std::deque<Chunk> chunks_;
  std::map<OpId, Lease> control_sends_;
  std::map<MemoryId, std::shared_ptr<StagingMemory>> peer_memories_;

  size_t holds_ = 0;
  size_t work_ = 0;
  bool watching_ = false;
  bool awaits_farewell_ = false;
  Liveness liveness_;
  Time hello_needed_at_ = Time::min();
  Time last_used_;
  Reactor::Timer timer_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_LINK_H_
