#ifndef KVFERRY_ORCHESTRATION_SESSION_SEND_OFFER_H_
#define KVFERRY_ORCHESTRATION_SESSION_SEND_OFFER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "orchestration/session/send/rank_delivery.h"

namespace kvf {

// The heap that the pulls of all of a rank's offers hold. One peer may use a
// quarter of the budget, and a pull that is larger than its limit goes alone.
class PullBudget {
 public:
  absl::Status Take(Incarnation peer, uint64_t bytes);
  void GiveBack(Incarnation peer, uint64_t bytes);

 private:
  uint64_t used_ = 0;
  std::map<Incarnation, uint64_t> used_by_;
};

// Blocks that any rank may pull until they are withdrawn, or their lease ends.
// It knows of no groups: each rank's pull succeeds or fails by itself.
class Offer final : public Session, private RankDelivery::Owner {
 public:
  // `ended` is called once, from the loop, and destroys the offer.
  Offer(Engine& engine, MessageRouter& router, SendSpec spec, Slice whole,
        PullBudget& budget, std::function<void()> ended);

  void OnRequest(Incarnation caller, Peer& peer, RequestData request,
                 size_t encoded_bytes);
  void OnFailure(Incarnation caller, const SessionFailure& failure);
  // Refuses new pulls, and ends with `cause` after the live ones.
  void Drain(const absl::Status& cause);
  // With OK, this withdraws it.
  void Cancel(const absl::Status& cause) override;
  void Extend(Time deadline) override;

 private:
  using PullKey = std::pair<Incarnation, uint64_t>;  // And the nonce.

  struct Pull {
    std::unique_ptr<RankDelivery> rank;
    uint64_t heap_bytes = 0;
    bool over = false;
  };

  void OnFailed(RankDelivery& rank, const absl::Status& cause,
                bool of_a_write) override;
  void OnServed(RankDelivery& rank) override;
  void OnWriteEnded(RankDelivery& rank, const Outcome& write) override;

  absl::Status Admit(const RequestData& request) const;
  uint64_t HeapFor(const RequestData& request) const;
  Pull& PullOf(const RankDelivery& rank);
  void End(const absl::Status& outcome, const absl::Status& refusal);
  void Sweep();

  Engine& engine_;
  MessageRouter& router_;
  SendSource source_;
  OutcomeCallback done_;
  PullBudget& budget_;
  std::function<void()> ended_;
  const Time started_;
  Time deadline_;
  Reactor::Timer lease_;
  Reactor::Timer sweep_;

  std::map<PullKey, Pull> pulls_;
  Outcome totals_;
  // Set together. It ends with the first once no pull is left.
  std::optional<absl::Status> outcome_;
  absl::Status refusal_;
  bool stopped_ = false;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_SEND_OFFER_H_
