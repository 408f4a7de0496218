#include "orchestration/session/send/offer.h"

#include <algorithm>

#include "orchestration/layout/mapping.h"
#include "transfer/base/log.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"

namespace kvf {
namespace {

constexpr size_t kMostRequestBytes = size_t{32} << 20;

}  // namespace

Offer::Offer(Engine& engine, MessageRouter& router, SendSpec spec, Slice whole,
             PullLoad& load, std::function<void()> ended)
    : engine_(engine),
      router_(router),
      source_(spec),
      done_(std::move(spec.done)),
      load_(load),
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
  if (const absl::Status refusal = Admit(request); !refusal.ok())
    return router_.TellCaller(caller, {request.attempt, refusal});
  ++load_.pulls;
  load_.request_bytes += encoded_bytes;
  RankDelivery::Owner& owner = *this;
  Pull& pull = pulls_[key] = {
      std::make_unique<RankDelivery>(engine_, router_, owner, caller, &peer,
                                     std::move(request)),
      encoded_bytes};
  pull.rank->Begin(source_, engine_.sender().NewSession(), deadline);
}

absl::Status Offer::Admit(const RequestData& request) const {
  KVF_RETURN_IF_ERROR(refusal_);
  if (load_.pulls >= kMaxLiveOps || load_.request_bytes >= kMostRequestBytes) {
    return Error(KVF_RESOURCE_EXHAUSTED, load_.pulls, " pulls with ",
                 load_.request_bytes,
                 " bytes of requests are under way, and the fixed limits are ",
                 kMaxLiveOps, " and ", kMostRequestBytes);
  }
  if (request.tokens == source_.tokens) return absl::OkStatus();
  const absl::Status differs =
      Mismatch("the token count", source_.tokens, request.tokens);
  if (request.tokens > source_.tokens) return differs;
  for (const Part& part : request.parts) {
    const GroupLayout* group = source_.blocks.cache().layout().Find(part.group);
    if (group != nullptr && !group->has_tokens)
      return Annotate(differs, "group ", Quoted(part.group),
                      " holds the state after the last token, so no shorter "
                      "prefix can be pulled");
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
    --load_.pulls;
    load_.request_bytes -= pull.request_bytes;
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
