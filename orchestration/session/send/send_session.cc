#include "orchestration/session/send/send_session.h"

#include <algorithm>
#include <utility>

#include "transfer/base/text.h"

namespace kvf {
namespace {

// For a caller that began to receive just as it restarted the sender.
constexpr Duration kSuccessorGrace = std::chrono::milliseconds(500);

absl::Status Summarize(const std::vector<DeliveryOutcome>& deliveries) {
  const auto failed = [](const DeliveryOutcome& one) {
    return !one.status.ok();
  };
  const auto first = std::ranges::find_if(deliveries, failed);
  if (first == deliveries.end()) return absl::OkStatus();
  if (deliveries.size() == 1) return first->status;
  return Annotate(first->status, std::ranges::count_if(deliveries, failed),
                  " of ", deliveries.size(), " receiving groups failed",
                  first->instance.empty()
                      ? ""
                      : absl::StrCat(", first ", Quoted(first->instance)));
}

}  // namespace

SendSession::SendSession(Engine& engine, MessageRouter& router, std::string id,
                         std::function<void(Tombstones::Stone)> ended)
    : engine_(engine),
      router_(router),
      id_(std::move(id)),
      ended_(std::move(ended)),
      account_(engine.now()),
      timer_(engine.reactor(), [this] { OnDeadline(); }),
      leave_(engine.reactor(), [this] { LeaveIfAllQuit(); }) {}

bool SendSession::Knows(const Attempt& attempt) const {
  return std::ranges::any_of(
      deliveries_, [&](const auto& one) { return one->Knows(attempt); });
}

void SendSession::Restore(const Tombstones::Stone& stone) {
  deadline_ = stone.kept_until;
  for (const auto& [caller, attempt, cause] : stone.quitters)
    AddDelivery().OnFailure(caller, attempt, cause);
  restored_ = deliveries_.size();
}

void SendSession::Begin(SendSpec spec) {
  account_ = SessionAccount(engine_.now());
  deadline_ = std::max(spec.deadline, wanted_until_);
  receivers_ = spec.receivers;
  source_.emplace(spec);
  done_ = std::move(spec.done);
  while (deliveries_.size() > receivers_) {
    const std::unique_ptr<Delivery> surplus = std::move(deliveries_.back());
    deliveries_.pop_back();
    if (surplus->has_asked()) surplus_sizes_.insert(surplus->ranks());
    surplus->End(Surplus());
  }
  if (!closed_) timer_.Set(deadline_);
  for (const auto& delivery : deliveries_) delivery->Begin(*source_, deadline_);
  OnProgress();
}

void SendSession::AddSlice(Slice slice) {
  if (closed_) return;
  source_.value().slices.push_back(std::move(slice));
  for (const auto& delivery : deliveries_) delivery->Feed();
}

void SendSession::OnRequest(Incarnation caller, Peer* peer, RequestData request,
                            size_t encoded_bytes) {
  request.attempt.ranks = request.ranks;
  const bool repeated = Knows(request.attempt);
  Delivery* delivery = DeliveryOf(caller);
  if (!repeated) {
    if (delivery != nullptr) {
      return router_.TellCaller(
          caller, {request.attempt,
                   Error(KVF_ID_REUSED, "this rank has asked for id ",
                         Quoted(id_), " before; each attempt needs its own")});
    }
    delivery = FindOrAddDelivery(request.attempt);
    if (delivery == nullptr) {
      const bool full = deliveries_.size() == receivers_;
      if (full) surplus_sizes_.insert(request.ranks);
      return router_.TellCaller(
          caller, {request.attempt, full ? Surplus() : closed_.value()});
    }
  }
  if (!begun() && !closed_) {
    deadline_ = std::max(deadline_, router_.DeadlineAfter(request.timeout));
    timer_.Set(std::min(deadline_, send_due_));
  }
  if (request.extends) OnExtend(request.attempt, request.timeout);
  if (repeated) return;

  request_bytes_ += encoded_bytes;
  delivery->OnRequest(caller, peer, std::move(request));
  if (extended_) delivery->ShareDeadline(deadline_);
}

void SendSession::NoteRequestOfPredecessor() {
  if (closed_ || begun()) return;
  send_due_ = std::min(send_due_, engine_.now() + kSuccessorGrace);
  timer_.SetNoLaterThan(send_due_);
}

void SendSession::OnFailure(Incarnation caller, const SessionFailure& failure,
                            size_t encoded_bytes) {
  Attempt attempt = failure.attempt;
  // A released rank gives the size of its group only as it registers or asks.
  if (attempt.ranks == 0) attempt.ranks = router_.RanksOf(caller);
  Delivery* delivery = DeliveryOf(caller);
  if (delivery == nullptr) {
    delivery = FindOrAddDelivery(attempt);
    if (delivery == nullptr) return;
    request_bytes_ += encoded_bytes;
  }
  delivery->OnFailure(caller, attempt,
                      ReceiverGaveUp(engine_, caller, failure.cause));
}

void SendSession::Extend(Time deadline) {
  extended_ = true;
  MoveDeadline(deadline);
  for (const auto& delivery : deliveries_) delivery->ShareDeadline(deadline_);
}

void SendSession::OnExtend(const Attempt& attempt, Duration timeout) {
  const auto of_others = [&](const auto& one) {
    return one->IsOfAnotherInstance(attempt);
  };
  if (deliveries_.size() == receivers_ &&
      std::ranges::all_of(deliveries_, of_others))
    return;
  wanted_until_ = std::max(wanted_until_, router_.DeadlineAfter(timeout));
  if (begun()) MoveDeadline(wanted_until_);
}

void SendSession::MoveDeadline(Time deadline) {
  if (closed_ || deadline <= deadline_) return;
  timer_.Set(deadline_ = deadline);
  for (const auto& delivery : deliveries_) delivery->MoveDeadline(deadline);
}

Delivery* SendSession::DeliveryOf(Incarnation caller) const {
  const auto found = std::ranges::find_if(
      deliveries_, [&](const auto& one) { return one->Includes(caller); });
  return found == deliveries_.end() ? nullptr : found->get();
}

// Some ranks of a group may have no name while others do. But while another
// group is still to come, a different name is more likely that group's.
Delivery* SendSession::FindOrAddDelivery(const Attempt& attempt) {
  Delivery* possible = nullptr;
  for (const auto& delivery : deliveries_) {
    if (!delivery->Lacks(attempt)) continue;
    if (delivery->instance() == attempt.instance) return delivery.get();
    if (possible == nullptr) possible = delivery.get();
  }
  const bool has_room = !closed_ && deliveries_.size() < receivers_;
  if (!has_room || (possible != nullptr && !begun())) return possible;
  return &AddDelivery();
}

Delivery& SendSession::AddDelivery() {
  // The first is paid for by the cap on the number of sessions.
  constexpr size_t kHeapBytesOfDelivery = 2 << 10;
  if (!deliveries_.empty()) request_bytes_ += kHeapBytesOfDelivery;
  Owner& owner = *this;
  Delivery& added = *deliveries_.emplace_back(
      std::make_unique<Delivery>(engine_, router_, owner));
  if (source_) added.Begin(*source_, deadline_);
  return added;
}

absl::Status SendSession::Surplus() const {
  if (receivers_ == 1)
    return Error(KVF_ID_REUSED, "another receiver has asked for id ",
                 Quoted(id_));
  return Error(KVF_ID_REUSED, receivers_, " other groups have asked for id ",
               Quoted(id_),
               ", which is all that its send's `receivers` allows");
}

bool SendSession::AllHaveEnded() const {
  return std::ranges::all_of(
      deliveries_, [](const auto& one) { return one->outcome().has_value(); });
}

void SendSession::OnWriteEnded(const Outcome& write) {
  account_.Add(write, engine_.now());
}

void SendSession::OnProgress() {
  if (!AllHaveEnded()) return;
  if (!closed_ && !begun()) return leave_.Set(engine_.now());
  if (!closed_ && deliveries_.size() < receivers_) return;
  if (!closed_) closed_ = absl::OkStatus();
  timer_.Set(kNever);
  const auto drained = [](const auto& one) { return one->drained(); };
  if (std::ranges::all_of(deliveries_, drained) &&
      !std::exchange(reporting_, true))
    engine_.reactor().Defer([this] { Report(); });
}

void SendSession::OnDeadline() {
  if (!begun() && engine_.now() >= send_due_)
    return End(Error(KVF_PEER_LOST,
                     "it has restarted since the receive began, and its "
                     "sends died with it"));
  if (!begun()) {
    for (const auto& delivery : deliveries_)
      delivery->End(Error(KVF_DEADLINE_EXCEEDED,
                          "the send did not begin within the receiver's "
                          "timeout, or the fixed limit of an hour"));
    return;
  }
  constexpr std::string_view kNobody =
      "the deadline passed while waiting for a receiver to ask";
  const absl::Status room = router_.plane().CheckRoomForPeer();
  closed_ = room.ok() ? Error(KVF_DEADLINE_EXCEEDED, kNobody)
                      : Annotate(room, kNobody);
  for (const auto& delivery : deliveries_) {
    if (!delivery->outcome()) delivery->End(delivery->Overdue());
  }
  OnProgress();
}

// The send may yet be for more groups than these, so the id stays open.
void SendSession::LeaveIfAllQuit() {
  if (closed_ || begun() || !AllHaveEnded()) return;
  Tombstones::Stone stone{.kept_until = deadline_};
  for (const auto& delivery : deliveries_)
    stone.quitters.push_back(delivery->AsQuitter());
  stone.cause = stone.quitters.front().cause;
  if (deliveries_.size() > restored_)
    account_.Close("unanswered request", id_, stone.quitters.back().cause,
                   engine_.now());
  std::function(std::move(ended_))(std::move(stone));
}

void SendSession::End(const absl::Status& cause) {
  if (closed_) return;
  closed_ = cause;
  for (const auto& delivery : deliveries_) delivery->End(cause);
  OnProgress();
}

// Each of its places has been served, but that need not make one group whole.
// Ranks with no name may be of any group of that size. And if too many groups
// asked, the other senders may have chosen others.
absl::Status SendSession::CheckWhole(const Delivery& delivery) const {
  const bool mixable = delivery.ranks() > 1 && delivery.HasUnnamedRank();
  const bool split = !surplus_sizes_.empty() &&
                     source_.value().blocks.cache().layout().ranks() > 1;
  if (split || (mixable && surplus_sizes_.contains(delivery.ranks()))) {
    return Error(KVF_ID_REUSED,
                 receivers_ == 1 ? "two" : absl::StrCat("over ", receivers_),
                 " groups of receivers asked for id ", Quoted(id_),
                 ", and perhaps none has all of it; each attempt needs its own "
                 "id, and the send's `receivers` must count every group");
  }
  for (const auto& other : deliveries_) {
    if (mixable && other->ranks() == delivery.ranks()) {
      KVF_RETURN_IF_ERROR(Annotate(
          other->outcome().value(), "groups of ", delivery.ranks(),
          " ranks cannot be told apart without the `instance` option, and one "
          "of them failed"));
    }
  }
  return absl::OkStatus();
}

void SendSession::Report() {
  std::vector<DeliveryOutcome> reports;
  for (const auto& delivery : deliveries_) {
    DeliveryOutcome& report = reports.emplace_back(delivery->Report());
    if (report.status.ok()) report.status = CheckWhole(*delivery);
  }
  reports.resize(begun() ? receivers_ : 1, {.status = closed_.value()});
  Outcome outcome = account_.Close(begun() ? "send" : "unanswered request", id_,
                                   Summarize(reports), engine_.now());
  // A group that comes too late hears why the send stopped waiting for it.
  Tombstones::Stone stone{
      .cause = receivers_ == 1 || closed_->ok() ? outcome.status : *closed_,
      .claimed = begun(),
      .kept_until = begun() ? Time() : deadline_};
  if (source_) {
    // Their events are the caller's again with the outcome.
    source_->slices.clear();
    outcome.deliveries = std::move(reports);
    done_(std::move(outcome));
  }
  std::function(std::move(ended_))(std::move(stone));
}

}  // namespace kvf
