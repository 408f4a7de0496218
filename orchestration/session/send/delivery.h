#ifndef KVFERRY_ORCHESTRATION_SESSION_SEND_DELIVERY_H_
#define KVFERRY_ORCHESTRATION_SESSION_SEND_DELIVERY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "orchestration/session/send/rank_delivery.h"
#include "orchestration/session/tombstones.h"

namespace kvf {

// One receiving group's attempt at a send. Its ranks share their fate: when one
// fails, the others are told.
class Delivery final : private RankDelivery::Owner {
 public:
  // No call may destroy the delivery.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void OnWriteEnded(const Outcome& write) = 0;
    // It has its outcome, or has drained since.
    virtual void OnProgress() = 0;
  };

  Delivery(Engine& engine, MessageRouter& router, Owner& owner)
      : engine_(engine),
        router_(router),
        owner_(owner),
        turns_(engine.sender().NewSession()) {}

  const std::optional<absl::Status>& outcome() const { return outcome_; }
  const std::string& instance() const { return instance_; }
  uint64_t ranks() const { return ranks_; }
  bool drained() const;
  bool has_asked() const { return asked_ > 0; }
  bool HasUnnamedRank() const;
  bool Includes(Incarnation caller) const;
  bool Knows(const Attempt& attempt) const;
  bool IsOfAnotherInstance(const Attempt& attempt) const;
  // Whether the attempt's rank could be one of this group's that is missing.
  bool Lacks(const Attempt& attempt) const;

  // Each is for a rank that it lacks, or for OnFailure one that it includes.
  void OnRequest(Incarnation caller, Peer* peer, RequestData request);
  void OnFailure(Incarnation caller, const Attempt& attempt,
                 const absl::Status& cause);

  // `source` outlives this.
  void Begin(const SendSource& source, Time deadline);
  void Feed();
  void MoveDeadline(Time deadline);
  void ShareDeadline(Time deadline);
  void End(const absl::Status& outcome, bool of_a_write = false);

  // Why it has not ended by its deadline.
  absl::Status Overdue() const;
  // These two are for once it has its outcome.
  DeliveryOutcome Report() const;
  Tombstones::Quitter AsQuitter() const;

 private:
  struct Member {
    Incarnation caller = 0;
    Attempt attempt;
    std::unique_ptr<RankDelivery> rank;  // Null if it is not to be served.
  };

  void OnFailed(RankDelivery& rank, const absl::Status& cause,
                bool of_a_write) override;
  void OnServed(RankDelivery& rank) override;
  void OnWriteEnded(RankDelivery& rank, const Outcome& write) override;

  Member& Add(Incarnation caller, const Attempt& attempt);
  void BeginRank(RankDelivery& rank);
  template <typename Action>
  void ForEachRank(Action action) const;

  Engine& engine_;
  MessageRouter& router_;
  Owner& owner_;
  const uint64_t turns_;
  const SendSource* source_ = nullptr;
  Time deadline_;
  std::map<uint64_t, Member> members_;  // By place.
  uint64_t ranks_ = 0;
  std::string instance_;  // Empty until a rank has named one.
  std::string peer_;      // The name of its lowest rank that had one.
  uint64_t peers_place_ = UINT64_MAX;
  uint64_t asked_ = 0;
  uint64_t served_ = 0;
  uint64_t bytes_ = 0;
  std::optional<absl::Status> outcome_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_SEND_DELIVERY_H_
