#ifndef KVFERRY_ORCHESTRATION_SESSION_SEND_SEND_SESSION_H_
#define KVFERRY_ORCHESTRATION_SESSION_SEND_SEND_SESSION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "orchestration/session/send/delivery.h"
#include "transfer/plan/limits.h"

namespace kvf {

// One id on the sending side. It sorts the ranks that ask into a delivery for
// each receiving group. They may come before the caller's send, which alone
// says how many groups there are to be.
class SendSession final : public Session, private Delivery::Owner {
 public:
  // `ended` is called once, from the loop, and destroys the session.
  SendSession(Engine& engine, MessageRouter& router, std::string id,
              std::function<void(Tombstones::Stone)> ended);

  bool begun() const { return source_.has_value(); }
  // The memory that peers have made it hold.
  size_t request_bytes() const { return request_bytes_; }
  bool Knows(const Attempt& attempt) const;
  bool HasHeard(Incarnation caller) const {
    return DeliveryOf(caller) != nullptr;
  }

  // First of all, if groups gave this id up while it had no session.
  void Restore(const Tombstones::Stone& stone);
  void Begin(SendSpec spec);
  void AddSlice(Slice slice);
  // `peer` is null only if the request is not awaited.
  void OnRequest(Incarnation caller, Peer* peer, RequestData request,
                 size_t encoded_bytes);
  // A request for it was made of an earlier process, before this one began.
  // Unless the send begins very soon, it is taken to have died there.
  void NoteRequestOfPredecessor();
  void OnFailure(Incarnation caller, const SessionFailure& failure,
                 size_t encoded_bytes);
  void Cancel(const absl::Status& cause) override { End(cause); }
  void Extend(Time deadline) override;
  // A receiver's wish, which goes no further.
  void OnExtend(const Attempt& attempt, Duration timeout);

 private:
  void OnWriteEnded(const Outcome& write) override;
  void OnProgress() override;

  Delivery* DeliveryOf(Incarnation caller) const;
  // For a rank that is new. Null if its group would be one too many.
  Delivery* FindOrAddDelivery(const Attempt& attempt);
  Delivery& AddDelivery();
  absl::Status Surplus() const;
  bool AllHaveEnded() const;
  void MoveDeadline(Time deadline);
  void OnDeadline();
  void LeaveIfAllQuit();
  void End(const absl::Status& cause);
  absl::Status CheckWhole(const Delivery& delivery) const;
  void Report();

  Engine& engine_;
  MessageRouter& router_;
  const std::string id_;
  std::function<void(Tombstones::Stone)> ended_;
  std::optional<SendSource> source_;
  OutcomeCallback done_;
  SessionAccount account_;

  uint64_t receivers_ = kMaxReceivers;
  std::vector<std::unique_ptr<Delivery>> deliveries_;  // The first heard first.
  size_t restored_ = 0;
  // Of the groups that asked, and were one too many.
  std::set<uint64_t> surplus_sizes_;
  size_t request_bytes_ = 0;

  Time deadline_ = Time::min();
  Time wanted_until_ = Time::min();  // By receivers, perhaps before the send.
  bool extended_ = false;            // By the caller.
  Time send_due_ = kNever;
  Reactor::Timer timer_;
  Reactor::Timer leave_;
  // Why no more groups are served, unless they all have been.
  std::optional<absl::Status> closed_;
  bool reporting_ = false;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_SEND_SEND_SESSION_H_
