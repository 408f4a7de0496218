#ifndef KVFERRY_TRANSFER_AGENT_READ_READER_H_
#define KVFERRY_TRANSFER_AGENT_READ_READER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>

#include "transfer/agent/read/outgoing_read.h"

namespace kvf {

using ReadId = uint64_t;

// An agent's reads. A peer keeps each request until it has answered it, so only
// so many are asked of it at a time, and the rest wait here. Loop thread only.
class Reader final : private OutgoingRead::Owner {
 public:
  Reader(Reactor& reactor, Sender& sender, Receiver& receiver)
      : reactor_(reactor), sender_(sender), receiver_(receiver) {}

  // `reply` is a new token.
  ReadId Start(Peer& peer, ReadRequest request, const Token& reply);
  // These two do nothing to a read that has ended.
  void Cancel(ReadId id, const absl::Status& cause);
  void Extend(ReadId id, Time deadline);
  void CancelAll(const absl::Status& cause);

  bool idle() const { return reads_.empty(); }

 private:
  struct Line {
    std::set<ReadId> waiting;
    size_t asked = 0;
    uint64_t list_bytes = 0;  // Of those asked.
  };

  void OnReadyToAsk(OutgoingRead& read) override;
  void OnEnded(OutgoingRead& read) override;
  void AskWhatFits(Incarnation peer);

  Reactor& reactor_;
  Sender& sender_;
  Receiver& receiver_;
  std::map<ReadId, std::shared_ptr<OutgoingRead>> reads_;
  std::map<Incarnation, Line> lines_;
  ReadId last_id_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_READ_READER_H_
