#include "transfer/agent/link/peer.h"

#include <algorithm>
#include <utility>

#include "transfer/base/log.h"

namespace kvf {
namespace {

constexpr size_t kMostQueuedMessages = 4096;
// A peer that we have heard this recently cannot have forgotten us.
constexpr Duration kHelloAfter = std::chrono::seconds(1);
constexpr Duration kShortestMemory = std::chrono::seconds(10);

}  // namespace

Peer::Hold::Hold(Peer& peer) : peer_(peer) { ++peer_.holds_; }

Peer::Hold::~Hold() {
  --peer_.holds_;
  peer_.NoteUse();
}

Peer::Transfer::Transfer(Peer& peer)
    : peer_(peer), entry_(peer.transfers_.insert(peer.transfers_.end(), this)) {
  peer_.rails_.NoteNewWork(peer_.reactor_.now());
  peer_.NoteUse();
}

Peer::Transfer::~Transfer() {
  peer_.transfers_.erase(entry_);
  peer_.NoteUse();
}

Peer::Watch::Watch(Peer& peer, Callback on_lost)
    : peer_(peer),
      entry_(peer.watches_.insert(
          peer.watches_.end(),
          std::make_shared<Callback>(std::move(on_lost)))) {
  peer_.rails_.NoteNewWork(peer_.reactor_.now());
  peer_.NoteUse();
}

Peer::Watch::~Watch() {
  peer_.watches_.erase(entry_);
  peer_.NoteUse();
}

Peer::Peer(const AgentInfo& info, const Identity& self, const Options& options,
           const PairTerms& terms, Privacy privacy, std::vector<Route> routes,
           History history, Reactor& reactor, Dispatcher& dispatcher,
           Owner& owner)
    : self_(self),
      reactor_(reactor),
      dispatcher_(dispatcher),
      owner_(owner),
      id_(info.incarnation),
      name_(info.name),
      terms_(terms),
      privacy_(std::move(privacy)),
      compression_(4 * terms.chunk_bytes *
                   dispatcher.limits().WindowOver(routes.size())),
      timeout_(options.peer_timeout),
      forget_after_(std::max(
          {kShortestMemory, options.quarantine_ttl, 4 * options.peer_timeout})),
      generation_(history.generation),
      rails_(
          std::move(routes), terms.resumes(), options.peer_timeout,
          [this](const Route& route) {
            return owner_.NewRail(route, [this] {
              NoteTransports();
              Rearm();
            });
          },
          reactor.now()),
      last_transport_name_(rails_[0].transport().name()),
      ledger_(history.highest_transfer),
      liveness_(options.peer_timeout),
      timer_(reactor, [this] { OnTimer(); }) {
  NoteUse();
}

const std::string& Peer::transport_name() {
  Rail& rail = rails_[rails_.lead().value_or(0)];
  if (rail.connected()) last_transport_name_ = rail.name();
  return last_transport_name_;
}

// A write may use any rail, so all must be known to be private.
bool Peer::MustEncrypt() {
  if (!privacy_.can_encrypt()) return false;
  if (rails_.traits().shares_staging) return privacy_.MustEncrypt(true);
  bool all_private = true;
  for (uint32_t rail = 0; rail < rails_.size(); ++rail)
    all_private &= IsPrivate(rail);
  const bool must = privacy_.MustEncrypt(all_private);
  trusts_route_ |= !must;
  return must;
}

bool Peer::IsPrivate(uint32_t rail) const {
  return Privacy::IsPrivateTransport(rails_[rail].certain_name());
}

// A library may give a new connection another transport than the last had.
void Peer::CheckRouteIsStillPrivate() {
  for (uint32_t rail = 0; trusts_route_ && rail < rails_.size(); ++rail) {
    const std::string_view name = rails_[rail].certain_name();
    if (name.empty() || IsPrivate(rail)) continue;
    Retire(generation_ + 1,
           Error(KVF_PEER_LOST, "the connection came back over ", name,
                 ", where writes that began unencrypted may not go on"),
           Retirement::kPeerLost);
  }
}

// The side that dials forgets last, or the other would see that as a break.
Time Peer::forget_at() const {
  bool borrows = false;
  for (uint32_t rail = 0; rail < rails_.size(); ++rail)
    borrows |= rails_[rail].connected() && !rails_[rail].dials();
  return last_used_ +
         forget_after_ * (rails_.dials_for_both() && !borrows ? 2 : 1);
}

// A rail's transport is known once its first send has completed.
void Peer::NoteTransports() {
  for (uint32_t rail = 0; rail < rails_.size(); ++rail) {
    const std::string_view name = rails_[rail].certain_name();
    if (name.empty()) continue;
    if (name.ends_with("tcp") && !std::exchange(reached_by_tcp_, true))
      owner_.OnReachedByTcp(*this);
    if (!IsPrivate(rail) && privacy_.is_denied() && privacy_.refusal().ok() &&
        !std::exchange(exposed_, true))
      owner_.OnExposed(*this);
  }
}

// Shared buffers are handed over once a generation, so without them it must
// end.
Peer::History Peer::history() const {
  bool shared = false;
  for (uint32_t rail = 0; rail < rails_.size(); ++rail)
    shared |= rails_[rail].has_peer_buffers();
  return {generation_ + (shared ? 1 : 0), ledger_.highest()};
}

void Peer::Say(TransferId transfer, MessageBody body) {
  const uint32_t lead = rails_.lead().value_or(0);
  if (messages_.size() >= kMostQueuedMessages) {
    return rails_.Use(lead).Fail(Error(KVF_PEER_LOST, "the peer has not taken ",
                                       messages_.size(),
                                       " messages, which is the fixed limit"));
  }
  messages_.Add(transfer, std::move(body));
  OweConnection();
  // One that follows closely on another waits for the loop's next flush, where
  // all such share a send.
  const bool waits = rails_[lead].bundles_in_flight() > 0 &&
                     messages_.size() < MessageQueue::kMostInABundle;
  waits ? owner_.OnBacklog(*this) : FlushOrWait();
  Rearm();
}

OpId Peer::SendChunk(uint32_t rail, Rail::Chunk chunk) {
  const OpId op = rails_.Use(rail).QueueChunk(std::move(chunk));
  FlushOrWait();
  return op;
}

bool Peer::Flush() {
  bool waiting = false;
  for (uint32_t index = 0; index < rails_.size(); ++index) {
    Rail& rail = rails_[index];
    const auto drain = [&](MessageQueue& queue) {
      while (!queue.empty() && rail.failure().ok() &&
             SendBundle(queue, index)) {
      }
      return queue.empty();
    };
    const bool cleared = !trusts_route_ || IsPrivate(index);
    const bool leads = index == rails_.lead() && !unconfirmed_;
    const bool drained =
        (!leads || !cleared || drain(messages_)) && drain(rails_.pings(index));
    if (cleared) rail.SendChunks();
    const bool held = leads && !cleared && !messages_.empty();
    waiting |=
        rail.failure().ok() && (!drained || held || rail.has_queued_chunks());
  }
  return waiting;
}

bool Peer::Hear(const Envelope& envelope) {
  if (envelope.rail >= rails_.size()) return false;
  if (envelope.can_encrypt && privacy_.refusal().ok() &&
      !privacy_.ConfirmPeerCanEncrypt()) {
    Retire(generation_ + 1, privacy_.refusal(), Retirement::kPeerLost);
  }
  CheckRouteIsStillPrivate();
  if (std::exchange(unconfirmed_, false)) owner_.OnBacklog(*this);
  const auto* ping = std::get_if<Ping>(&envelope.body);
  const bool wants_reply = ping != nullptr && ping->wants_reply;
  if (envelope.generation < generation_) {
    // The reply carries our generation, which is all that the peer lacks.
    if (wants_reply || std::holds_alternative<Control>(envelope.body))
      Reply(envelope.rail);
    return false;
  }
  if (envelope.generation > generation_) {
    Retire(envelope.generation,
           Error(KVF_PEER_LOST, "the peer gave the connection up"),
           Retirement::kByPeer);
  }
  last_used_ = reactor_.now();
  if (ping == nullptr || !ping->probe) NoteLife(envelope.rail);
  if (ping != nullptr)
    wants_reply ? Reply(envelope.rail) : OnAnswer(envelope.rail);
  return true;
}

void Peer::NoteLife(uint32_t rail) {
  last_used_ = reactor_.now();
  hello_needed_at_ = last_used_ + kHelloAfter;
  rails_.NoteLife(rail, last_used_);
  liveness_.Restart(last_used_);
  dispatcher_.Hear(id_);
}

void Peer::BeginFarewell() {
  const std::optional<uint32_t> lead = rails_.lead();
  awaits_farewell_ =
      lead && rails_[*lead].connected() && reactor_.now() < hello_needed_at_;
  if (awaits_farewell_) Say(0, Ping{.wants_reply = true});
}

void Peer::Reply(uint32_t rail) {
  rails_.QueuePing(rail, {}, reactor_.now());
  FlushOrWait();
  Rearm();
}

void Peer::OnAnswer(uint32_t rail) {
  const bool had_none = !rails_.lead();
  const bool was_down = rails_.NoteAnswer(rail, reactor_.now());
  if (rail == rails_.lead()) {
    awaits_farewell_ = false;
    // After a probe, the peer has yet to say what it still needs.
    if (!was_down && rails_.pinged_at(rail) > owed_since_) owed_since_.reset();
  }
  if (!was_down) return;
  Log(KVF_LOG_DEBUG, "peer ", name_, ": rail ", rail, " is up");
  FlushOrWait();
  Rearm();
  if (!had_none) return;
  for (Transfer* transfer : transfers_) transfer->OnConnected();
}

void Peer::OweConnection() {
  if (rails_.dials_for_both()) owed_since_ = reactor_.now();
}

void Peer::FlushOrWait() {
  if (Flush()) owner_.OnBacklog(*this);
}

// Returns whether it took messages off the queue.
bool Peer::SendBundle(MessageQueue& queue, uint32_t index) {
  Rail& rail = rails_[index];
  absl::StatusOr<Lease> lease = dispatcher_.AcquireControlBuffer(
      id_, rail.bundles_in_flight(), rail.transport().domain());
  if (!lease.ok()) rail.Fail(lease.status());
  if (!lease.ok() || !*lease) return false;

  Envelope envelope{self_.info.incarnation, id_, generation_};
  envelope.rail = index;
  envelope.can_encrypt = self_.key_exchange.has_value();
  if (reactor_.now() >= hello_needed_at_) envelope.hello = self_.encoded_info;
  const absl::StatusOr<MessageQueue::Bundle> bundle =
      queue.Encode(std::move(envelope), self_.authenticator,
                   {lease->buffer()->data(), terms_.bundle_bytes});
  if (!bundle.ok()) {
    lease->Recycle();
    rail.Fail(bundle.status());
    return false;
  }
  if (!rail.SendBundle(*std::move(lease), bundle->bytes)) return false;
  queue.Remove(*bundle);
  owner_.OnSent(*bundle);
  return true;
}

void Peer::OnTimer() {
  const Time now = reactor_.now();
  if (const std::optional<RailSet::Break> broke = rails_.Check(now, busy())) {
    Retire(generation_ + 1, broke->cause, broke->why);
  } else if (busy() && liveness_.Check(now) == Liveness::Verdict::kSilent) {
    const absl::Status& failure = rails_.last_failure();
    Retire(generation_ + 1,
           Error(KVF_PEER_LOST, "the peer was silent for ", ToSeconds(timeout_),
                 "s, the limit that the option peer_timeout sets",
                 failure.ok() ? "" : ", and ", failure.message()),
           Retirement::kPeerLost);
  } else if (unused() && now >= forget_at()) {
    return owner_.OnForgettable(*this);
  }
  FlushOrWait();
  Rearm();
}

void Peer::Retire(uint64_t next_generation, const absl::Status& cause,
                  Retirement why) {
  const bool lost = why == Retirement::kPeerLost;
  Log(lost && has_work() ? KVF_LOG_WARNING : KVF_LOG_INFO, "peer ", name_, ": ",
      cause.message());
  owner_.OnRetired();
  rails_.ReplaceAll(why, reactor_.now());
  if (lost) liveness_.Restart(reactor_.now());
  trusts_route_ = trusts_route_ && !lost && !transfers_.empty();
  lost ? owed_since_.reset() : OweConnection();
  generation_ = next_generation;
  messages_.Clear();
  awaits_farewell_ = false;
  hello_needed_at_ = Time::min();
  for (Transfer* transfer : transfers_)
    transfer->OnConnectionRetired(cause, why);
  if (lost) TellWatches(Annotate(cause, "peer ", name_));
  Rearm();
}

void Peer::TellWatches(const absl::Status& cause) {
  for (const std::shared_ptr<Watch::Callback>& watch : watches_) {
    reactor_.Defer([watch = std::weak_ptr(watch), cause] {
      const std::shared_ptr<Watch::Callback> on_lost = watch.lock();
      if (on_lost && *on_lost) std::exchange(*on_lost, nullptr)(cause);
    });
  }
}

void Peer::NoteUse() noexcept {
  last_used_ = reactor_.now();
  Rearm();
}

void Peer::Rearm() noexcept {
  if (busy() && !pinging_) {
    // Silence counts only from when an answer is due.
    liveness_.Restart(reactor_.now());
    rails_.NoteWorkBegun(reactor_.now());
    dispatcher_.Hear(id_);
  }
  // Nothing else would open the connection that the work waits for.
  const std::optional<uint32_t> lead = rails_.lead();
  if (busy() && lead && !rails_[*lead].connected() &&
      rails_.pings(*lead).empty() &&
      (unconfirmed_ || trusts_route_ || rails_.dials_for_both()))
    rails_.PingSoon(*lead, reactor_.now());
  pinging_ = busy();
  timer_.SetNoLaterThan(rails_.next_check(reactor_.now(), pinging_));
  if (pinging_) {
    timer_.SetNoLaterThan(liveness_.next_check());
  } else if (unused()) {
    timer_.SetNoLaterThan(forget_at());
  }
}

}  // namespace kvf
