// A read is a write that the reader asked for. The reader opens a grant of its
// own over the destination, and names it in a write of no bytes to the owner.
#ifndef KVFERRY_TRANSFER_AGENT_READ_OUTGOING_READ_H_
#define KVFERRY_TRANSFER_AGENT_READ_OUTGOING_READ_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "transfer/agent/write/receiver.h"
#include "transfer/agent/write/sender.h"

namespace kvf {

struct ReadRequest {
  Token token{};
  WriteHeader source;  // With no notice.
  std::shared_ptr<const CopyList> destination;
  std::shared_ptr<Fence> ready;  // Optional.
  bool low_priority = false;
  uint64_t bytes_per_second = 0;
  Time deadline;
  OutcomeCallback done;
};

// One read, on the side that asks. Loop thread only.
class OutgoingRead final : public std::enable_shared_from_this<OutgoingRead>,
                           private GrantOwner {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // The destination is ready, so Ask() is due when the peer has room.
    virtual void OnReadyToAsk(OutgoingRead& read) = 0;
    // Its outcome is out, and it may be destroyed.
    virtual void OnEnded(OutgoingRead& read) = 0;
  };

  // `reply` is a new token.
  OutgoingRead(uint64_t id, Peer& peer, ReadRequest request, const Token& reply,
               Owner& owner, Reactor& reactor, Sender& sender,
               Receiver& receiver);

  uint64_t id() const { return id_; }
  Peer& peer() const { return hold_.peer(); }
  // The most heap that the peer needs for the source's list.
  uint64_t list_bytes() const { return list_bytes_; }
  bool asked() const { return asked_at_.has_value(); }

  void Start();
  void Ask();
  void Extend(Time deadline);
  void End(const absl::Status& outcome);

 private:
  absl::Status Admit(const IncomingWrite& write) override;
  absl::StatusOr<ListJob> Resolve(const IncomingWrite& write,
                                  std::string_view label) override;
  void OnWriteEnded(const IncomingWrite& write, Outcome outcome) override;
  void OnReady(const absl::Status& status) override;

  void Tell(WriteHeader header, Read read);
  void OnTold(const absl::Status& status);
  void ShareDeadline();
  void OnDeadline();
  void Report();

  const uint64_t id_;
  const Peer::Hold hold_;
  ReadRequest request_;
  const Token reply_;
  const uint64_t list_bytes_;
  Owner& owner_;
  Reactor& reactor_;
  Sender& sender_;
  Receiver& receiver_;

  const Time started_;
  std::optional<Time> asked_at_;
  std::optional<Time> answered_at_;
  std::optional<Peer::Watch> watch_;
  // One request is under way at a time, so that no extension overtakes the
  // read.
  std::optional<WriteId> telling_;
  Time told_deadline_;
  std::optional<TransferId> data_;  // The write that brings the bytes.
  Reactor::Timer timer_;
  Outcome outcome_;
  bool awaits_destination_ = false;
  bool ending_ = false;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_READ_OUTGOING_READ_H_
