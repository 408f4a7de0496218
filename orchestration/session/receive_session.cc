#include "orchestration/session/receive_session.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "orchestration/layout/mapping.h"
#include "orchestration/session/codec.h"

namespace kvf {
namespace {

// After a break, how long a restarted peer has to answer for a request that the
// old one never did.
constexpr Duration kRestartGrace = std::chrono::seconds(1);

// The same on every rank of a group, and in every release.
uint64_t SpreadOf(std::string_view id) {
  uint64_t hash = 0;
  for (const char letter : id)
    hash = (hash + static_cast<uint8_t>(letter)) * 0x9e3779b97f4a7c15;
  return hash >> 32;
}

// The last stage samples the first token, so its aux counts most.
auto AuxRank(const RankLayout& sender) {
  return std::tuple(sender.pp_size - 1 - sender.pp_rank, sender.cp_rank,
                    sender.tp_rank);
}

absl::Status Restarted(const Contact& contact) {
  return Error(KVF_PEER_LOST, "peer ", contact.address(),
               ": it has restarted, and its sends died with it");
}

}  // namespace

ReceiveSession::ReceiveSession(Engine& engine, MessageRouter& router,
                               Attempt attempt, ReceiveSpec spec,
                               std::function<void(const absl::Status&)> ended)
    : engine_(engine),
      router_(router),
      spec_(std::move(spec)),
      ended_(std::move(ended)),
      attempt_(std::move(attempt)),
      started_(engine.now()),
      account_(engine.now()),
      timer_(engine.reactor(), [this] { OnTimer(); }) {}

ReceiveSession::~ReceiveSession() {
  for (Source& source : sources_)
    source.contact->StopListening(source.listener);
}

void ReceiveSession::Start(std::vector<std::shared_ptr<Contact>> contacts,
                           const absl::Status& foregone) {
  timer_.Set(spec_.deadline);
  absl::Status status = foregone;
  sources_.resize(contacts.size());
  for (size_t i = 0; i < contacts.size(); ++i) {
    Source& source = sources_[i];
    source.contact = std::move(contacts[i]);
    source.listener =
        source.contact->Listen([this, &source](const absl::Status& refusal) {
          OnContactChanged(source, refusal);
        });
    status.Update(source.contact->Use());
    if (!spec_.incarnations.empty()) source.offered_by = spec_.incarnations[i];
    status.Update(TakeRegistration(source));
    if (source.registration) continue;
    const Duration patience = engine_.options().peer_timeout;
    WantRegistration(source, engine_.now() + patience,
                     source.contact->Unreachable(patience));
  }
  status.ok() ? PlanIfAllRegistered() : End(status);
}

void ReceiveSession::OnFailure(Incarnation sender,
                               const SessionFailure& failure) {
  Source* source = FindAwaited(sender);
  if (source == nullptr || failure.attempt.nonce != attempt_.nonce) return;
  source->settled = true;
  End(Annotate(failure.cause, "peer ", source->contact->address(),
               ": the sender gave up"));
}

void ReceiveSession::Extend(Time deadline) {
  if (ending_) return;
  extended_ = true;
  spec_.deadline = std::max(spec_.deadline, deadline);
  for (Source& source : sources_) {
    if (token_ && !source.settled && source.register_by == kNever) Ask(source);
  }
}

void ReceiveSession::OnExtend(Incarnation sender, const ExtendSession& extend) {
  if (FindAwaited(sender) != nullptr && extend.attempt.nonce == attempt_.nonce)
    spec_.deadline =
        std::max(spec_.deadline, router_.DeadlineAfter(extend.timeout));
}

absl::Status ReceiveSession::Admit(const IncomingWrite& write) {
  Source* source = FindAwaited(write.peer);
  if (source == nullptr)
    return Error(KVF_NOT_GRANTED, "nothing more is wanted of this sender");
  source->answered = true;

  return absl::OkStatus();
}

absl::StatusOr<ListJob> ReceiveSession::Resolve(const IncomingWrite& write,
                                                std::string_view label) {
  Source* source = FindAwaited(write.peer);
  if (source == nullptr)
    return Error(KVF_NOT_GRANTED, "nothing more is wanted of this sender");
  KVF_ASSIGN_OR_RETURN(Label decoded, DecodeLabel(label));
  std::vector<std::pair<Part, Box>> boxes;
  for (const Box& box : decoded.boxes) {
    KVF_ASSIGN_OR_RETURN(const Part* part, source->tiling.Claim(box));
    boxes.emplace_back(*part, box);
  }
  landing_[{write.peer, write.transfer}] = std::move(decoded);
  return spec_.blocks.JobFor(Role::kReceiver, std::move(boxes));
}

void ReceiveSession::OnWriteEnded(const IncomingWrite& write, Outcome outcome) {
  account_.Add(outcome, engine_.now());
  if (!outcome.status.ok()) return End(outcome.status);
  const auto label = landing_.extract({write.peer, write.transfer});
  Source* source = FindAwaited(write.peer);
  if (source == nullptr || !label) return;
  NoteLanded(*source, label.mapped());
  if (label.mapped().total_writes > 0) {
    source->total_writes = label.mapped().total_writes;
    NoteAux(*source, std::move(outcome.aux));
  }
  if (++source->writes_landed < source->total_writes ||
      source->total_writes == 0)
    return;

  absl::Status whole = source->tiling.CheckWhole();
  if (const auto other = landing_.lower_bound({write.peer, 0});
      other != landing_.end() && other->first.first == write.peer) {
    whole.Update(
        Error(KVF_INCOMPLETE, "the sender made more writes than it counted"));
  }
  if (!whole.ok())
    return End(Annotate(whole, "peer ", source->contact->address()));
  source->settled = true;
  source->watch = nullptr;
  router_.outbox().Drop(source->request);
  if (std::ranges::all_of(sources_, [](const Source& one) {
        return one.settled || !one.awaited;
      }))
    End(absl::OkStatus());
}

void ReceiveSession::EndWaitForDestination() {
  if (const auto since = std::exchange(awaits_destination_, std::nullopt))
    account_.NoteReady(*since, engine_.now());
}

void ReceiveSession::OnReady(const absl::Status& status) {
  if (!status.ok()) return End(status);
  EndWaitForDestination();
  for (Source& source : sources_) Ask(source);
}

ReceiveSession::Source* ReceiveSession::FindAwaited(Incarnation sender) {
  const auto found = std::ranges::find_if(sources_, [&](const Source& source) {
    return source.awaited && !source.settled &&
           source.registration->incarnation == sender;
  });
  return ending_ || found == sources_.end() ? nullptr : &*found;
}

void ReceiveSession::OnContactChanged(Source& source,
                                      const absl::Status& refusal) {
  const bool planned = token_.has_value();
  if (ending_ || (planned && (!source.awaited || source.settled))) return;
  if (!refusal.ok()) {
    if (!source.answered)
      End(Annotate(refusal, "peer ", source.contact->address()));
  } else if (planned) {
    // A mere break means nothing now: pings show whether the peer lives.
    if (source.contact->registration()) OnRegisteredAgain(source);
  } else if (const absl::Status gone = TakeRegistration(source); !gone.ok()) {
    End(gone);
  } else if (source.registration) {
    source.register_by = kNever;
    PlanIfAllRegistered();
  } else {
    WantRegistration(source, engine_.now() + kRestartGrace,
                     Error(KVF_PEER_LOST, "peer ", source.contact->address(),
                           ": it hung up, and did not answer again"));
  }
}

absl::Status ReceiveSession::TakeRegistration(Source& source) {
  source.registration = source.contact->registration();
  if (!source.registration) return absl::OkStatus();
  const Incarnation met = source.registration->incarnation;
  if (source.first_met == 0) source.first_met = met;
  if (source.offered_by == 0 || source.offered_by == met)
    return absl::OkStatus();
  source.registration = nullptr;
  if (std::exchange(source.doubted, true)) return Restarted(*source.contact);
  // It may be the registration that is out of date, and not the offer. The
  // contact's other listeners have yet to see it.
  engine_.reactor().Defer([contact = std::weak_ptr(source.contact)] {
    if (const auto alive = contact.lock()) alive->Doubt();
  });
  return absl::OkStatus();
}

void ReceiveSession::OnRegisteredAgain(Source& source) {
  const std::shared_ptr<const Registration>& fresh =
      source.contact->registration();
  if (fresh->incarnation == source.registration->incarnation) {
    if (source.register_by != kNever) End(source.unreachable);
    return;
  }
  if (source.answered || source.offered_by != 0 ||
      fresh->layout != source.registration->layout)
    return End(Restarted(*source.contact));
  source.registration = fresh;
  source.register_by = kNever;
  source.watch = nullptr;
  const absl::Status knows = CheckKnowsShards(source);
  knows.ok() ? Ask(source) : End(knows);
}

void ReceiveSession::OnLost(Source& source, const absl::Status& cause) {
  const absl::Status lost = Annotate(cause, "while waiting for the sender");
  if (source.answered) return End(lost);
  source.contact->Doubt();
  // No successor could serve it.
  if (source.offered_by != 0) return End(lost);
  WantRegistration(source,
                   std::min(source.asked_at + engine_.options().peer_timeout,
                            engine_.now() + kRestartGrace),
                   lost);
}

void ReceiveSession::WantRegistration(Source& source, Time by,
                                      absl::Status otherwise) {
  if (by >= source.register_by) return;
  source.register_by = by;
  source.unreachable = std::move(otherwise);
  timer_.SetNoLaterThan(by);
}

absl::Status ReceiveSession::CheckKnowsShards(const Source& source) const {
  const RankLayout& own = spec_.blocks.cache().layout();
  if (own.cp_size == 1) return absl::OkStatus();
  KVF_ASSIGN_OR_RETURN(const Peer* peer,
                       source.registration->FindPeer(engine_.peers()));
  return Annotate(CheckPeerKnowsShards(own, Role::kReceiver, *peer), "peer ",
                  source.contact->address());
}

void ReceiveSession::PlanIfAllRegistered() {
  std::vector<const RankLayout*> senders;
  for (const Source& source : sources_) {
    if (!source.registration) return;
    senders.push_back(&source.registration->layout);
  }
  for (const Source& source : sources_) {
    if (const absl::Status knows = CheckKnowsShards(source); !knows.ok())
      return End(knows);
  }
  const Time began = engine_.ReadClock();
  auto parts =
      PlanRequest(spec_.blocks.cache(), spec_.blocks.tables(), spec_.tokens,
                  senders, SpreadOf(attempt_.id) + attempt_.place);
  account_.NotePlanning(engine_.ReadClock() - began);
  if (!parts.ok()) return End(parts.status());

  if (spec_.ready != nullptr) awaits_destination_ = engine_.now();
  GrantOwner* owner = this;
  token_ = engine_.NewToken();
  engine_.receiver().OpenGrant(
      *token_,
      {.owner = owner, .ready = std::move(spec_.ready), .name = spec_.id});
  for (size_t i = 0; i < sources_.size(); ++i) {
    for (Part& part : (*parts)[i]) {
      part.has_tokens =
          spec_.blocks.cache().layout().Find(part.group)->has_tokens;
      for (const uint32_t layer : part.layers)
        tokens_missing_[layer] += part.tokens.size();
    }
    sources_[i].awaited =
        !(*parts)[i].empty() || AuxRank(*senders[i]) == std::tuple(0U, 0U, 0U);
    sources_[i].tiling = Tiling(std::move((*parts)[i]));
  }
  for (Source& source : sources_) Ask(source);
}

void ReceiveSession::Ask(Source& source) {
  // An offer keeps no count of the ranks that ask.
  if (ending_ || awaits_destination_ || (spec_.pulls && !source.awaited))
    return;
  if (source.awaited && !source.watch) {
    const absl::StatusOr<Peer*> peer =
        source.registration->FindPeer(engine_.peers());
    if (!peer.ok()) return End(peer.status());
    if (spec_.pulls && !(*peer)->terms().features.Has(Feature::kOffers)) {
      return End(Error(KVF_UNSUPPORTED, "peer ", source.contact->address(),
                       ": its release has no offers to pull"));
    }
    source.watch = std::make_unique<Peer::Watch>(
        **peer,
        [this, &source](const absl::Status& cause) { OnLost(source, cause); });
    source.asked_at = engine_.now();
  }
  router_.outbox().Drop(source.request);
  RequestData request{attempt_,
                      spec_.blocks.cache().layout().ranks(),
                      token_.value(),
                      spec_.tokens,
                      spec_.deadline - engine_.now(),
                      source.awaited,
                      source.tiling.parts()};
  request.extends =
      extended_ && router_.SharesDeadlines(source.registration->incarnation);
  if (source.offered_by == 0 &&
      source.registration->incarnation != source.first_met)
    request.inherited_age = engine_.now() - started_;
  // Whoever is at the address may hear that nothing is wanted of it.
  source.request = source.contact->Post(
      source.awaited ? source.registration->incarnation : 0, std::move(request),
      kNever, [&source] { source.answered = true; });
}

void ReceiveSession::NoteLanded(const Source& source, const Label& label) {
  std::vector<uint32_t> whole;
  for (const Box& box : label.boxes) {
    for (const uint32_t layer : source.tiling.PartOf(box)->layers) {
      if (box.layers.Contains(layer) &&
          (tokens_missing_[layer] -= box.tokens.size()) == 0)
        whole.push_back(layer);
    }
  }
  if (spec_.on_layers && !whole.empty()) spec_.on_layers(whole);
}

void ReceiveSession::NoteAux(const Source& source, std::string aux) {
  if (aux.empty() ||
      (aux_source_ != nullptr && AuxRank(aux_source_->registration->layout) <
                                     AuxRank(source.registration->layout)))
    return;
  aux_ = std::move(aux);
  aux_source_ = &source;
}

void ReceiveSession::OnTimer() {
  const Time now = engine_.now();
  Time next = spec_.deadline;
  for (const Source& source : sources_) {
    if (source.settled) continue;
    if (now >= source.register_by) return End(source.unreachable);
    next = std::min(next, source.register_by);
  }
  if (now < spec_.deadline) return timer_.Set(next);
  const Source& late =
      *std::ranges::find_if(sources_, [&](const Source& source) {
        return token_ ? source.awaited && !source.settled
                      : !source.registration;
      });
  const char* stage = late.writes_landed > 0 || !landing_.empty()
                          ? "receiving"
                          : "waiting for the sender to send";
  if (awaits_destination_) stage = "waiting for the destination";
  End(Error(KVF_DEADLINE_EXCEEDED, "peer ", late.contact->address(),
            ": the deadline passed while ", token_ ? stage : "connecting"));
}

void ReceiveSession::End(const absl::Status& outcome) {
  if (std::exchange(ending_, true)) return;
  timer_.Set(kNever);
  for (Source& source : sources_) {
    source.watch = nullptr;
    if (outcome.ok()) {
      // A sender that was asked for nothing still needs to hear so.
      router_.outbox().Orphan(source.request, router_.news_expiry());
      continue;
    }
    router_.outbox().Drop(source.request);
    if (!source.settled)
      source.contact->Post(0, SessionFailure{attempt_, outcome},
                           router_.news_expiry(), nullptr);
  }
  Task report = [this, outcome] { Report(outcome); };
  if (token_) {
    engine_.receiver().CloseGrant(*token_, outcome, std::move(report));
  } else {
    engine_.reactor().Defer(std::move(report));
  }
}

void ReceiveSession::Report(const absl::Status& outcome) {
  spec_.ready = nullptr;
  EndWaitForDestination();
  Outcome closed = account_.Close(spec_.pulls ? "pull" : "receive", spec_.id,
                                  outcome, engine_.now());
  if (outcome.ok()) closed.aux = std::move(aux_);
  spec_.done(std::move(closed));
  std::function(std::move(ended_))(outcome);
}

}  // namespace kvf
