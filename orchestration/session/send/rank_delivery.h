#ifndef KVFERRY_ORCHESTRATION_SESSION_SEND_RANK_DELIVERY_H_
#define KVFERRY_ORCHESTRATION_SESSION_SEND_RANK_DELIVERY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "orchestration/layout/tiling.h"
#include "orchestration/session/message_router.h"
#include "orchestration/session/session.h"

namespace kvf {

// What a send or an offer gives out, to however many ranks.
struct SendSource {
  explicit SendSource(const SendSpec& spec);

  std::string name;
  SessionBlocks blocks;
  uint64_t tokens;
  bool low_priority;
  std::shared_ptr<Pacer> pacer;  // Optional.
  std::vector<Slice> slices;
};

// Serves one receiving rank's request: each slice that it wants part of becomes
// one write.
class RankDelivery {
 public:
  // No call may destroy the delivery.
  class Owner {
   public:
    virtual ~Owner() = default;
    // The owner is to Stop() it.
    virtual void OnFailed(RankDelivery& rank, const absl::Status& cause,
                          bool of_a_write) = 0;
    virtual void OnServed(RankDelivery& rank) = 0;
    // Comes after either of those, if the write led to it.
    virtual void OnWriteEnded(RankDelivery& rank, const Outcome& write) = 0;
  };

  // `peer` is null only if the request is not awaited.
  RankDelivery(Engine& engine, MessageRouter& router, Owner& owner,
               Incarnation caller, Peer* peer, RequestData request);

  Incarnation caller() const { return caller_; }
  const RequestData& request() const { return request_; }
  // It needs no more, neither data nor news.
  bool settled() const { return settled_; }
  // It has no write that could still touch the source.
  bool drained() const { return writes_.empty(); }

  // `source` outlives this. `turns` is as WriteRequest::session.
  void Begin(const SendSource& source, uint64_t turns, Time deadline);
  // Writes the slices that have been added to the source.
  void Feed();
  void MoveDeadline(Time deadline);
  // Has the rank wait that long too.
  void ShareDeadline(Time deadline);
  void NoteGaveUp() { settled_ = true; }
  // Tells the rank why, unless it has settled.
  void Stop(const absl::Status& cause, bool of_a_write = false);

 private:
  // What is written once its list has been made.
  struct PendingWrite {
    WriteRequest request;
    Time began;
  };

  absl::Status Write(const Slice& slice);
  void OnPlanned(uint64_t key, PlannedList list);
  std::optional<Box> BoxOf(const Part& part, const Slice& slice) const;
  void OnWritten(const Outcome& outcome);
  void Settle();

  Engine& engine_;
  MessageRouter& router_;
  Owner& owner_;
  const Incarnation caller_;
  RequestData request_;
  std::optional<Peer::Hold> hold_;
  std::optional<Peer::Watch> watch_;  // Set while it is being fed.

  const SendSource* source_ = nullptr;
  uint64_t turns_ = 0;
  Time deadline_;
  Tiling tiling_;
  size_t next_slice_ = 0;
  // Shared only so that the planner's answer can tell if this has gone.
  std::shared_ptr<std::map<uint64_t, PendingWrite>> planning_ =
      std::make_shared<std::map<uint64_t, PendingWrite>>();
  std::map<uint64_t, WriteId> writes_;
  uint64_t writes_made_ = 0;
  uint64_t writes_landed_ = 0;
  bool last_written_ = false;
  bool settled_ = false;
  bool stopped_ = false;
};

// Names the peer, if this rank knows it.
absl::Status ReceiverGaveUp(Engine& engine, Incarnation caller,
                            const absl::Status& cause);

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_SEND_RANK_DELIVERY_H_
