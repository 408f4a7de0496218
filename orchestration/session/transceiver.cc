#include "orchestration/session/transceiver.h"

#include <algorithm>
#include <utility>

#include "orchestration/session/codec.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"

namespace kvf {
namespace {

constexpr size_t kMostOrphanBytes = size_t{32} << 20;

// Longer than any peer goes on repeating itself about an ended session.
Duration TombstoneLife(const Options& options) {
  return std::max(options.timeout, 2 * options.peer_timeout);
}

absl::Status Reused(const std::string& id) {
  return Error(KVF_ID_REUSED, "id ", Quoted(id),
               " has been used before; each attempt needs its own");
}

}  // namespace

Transceiver::Transceiver(Engine& engine, Plane& plane, const RankLayout& layout)
    : engine_(engine),
      layout_(layout),
      router_(engine, plane, layout),
      sent_(engine.reactor(), TombstoneLife(engine_.options())),
      received_(engine.reactor(), TombstoneLife(engine_.options())),
      started_(engine.now()),
      drain_(engine) {}

SendSession* Transceiver::Send(SendSpec spec, std::optional<Slice> first) {
  const auto live = sends_.find(spec.id);
  const bool has_others_to_serve =
      spec.receivers > 1 && FinalStoneOf(spec.id) == nullptr;
  const absl::Status foregone =
      live != sends_.end() && live->second->begun() ? Reused(spec.id)
      : has_others_to_serve                         ? Refusal()
                                                    : Foregone(spec.id, sent_);
  if (!foregone.ok()) {
    first.reset();
    Outcome outcome = SessionAccount(engine_.now())
                          .Close("send", spec.id, foregone, engine_.now());
    outcome.deliveries.resize(spec.receivers, {.status = foregone});
    spec.done(std::move(outcome));
    return nullptr;
  }
  SendSession& session = SendSessionFor(spec.id);
  --orphans_;
  orphan_bytes_ -= session.request_bytes();
  session.Begin(std::move(spec));
  if (first) session.AddSlice(*std::move(first));
  return &session;
}

Session* Transceiver::StartOffer(SendSpec spec, Slice whole) {
  const std::string key = spec.id;
  absl::Status refusal = Refusal();
  if (refusal.ok() && offers_.contains(key))
    refusal = Error(KVF_ID_REUSED, "key ", Quoted(key), " is on offer already");
  if (!refusal.ok()) {
    whole.ready = nullptr;
    spec.done({.status = refusal});
    return nullptr;
  }
  return (offers_[key] = std::make_unique<Offer>(
              engine_, router_, std::move(spec), std::move(whole), pull_budget_,
              [this, key] { offers_.erase(key); }))
      .get();
}

Session* Transceiver::Receive(ReceiveSpec spec) {
  // A key may be pulled many times, so each pull has an id of its own.
  const bool pulls = spec.pulls;
  const std::string id =
      pulls ? absl::StrCat("pull ", absl::Hex(engine_.NewId())) : spec.id;
  const absl::Status room = MakeRoomForContacts(spec.peers);
  const absl::Status foregone = !room.ok() ? room
                                : receives_.contains(id)
                                    ? Reused(id)
                                    : Foregone(id, received_);
  // A reused id must not disturb its first use. An early cancel, or a drain's
  // refusal, must reach the senders.
  if (CodeOf(foregone) == KVF_ID_REUSED || !room.ok() || !closed_.ok()) {
    spec.ready = nullptr;
    spec.done(SessionAccount(engine_.now())
                  .Close(pulls ? "pull" : "receive", spec.id, foregone,
                         engine_.now()));
    return nullptr;
  }
  std::vector<std::shared_ptr<Contact>> contacts;
  contacts.reserve(spec.peers.size());
  for (const std::string& address : spec.peers)
    contacts.push_back(ContactFor(address));
  Attempt attempt = NewAttempt(id);
  if (pulls) attempt.key = spec.id;
  auto& session = receives_[id] = std::make_unique<ReceiveSession>(
      engine_, router_, std::move(attempt), std::move(spec),
      [this, id, pulls](const absl::Status& outcome) {
        if (!pulls) received_.Add(id, {outcome, true});
        receives_.erase(id);
      });

  session->Start(std::move(contacts), foregone);
  return session.get();
}

Session* Transceiver::StartProbe(const std::string& address, Time deadline,
                                 OutcomeCallback done) {
  absl::Status refusal = Refusal();
  if (refusal.ok()) refusal = MakeRoomForContacts({address});
  if (!refusal.ok()) {
    done({.status = refusal});
    return nullptr;
  }
  const uint64_t key = ++last_probe_;
  auto& probe = probes_[key] = std::make_unique<Probe>(
      engine_, ContactFor(address), deadline,
      [this, key, done = std::move(done)](Outcome outcome) mutable {
        probes_.erase(key);
        done(std::move(outcome));
      });
  return probe.get();
}

void Transceiver::Cancel(const std::string& id, const absl::Status& cause) {
  const auto send = sends_.find(id);
  const auto receive = receives_.find(id);
  if (send != sends_.end()) send->second->Cancel(cause);
  if (receive != receives_.end()) receive->second->Cancel(cause);
  if (send != sends_.end() || receive != receives_.end()) return;
  for (Tombstones* tombstones : {&sent_, &received_}) {
    Tombstones::Stone* stone = tombstones->Find(id);
    stone == nullptr ? tombstones->Add(id, {cause, false})
                     : stone->quitters.clear();
  }
}

void Transceiver::ExtendRemoteSend(const std::string& id,
                                   const std::vector<std::string>& peers,
                                   Duration timeout) {
  const ExtendSession extend{NewAttempt(id), timeout};
  for (const auto& contact : Reach(peers)) {
    const auto& known = contact->registration();
    if (!known || router_.SharesDeadlines(known->incarnation))
      contact->Post(0, extend, router_.news_expiry(), nullptr);
  }
}

void Transceiver::CancelRemoteSend(const std::string& id,
                                   const std::vector<std::string>& peers,
                                   const absl::Status& cause) {
  const Tombstones::Stone* stone = received_.Find(id);
  // A receive tells its senders itself.
  const bool began = receives_.contains(id) || (stone && stone->claimed);
  Cancel(id, cause);
  if (began) return;
  const SessionFailure failure{NewAttempt(id), cause};
  for (const auto& contact : Reach(peers))
    contact->Post(0, failure, router_.news_expiry(), nullptr);
}

Attempt Transceiver::NewAttempt(const std::string& id) {
  return {id, engine_.NewId(), layout_.place(), engine_.options().instance,
          layout_.ranks()};
}

std::vector<std::shared_ptr<Contact>> Transceiver::Reach(
    const std::vector<std::string>& addresses) {
  std::vector<std::shared_ptr<Contact>> contacts;
  if (!closed_.ok() || !MakeRoomForContacts(addresses).ok()) return contacts;
  for (const std::string& address : addresses) {
    std::shared_ptr<Contact> contact = ContactFor(address);
    if (contact->Use().ok()) contacts.push_back(std::move(contact));
  }
  return contacts;
}

void Transceiver::BeginDrain() {
  if (!drain_.Begin()) return;
  for (const auto& [id, session] : sends_) {
    if (!session->begun()) session->Cancel(drain_.refusal());
  }
  for (const auto& [key, offer] : offers_) offer->Drain(drain_.refusal());
}

void Transceiver::Shutdown(const absl::Status& cause) {
  closed_ = Retryable(cause);
  for (const auto& [id, session] : sends_) session->Cancel(closed_);
  for (const auto& [key, offer] : offers_) offer->Cancel(closed_);
  for (const auto& [id, session] : receives_) session->Cancel(closed_);
  for (const auto& [key, probe] : probes_) probe->Cancel(closed_);
}

kvf_stats Transceiver::Stats() const {
  kvf_stats stats = engine_.Stats();
  stats.live_sessions =
      sends_.size() - orphans_ + offers_.size() + receives_.size();
  stats.orphaned_requests = orphans_;
  stats.tombstones = sent_.size() + received_.size();
  stats.draining = drain_.begun() ? 1 : 0;
  return stats;
}

void Transceiver::OnCallerMessage(const std::string& route,
                                  std::string_view bytes) {
  absl::StatusOr<SessionEnvelope> envelope = DecodeSessionMessage(bytes);
  if (!envelope.ok()) {
    engine_.counters().CountRefusal(envelope.status(), engine_.now());
    // Any answer carries our version.
    if (CodeOf(envelope.status()) == KVF_WRONG_VERSION)
      router_.AnswerCaller(route, {}, Stranger{});
    return;
  }
  if (const auto* info = std::get_if<RegisterRankInfo>(&envelope->body))
    return OnRegister(route, *envelope, *info);
  const bool ours = envelope->target == 0 ||
                    envelope->target == engine_.identity().info.incarnation;
  if (std::holds_alternative<Ack>(envelope->body)) {
    if (ours) router_.outbox().OnAck(envelope->sequence);
    return;
  }
  auto* request = std::get_if<RequestData>(&envelope->body);
  const auto* failure = std::get_if<SessionFailure>(&envelope->body);
  // A released rank's failure does not say how large its group is, and so could
  // be taken for another group's. It comes again after the rank has registered.
  const bool must_register =
      (request != nullptr && request->awaited &&
       engine_.peers().Find(envelope->source) == nullptr) ||
      (failure != nullptr && failure->attempt.ranks == 0 &&
       router_.RanksOf(envelope->source) == 0);
  if (!ours || must_register)
    return router_.AnswerCaller(route, *envelope, Stranger{});
  if (!router_.NoteCaller(envelope->source, route).ok()) return;
  router_.AnswerCaller(route, *envelope, Ack{});
  if (request != nullptr) {
    request->attempt.key.empty()
        ? OnRequest(envelope->source, std::move(*request), bytes.size())
        : OnPull(envelope->source, std::move(*request), bytes.size());
  }
  if (failure != nullptr)
    OnReceiverFailure(envelope->source, *failure, bytes.size());
  if (const auto* extend = std::get_if<ExtendSession>(&envelope->body)) {
    const auto session = sends_.find(extend->attempt.id);
    if (session != sends_.end())
      session->second->OnExtend(extend->attempt, extend->timeout);
  }
}

void Transceiver::OnDialledMessage(const std::string& address,
                                   std::string_view bytes) {
  absl::StatusOr<SessionEnvelope> envelope = DecodeSessionMessage(bytes);
  if (!envelope.ok()) {
    engine_.counters().CountRefusal(envelope.status(), engine_.now());
    if (CodeOf(envelope.status()) == KVF_WRONG_VERSION)
      OnDisconnected(address, envelope.status());
    return;
  }
  const auto contact = contacts_.find(address);
  if (contact == contacts_.end() ||
      envelope->target != engine_.identity().info.incarnation)
    return;
  if (auto* info = std::get_if<RegisterRankInfo>(&envelope->body))
    return contact->second->OnRegistered(*envelope, std::move(*info));
  if (std::holds_alternative<Ack>(envelope->body))
    return router_.outbox().OnAck(envelope->sequence);
  if (std::holds_alternative<Stranger>(envelope->body))
    return contact->second->Doubt();
  router_.AnswerDialled(address, *envelope, Ack{});
  if (const auto* failure = std::get_if<SessionFailure>(&envelope->body)) {
    const auto session = receives_.find(failure->attempt.id);
    if (session != receives_.end())
      session->second->OnFailure(envelope->source, *failure);
  }
  if (const auto* extend = std::get_if<ExtendSession>(&envelope->body)) {
    const auto session = receives_.find(extend->attempt.id);
    if (session != receives_.end())
      session->second->OnExtend(envelope->source, *extend);
  }
}

void Transceiver::OnDisconnected(const std::string& address,
                                 const absl::Status& refusal) {
  if (const auto contact = contacts_.find(address); contact != contacts_.end())
    contact->second->OnDisconnected(refusal);
}

void Transceiver::OnRegister(const std::string& route,
                             const SessionEnvelope& envelope,
                             const RegisterRankInfo& info) {
  absl::Status refusal =
      router_.NoteCaller(envelope.source, route, info.layout.ranks());
  if (refusal.ok()) {
    const absl::StatusOr<Peer*> peer =
        engine_.peers().AddCaller(info.agent_info);
    refusal = peer.ok() ? CheckPeerKnowsShards(layout_, Role::kSender, **peer)
                        : peer.status();
  }
  router_.AnswerRegistration(route, envelope, refusal);
}

void Transceiver::OnRequest(Incarnation caller, RequestData request,
                            size_t encoded_bytes) {
  const std::string id = request.attempt.id;
  const auto live = sends_.find(id);
  absl::Status refusal = closed_;
  if (const Tombstones::Stone* stone =
          live == sends_.end() ? FinalStoneOf(id) : nullptr) {
    refusal = stone->cause.ok() ? Reused(id) : stone->cause;
  }
  const bool orphan = live == sends_.end() || !live->second->begun();
  if (refusal.ok() && orphan) refusal = drain_.refusal();
  if (refusal.ok() && orphan &&
      (live == sends_.end() || !live->second->Knows(request.attempt)))
    refusal = CheckOrphanRoom();
  if (!refusal.ok())
    return router_.TellCaller(caller, {request.attempt, refusal});

  SendSession& session = SendSessionFor(id);
  const size_t held = session.request_bytes();
  if (request.inherited_age > engine_.now() - started_)
    session.NoteRequestOfPredecessor();
  session.OnRequest(caller, engine_.peers().Find(caller), std::move(request),
                    encoded_bytes);
  if (orphan) orphan_bytes_ += session.request_bytes() - held;
}

void Transceiver::OnPull(Incarnation caller, RequestData request,
                         size_t encoded_bytes) {
  if (!request.awaited) return;
  const std::string& key = request.attempt.key;
  if (const auto offer = offers_.find(key); offer != offers_.end()) {
    return offer->second->OnRequest(caller, *engine_.peers().Find(caller),
                                    std::move(request), encoded_bytes);
  }
  absl::Status refusal = Refusal();
  refusal.Update(
      Error(KVF_NOT_GRANTED, "nothing is on offer under key ", Quoted(key),
            "; it may have been withdrawn, or its lease may have ended"));
  router_.TellCaller(caller, {request.attempt, refusal});
}

void Transceiver::OnReceiverFailure(Incarnation caller,
                                    const SessionFailure& failure,
                                    size_t encoded_bytes) {
  const std::string& id = failure.attempt.id;
  if (!failure.attempt.key.empty()) {
    const auto offer = offers_.find(failure.attempt.key);
    if (offer != offers_.end()) offer->second->OnFailure(caller, failure);
    return;
  }
  const bool live = sends_.contains(id);
  if (!live && FinalStoneOf(id) != nullptr) return;
  SendSession& session = SendSessionFor(id);
  if (session.begun()) return session.OnFailure(caller, failure, encoded_bytes);
  // A session of nothing but failures becomes a tombstone at once.
  if (live && !session.HasHeard(caller) &&
      orphan_bytes_ >= 2 * kMostOrphanBytes)
    return;
  const size_t held = session.request_bytes();
  session.OnFailure(caller, failure, encoded_bytes);
  orphan_bytes_ += session.request_bytes() - held;
}

const Tombstones::Stone* Transceiver::FinalStoneOf(const std::string& id) {
  const Tombstones::Stone* stone = sent_.Find(id);
  return stone != nullptr && stone->quitters.empty() ? stone : nullptr;
}

SendSession& Transceiver::SendSessionFor(const std::string& id) {
  std::unique_ptr<SendSession>& session = sends_[id];
  if (session) return *session;
  ++orphans_;
  session = std::make_unique<SendSession>(
      engine_, router_, id, [this, id](Tombstones::Stone stone) {
        const std::unique_ptr<SendSession> ended = TakeEntry(sends_, id);
        sent_.Add(id, std::move(stone));
        if (ended->begun()) return;
        --orphans_;
        orphan_bytes_ -= ended->request_bytes();
      });
  if (sent_.Find(id) != nullptr) session->Restore(sent_.Take(id));
  orphan_bytes_ += session->request_bytes();
  return *session;
}

absl::Status Transceiver::CheckOrphanRoom() const {
  if (orphans_ < kMaxLiveOps && orphan_bytes_ < kMostOrphanBytes)
    return absl::OkStatus();
  return Error(KVF_RESOURCE_EXHAUSTED, orphans_, " requests of ", orphan_bytes_,
               " bytes are waiting for their sends, and the fixed limits are ",
               kMaxLiveOps, " and ", kMostOrphanBytes);
}

absl::Status Transceiver::MakeRoomForContacts(
    const std::vector<std::string>& addresses) {
  if (contacts_.size() + addresses.size() <= kMaxPeers) return absl::OkStatus();
  const auto fit = [&] {
    return contacts_.size() +
               std::ranges::count_if(addresses,
                                     [this](const std::string& one) {
                                       return !contacts_.contains(one);
                                     }) <=
           kMaxPeers;
  };
  if (!fit())
    std::erase_if(contacts_, [](const auto& entry) {
      return entry.second.use_count() == 1;
    });
  return fit()
             ? absl::OkStatus()
             : Error(KVF_RESOURCE_EXHAUSTED, "this rank has ", contacts_.size(),
                     " peers in use, the call lists ", addresses.size(),
                     ", and the fixed limit is ", kMaxPeers);
}

std::shared_ptr<Contact> Transceiver::ContactFor(const std::string& address) {
  std::shared_ptr<Contact>& contact = contacts_[address];
  if (!contact)
    contact = std::make_shared<Contact>(
        engine_, router_, address,
        [this, address] { contacts_.erase(address); });
  return contact;
}

absl::Status Transceiver::Foregone(const std::string& id,
                                   Tombstones& tombstones) {
  Tombstones::Stone* stone = tombstones.Find(id);
  if (!closed_.ok()) return closed_;
  if (stone == nullptr) return drain_.refusal();
  stone->quitters.clear();
  return std::exchange(stone->claimed, true) ? Reused(id) : stone->cause;
}

}  // namespace kvf
