#include "orchestration/session/send/offer.h"

#include <algorithm>

#include "orchestration/layout/mapping.h"
#include "orchestration/layout/shared_tokens.h"
#include "transfer/base/log.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

constexpr uint64_t kMostPullBytes = uint64_t{256} << 20;
constexpr uint64_t kMostPullBytesOfPeer = kMostPullBytes / 4;

}  // namespace

absl::Status PullBudget::Take(Incarnation peer, uint64_t bytes) {
  const auto own = used_by_.find(peer);
  const uint64_t held = own == used_by_.end() ? 0 : own->second;
  if ((used_ > 0 && used_ + bytes > kMostPullBytes) ||
      (held > 0 && held + bytes > kMostPullBytesOfPeer)) {
    return Error(KVF_RESOURCE_EXHAUSTED, "the pulls under way would hold ",
                 used_ + bytes, " bytes of lists and aux, ", held + bytes,
                 " of them for this peer, and the fixed limits are ",
                 kMostPullBytes, " and ", kMostPullBytesOfPeer);
  }
  used_ += bytes;
  used_by_[peer] += bytes;
  return absl::OkStatus();
}

void PullBudget::GiveBack(Incarnation peer, uint64_t bytes) {
  used_ -= bytes;
  if ((used_by_.at(peer) -= bytes) == 0) used_by_.erase(peer);
}

Offer::Offer(Engine& engine, MessageRouter& router, SendSpec spec, Slice whole,
             PullBudget& budget, std::function<void()> ended)
    : engine_(engine),
      router_(router),
      source_(spec),
      done_(std::move(spec.done)),
      budget_(budget),
      ended_(std::move(ended)),
      started_(engine.now()),
      deadline_(spec.deadline),
      lease_(engine.reactor(),
             [this] {
               const std::string what = absl::StrCat(
                   "the lease of offer ", Quoted(source_.name), " has ended");
               End(Error(KVF_DEADLINE_EXCEEDED, what),
                   Error(KVF_NOT_GRANTED, what));
             }),
      sweep_(engine.reactor(), [this] { Sweep(); }) {
  source_.slices.push_back(std::move(whole));
  lease_.Set(deadline_);
}

void Offer::OnRequest(Incarnation caller, Peer& peer, RequestData request,
                      size_t encoded_bytes) {
  const PullKey key{caller, request.attempt.nonce};
  const Time deadline = router_.DeadlineAfter(request.timeout);
  if (const auto known = pulls_.find(key); known != pulls_.end()) {
    if (request.extends) known->second.rank->MoveDeadline(deadline);
    return;
  }
  const uint64_t heap_bytes = encoded_bytes + HeapFor(request);
  absl::Status refusal = Admit(request);
  if (refusal.ok()) refusal = budget_.Take(caller, heap_bytes);
  if (!refusal.ok())
    return router_.TellCaller(caller, {request.attempt, refusal});
  RankDelivery::Owner& owner = *this;
  Pull& pull = pulls_[key] = {
      std::make_unique<RankDelivery>(engine_, router_, owner, caller, &peer,
                                     std::move(request)),
      heap_bytes};
  pull.rank->Begin(source_, engine_.sender().NewSession(), deadline);
}

// About what its write holds while it waits for a slot: its own copy of aux, an
// offset for each run of tokens, and its shapes for each layer's K and V.
uint64_t Offer::HeapFor(const RequestData& request) const {
  constexpr uint64_t kPerPull = 2 << 10;
  uint64_t bytes = kPerPull + source_.slices.front().aux.size();
  for (const Part& part : request.parts) {
    const Range tokens = part.tokens & Range{0, source_.tokens};
    bytes +=
        StepsToCut(part, tokens) * sizeof(uint64_t) +
        ShapesOfCut(part, tokens) * 2 * part.layers.size() * sizeof(Pattern);
  }
  return bytes;
}

absl::Status Offer::Admit(const RequestData& request) const {
  KVF_RETURN_IF_ERROR(refusal_);
  if (request.tokens == source_.tokens) return absl::OkStatus();
  absl::Status differs =
      Mismatch("the token count", source_.tokens, request.tokens);
  if (request.tokens > source_.tokens) return differs;
  for (const Part& part : request.parts) {
    KVF_RETURN_IF_ERROR(Annotate(
        CheckShorterRequest(source_.blocks.cache(), part), differs.message()));
  }
  return absl::OkStatus();
}

void Offer::OnFailure(Incarnation caller, const SessionFailure& failure) {
  const auto known = pulls_.find({caller, failure.attempt.nonce});
  if (known == pulls_.end()) return;
  RankDelivery& rank = *known->second.rank;
  rank.NoteGaveUp();
  OnFailed(rank, ReceiverGaveUp(engine_, caller, failure.cause), false);
}

void Offer::Drain(const absl::Status& cause) {
  if (outcome_) return;
  outcome_ = refusal_ = cause;
  sweep_.Set(engine_.now());
}

void Offer::Cancel(const absl::Status& cause) {
  End(cause, cause.ok() ? Error(KVF_NOT_GRANTED, "offer ", Quoted(source_.name),
                                " has been withdrawn")
                        : cause);
}

void Offer::Extend(Time deadline) {
  if (!stopped_ && deadline > deadline_) lease_.Set(deadline_ = deadline);
}

void Offer::End(const absl::Status& outcome, const absl::Status& refusal) {
  if (std::exchange(stopped_, true)) return;
  outcome_ = outcome;
  refusal_ = refusal;
  lease_.Set(kNever);
  for (auto& [key, pull] : pulls_) {
    pull.over = true;
    pull.rank->Stop(refusal);
  }
  sweep_.Set(engine_.now());
}

Offer::Pull& Offer::PullOf(const RankDelivery& rank) {
  return pulls_.at({rank.caller(), rank.request().attempt.nonce});
}

void Offer::OnFailed(RankDelivery& rank, const absl::Status& cause,
                     bool of_a_write) {
  if (std::exchange(PullOf(rank).over, true)) return;
  Log(KVF_LOG_INFO, "a pull of ", Quoted(source_.name),
      " failed: ", cause.message());
  rank.Stop(cause, of_a_write);
  sweep_.Set(engine_.now());
}

void Offer::OnServed(RankDelivery& rank) { PullOf(rank).over = true; }

void Offer::OnWriteEnded(RankDelivery& /*rank*/, const Outcome& write) {
  if (write.bytes > 0) {
    totals_.encrypted =
        write.encrypted && (totals_.bytes == 0 || totals_.encrypted);
    totals_.transport = write.transport;
  }
  totals_.bytes += write.bytes;
  totals_.wire_bytes += write.wire_bytes;
  totals_.timings.AddStages(write.timings);
  sweep_.Set(engine_.now());
}

void Offer::Sweep() {
  std::erase_if(pulls_, [this](const auto& entry) {
    const Pull& pull = entry.second;
    if (!pull.over || !pull.rank->drained()) return false;
    budget_.GiveBack(pull.rank->caller(), pull.heap_bytes);
    return true;
  });
  if (!outcome_ || !pulls_.empty()) return;
  source_.slices.clear();  // Its event is the caller's again with the outcome.
  totals_.status = *outcome_;
  totals_.timings.total = engine_.now() - started_;
  done_(std::move(totals_));
  std::function(std::move(ended_))();
}

}  // namespace kvf
