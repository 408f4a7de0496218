#include "orchestration/session/contact.h"

#include <algorithm>
#include <utility>

#include "transfer/agent/config/address.h"

namespace kvf {
namespace {

constexpr Duration kIdleLife = std::chrono::minutes(10);

}  // namespace

absl::StatusOr<Peer*> Registration::FindPeer(PeerTable& peers) const {
  Peer* known = peers.Find(incarnation);
  if (known == nullptr) return peers.AddDialled(agent_info, via);
  // It may have been forgotten since, and have come back as a caller.
  if (known->rails().awaits_connections()) known->Dial({true, via});
  return known;
}

absl::Status CheckPeerKnowsShards(const RankLayout& own, Role role,
                                  const Peer& peer) {
  if (own.cp_size == 1 || peer.terms().features.Has(Feature::kContextParallel))
    return absl::OkStatus();
  const bool sends = role == Role::kSender;
  return Error(KVF_UNSUPPORTED, "the ", sends ? "sender" : "receiver",
               " has cp_size ", own.cp_size, ", and the ",
               sends ? "receiver" : "sender",
               "'s release of kvferry has no context parallelism");
}

Contact::Contact(Engine& engine, MessageRouter& router, std::string address,
                 std::function<void()> drop)
    : engine_(engine),
      router_(router),
      address_(std::move(address)),
      drop_(std::move(drop)),
      question_(router.outbox().NewSequence()),
      timer_(engine.reactor(), [this] { OnTimer(); }) {
  timer_.Set(engine_.now());
}

Contact::~Contact() { router_.plane().HangUp(address_); }

absl::Status Contact::Unreachable(Duration waited) const {
  const HostPort address = ParseHostPort(address_).value_or(HostPort());
  const bool on_loopback = address.loopback() || address.host == "localhost";
  return Error(KVF_PEER_LOST, "peer ", address_,
               ": unreachable: no answer within ", ToSeconds(waited), "s",
               on_loopback ? "; " : "", on_loopback ? kLoopbackCure : "");
}

absl::Status Contact::Use() {
  last_used_ = engine_.now();
  if (dialled_ && !refused_) return absl::OkStatus();
  timer_.Set(engine_.now());
  return Dial();
}

uint64_t Contact::Listen(Listener listener) {
  listeners_[++last_listener_] = std::move(listener);
  return last_listener_;
}

uint64_t Contact::Post(Incarnation target, SessionBody body, Time expiry,
                       std::function<void()> on_ack) {
  const auto send = [self = shared_from_this(),
                     posted = engine_.now()](std::string_view bytes) {
    self->RedialIfUnansweredSince(posted);
    self->router_.SendToDialled(self->address_, bytes);
  };
  return router_.outbox().Post(
      {target, std::move(body), send, this, expiry, std::move(on_ack)});
}

void Contact::OnRegistered(const SessionEnvelope& envelope,
                           RegisterRankInfo info) {
  if (registration_ || envelope.sequence != question_) return;
  // Our own view of a mismatch reads better than the peer's.
  const std::string via = router_.plane().Resolved(address_);
  const absl::StatusOr<Peer*> peer =
      engine_.peers().AddDialled(info.agent_info, via);
  if (!peer.ok()) return Notify(peer.status());
  if (!info.refusal.ok())
    return Notify(Annotate(info.refusal, "it refused this rank"));
  registration_ = std::make_shared<Registration>(
      (*peer)->id(), std::move(info.agent_info), std::move(info.layout), via);
  registered_at_ = engine_.now();
  timer_.Set(engine_.now() + kIdleLife);
  router_.outbox().ResendOn(this);
  Notify(absl::OkStatus());
}

void Contact::OnDisconnected(const absl::Status& refusal) {
  refused_ = !refusal.ok();
  Doubt();
  Notify(refusal);
}

void Contact::Doubt() {
  if (!registration_) return;
  registration_ = nullptr;
  question_ = router_.outbox().NewSequence();
  // The connection may be one that a firewall has forgotten.
  redial_at_ = engine_.now() + engine_.options().peer_timeout / 4;
  timer_.Set(engine_.now());
}

// A connection that a firewall forgot while it was idle takes messages, and
// reports nothing for minutes.
void Contact::RedialIfUnansweredSince(Time posted) {
  const Duration patience = engine_.options().peer_timeout / 4;
  if (!registration_ ||
      engine_.now() < std::max(posted, registered_at_) + patience)
    return;
  Doubt();
  redial_at_ = engine_.now();
}

absl::Status Contact::Dial() {
  router_.plane().HangUp(address_);
  redial_at_ = engine_.now() + engine_.options().peer_timeout;
  refused_ = false;
  absl::Status status = router_.plane().Dial(address_);
  dialled_ = status.ok();
  return status;
}

void Contact::OnTimer() {
  const Time now = engine_.now();
  const bool shared = weak_from_this().use_count() > 1;
  if (!shared && (!registration_ || now >= last_used_ + kIdleLife))
    return std::function(drop_)();
  if (registration_) return timer_.Set(now + kIdleLife);
  // ZeroMQ gives a connection up for good after some errors, and does not say
  // so.
  if (now >= redial_at_) Dial().IgnoreError();
  router_.Register(address_, question_);
  timer_.Set(now + router_.outbox().first_gap());
}

void Contact::Notify(const absl::Status& status) {
  for (const auto& [id, listener] : listeners_) listener(status);
}

}  // namespace kvf
