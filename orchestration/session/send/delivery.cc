#include "orchestration/session/send/delivery.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "orchestration/layout/mapping.h"

namespace kvf {

template <typename Action>
void Delivery::ForEachRank(Action action) const {
  for (const auto& [place, member] : members_) {
    if (member.rank) action(*member.rank);
  }
}

bool Delivery::drained() const {
  return std::ranges::all_of(
      std::views::values(members_),
      [](const Member& one) { return !one.rank || one.rank->drained(); });
}

bool Delivery::HasUnnamedRank() const {
  return std::ranges::any_of(
      std::views::values(members_),
      [](const Member& one) { return one.attempt.instance.empty(); });
}

bool Delivery::Includes(Incarnation caller) const {
  return std::ranges::count(std::views::values(members_), caller,
                            &Member::caller) > 0;
}

bool Delivery::Knows(const Attempt& attempt) const {
  const auto known = members_.find(attempt.place);
  return known != members_.end() &&
         known->second.attempt.nonce == attempt.nonce;
}

bool Delivery::IsOfAnotherInstance(const Attempt& attempt) const {
  return !instance_.empty() && !attempt.instance.empty() &&
         attempt.instance != instance_;
}

bool Delivery::Lacks(const Attempt& attempt) const {
  return attempt.ranks == ranks_ && !members_.contains(attempt.place) &&
         !IsOfAnotherInstance(attempt);
}

Delivery::Member& Delivery::Add(Incarnation caller, const Attempt& attempt) {
  ranks_ = attempt.ranks;
  if (instance_.empty()) instance_ = attempt.instance;
  if (const Peer* peer = engine_.peers().Find(caller);
      peer != nullptr && attempt.place < peers_place_) {
    peer_ = peer->name();
    peers_place_ = attempt.place;
  }
  return members_[attempt.place] = {caller, attempt};
}

void Delivery::OnRequest(Incarnation caller, Peer* peer, RequestData request) {
  Member& member = Add(caller, request.attempt);
  ++asked_;
  if (outcome_) return router_.TellCaller(caller, {request.attempt, *outcome_});
  RankDelivery::Owner& owner = *this;
  member.rank = std::make_unique<RankDelivery>(engine_, router_, owner, caller,
                                               peer, std::move(request));
  if (source_ != nullptr) BeginRank(*member.rank);
}

void Delivery::OnFailure(Incarnation caller, const Attempt& attempt,
                         const absl::Status& cause) {
  if (!Includes(caller)) {
    Add(caller, attempt);
    return End(cause);
  }
  if (!Knows(attempt)) return;
  RankDelivery* rank = members_.at(attempt.place).rank.get();
  if (rank == nullptr || rank->settled()) return;
  rank->NoteGaveUp();
  End(cause);
}

void Delivery::Begin(const SendSource& source, Time deadline) {
  source_ = &source;
  deadline_ = deadline;
  ForEachRank([this](RankDelivery& rank) { BeginRank(rank); });
}

void Delivery::BeginRank(RankDelivery& rank) {
  if (rank.request().tokens != source_->tokens)
    End(Mismatch("the token count", source_->tokens, rank.request().tokens));
  rank.Begin(*source_, turns_, deadline_);
}

void Delivery::Feed() {
  ForEachRank([](RankDelivery& rank) { rank.Feed(); });
}

void Delivery::MoveDeadline(Time deadline) {
  deadline_ = deadline;
  ForEachRank([&](RankDelivery& rank) { rank.MoveDeadline(deadline); });
}

void Delivery::ShareDeadline(Time deadline) {
  ForEachRank([&](RankDelivery& rank) { rank.ShareDeadline(deadline); });
}

void Delivery::End(const absl::Status& outcome, bool of_a_write) {
  if (outcome_) return;
  outcome_ = outcome;
  ForEachRank([&](RankDelivery& rank) { rank.Stop(outcome, of_a_write); });
  owner_.OnProgress();
}

void Delivery::OnFailed(RankDelivery& /*rank*/, const absl::Status& cause,
                        bool of_a_write) {
  End(cause, of_a_write);
}

void Delivery::OnServed(RankDelivery& /*rank*/) {
  if (++served_ == ranks_) End(absl::OkStatus());
}

void Delivery::OnWriteEnded(RankDelivery& /*rank*/, const Outcome& write) {
  bytes_ += write.bytes;
  owner_.OnWriteEnded(write);
  if (outcome_) owner_.OnProgress();
}

absl::Status Delivery::Overdue() const {
  std::string stage = "sending";
  if (source_->slices.empty() || !source_->slices.back().last)
    stage = "waiting for the last slice";
  if (asked_ < ranks_)
    stage = absl::StrCat("waiting for ", ranks_ - asked_, " of ", ranks_,
                         " receiving ranks to ask");
  std::string peer;
  ForEachRank([&](const RankDelivery& rank) {
    if (peer.empty() && rank.request().awaited && !rank.settled())
      peer = absl::StrCat("peer ", engine_.peers().Find(rank.caller())->name(),
                          ": ");
  });
  const std::string what =
      absl::StrCat(peer, "the deadline passed while ", stage);
  const absl::Status room =
      asked_ == ranks_ ? absl::OkStatus() : router_.plane().CheckRoomForPeer();
  return room.ok() ? Error(KVF_DEADLINE_EXCEEDED, what) : Annotate(room, what);
}

DeliveryOutcome Delivery::Report() const {
  return {outcome_.value(), instance_, peer_, ranks_, bytes_};
}

Tombstones::Quitter Delivery::AsQuitter() const {
  const Member& first = members_.begin()->second;
  Tombstones::Quitter quitter{first.caller, first.attempt, outcome_.value()};
  quitter.attempt.instance = instance_;
  quitter.attempt.ranks = ranks_;
  return quitter;
}

}  // namespace kvf
