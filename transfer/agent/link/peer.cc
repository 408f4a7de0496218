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
  peer_.NoteUse();
}

Peer::Watch::~Watch() {
  peer_.watches_.erase(entry_);
  peer_.NoteUse();
}

Peer::Peer(const AgentInfo& info, const Identity& self, const Options& options,
           Transport& transport, History history, Reactor& reactor,
           Dispatcher& dispatcher, Owner& owner)
    : self_(self),
      reactor_(reactor),
      dispatcher_(dispatcher),
      owner_(owner),
      id_(info.incarnation),
      name_(info.name),
      terms_(PairTerms::Between(self, info, transport.name())),
      timeout_(options.peer_timeout),
      forget_after_(std::max(
          {kShortestMemory, options.quarantine_ttl, 4 * options.peer_timeout})),
      generation_(history.generation),
      rail_(NewRail(transport)),
      last_transport_name_(transport.name()),
      ledger_(history.highest_transfer),
      liveness_(options.peer_timeout),
      timer_(reactor, [this] { OnTimer(); }) {
  NoteUse();
}

const std::string& Peer::transport_name() {
  if (rail_->connected()) last_transport_name_ = rail_->name();
  return last_transport_name_;
}

// Shared buffers are handed over once a generation, so without them it must
// end.
Peer::History Peer::history() const {
  return {generation_ + (rail_->has_peer_buffers() ? 1 : 0), ledger_.highest()};
}

void Peer::Say(TransferId transfer, MessageBody body) {
  if (messages_.size() >= kMostQueuedMessages) {
    return rail_->Fail(Error(KVF_PEER_LOST, "the peer has not taken ",
                             messages_.size(), " messages"));
  }
  messages_.Add(transfer, std::move(body));
  // One that follows closely on another waits for the loop's next flush, where
  // all such share a send.
  const bool waits = rail_->bundles_in_flight() > 0 &&
                     messages_.size() < MessageQueue::kMostInABundle;
  if (waits || Flush()) owner_.OnBacklog(*this);
  Rearm();
}

OpId Peer::SendChunk(Rail::Chunk chunk) {
  const OpId op = rail_->QueueChunk(std::move(chunk));
  if (Flush()) owner_.OnBacklog(*this);
  return op;
}

bool Peer::Flush() {
  while (!messages_.empty() && rail_->failure().ok() && SendBundle()) {
  }
  rail_->SendChunks();
  return rail_->failure().ok() &&
         (!messages_.empty() || rail_->has_queued_chunks());
}

bool Peer::Hear(const Envelope& envelope) {
  const auto* ping = std::get_if<Ping>(&envelope.body);
  const bool wants_reply = ping != nullptr && ping->wants_reply;
  if (envelope.generation < generation_) {
    // The reply carries our generation, which is all that the peer lacks.
    if (wants_reply || std::holds_alternative<Control>(envelope.body))
      Say(0, Ping{});
    return false;
  }
  if (envelope.generation > generation_) {
    Retire(envelope.generation,
           Error(KVF_PEER_LOST, "the peer gave the connection up"),
           Retirement::kByPeer);
  }
  NoteLife();
  if (ping != nullptr && !wants_reply) awaits_farewell_ = false;
  if (wants_reply) Say(0, Ping{});
  return true;
}

void Peer::NoteLife() {
  last_used_ = reactor_.now();
  hello_needed_at_ = last_used_ + kHelloAfter;
  broke_unheard_ = false;
  liveness_.Restart(last_used_);
  dispatcher_.Hear(id_);
}

void Peer::BeginFarewell() {
  awaits_farewell_ = rail_->connected() && reactor_.now() < hello_needed_at_;
  if (awaits_farewell_) Say(0, Ping{.wants_reply = true});
}

std::unique_ptr<Rail> Peer::NewRail(Transport& transport) {
  return owner_.NewRail(transport, terms_.peer_address, [this] { Rearm(); });
}

// Returns whether it took messages off the queue.
bool Peer::SendBundle() {
  absl::StatusOr<Lease> lease = dispatcher_.AcquireControlBuffer(
      id_, rail_->bundles_in_flight(), rail_->transport().domain());
  if (!lease.ok()) rail_->Fail(lease.status());
  if (!lease.ok() || !*lease) return false;

  Envelope envelope{self_.info.incarnation, id_, generation_};
  if (reactor_.now() >= hello_needed_at_) envelope.hello = self_.encoded_info;
  const absl::StatusOr<MessageQueue::Bundle> bundle =
      messages_.Encode(std::move(envelope), self_.authenticator,
                       {lease->buffer()->data(), terms_.bundle_bytes});
  if (!bundle.ok()) {
    lease->Recycle();
    rail_->Fail(bundle.status());
    return false;
  }
  if (!rail_->SendBundle(*std::move(lease), bundle->bytes)) return false;
  messages_.Remove(*bundle);
  owner_.OnSent(*bundle);
  return true;
}

void Peer::OnTimer() {
  const Time now = reactor_.now();
  if (!rail_->failure().ok()) {
    // Once may be a stale connection. Twice in a row is a dead peer.
    const bool first_time = !broke_unheard_;
    Retire(generation_ + 1, absl::Status(rail_->failure()),
           first_time ? Retirement::kBroken : Retirement::kPeerLost);
    broke_unheard_ = first_time && busy();
    if (broke_unheard_) liveness_.PingSoon(now);
  } else if (busy()) {
    const Liveness::Verdict verdict = liveness_.Check(now);
    if (verdict == Liveness::Verdict::kPing) Say(0, Ping{.wants_reply = true});
    if (verdict == Liveness::Verdict::kSilent) {
      Retire(generation_ + 1,
             Error(KVF_PEER_LOST, "the peer was silent for ",
                   ToSeconds(timeout_), "s"),
             Retirement::kPeerLost);
      broke_unheard_ = false;
      liveness_.Restart(now);
    }
  } else if (unused() && now >= last_used_ + forget_after_) {
    return owner_.OnForgettable(*this);
  }
  Rearm();
}

void Peer::Retire(uint64_t next_generation, const absl::Status& cause,
                  Retirement why) {
  const bool lost = why == Retirement::kPeerLost;
  Log(lost && has_work() ? KVF_LOG_WARNING : KVF_LOG_INFO, "peer ", name_, ": ",
      cause.message());
  owner_.OnRetired();
  rail_->Close();
  rail_ = NewRail(rail_->transport());
  generation_ = next_generation;
  messages_.Clear();
  awaits_farewell_ = false;
  hello_needed_at_ = Time::min();
  for (Transfer* transfer : transfers_)
    transfer->OnConnectionRetired(cause, why);
  if (lost) TellWatches(Annotate(cause, "peer ", name_));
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
  // A failed rail is retired from the timer, once the call stack has unwound.
  if (!rail_->failure().ok()) timer_.SetNoLaterThan(reactor_.now());
  if (busy() && !pinging_) {
    // Silence counts only from when an answer is due.
    liveness_.Restart(reactor_.now());
    dispatcher_.Hear(id_);
  }
  pinging_ = busy();
  if (pinging_) {
    timer_.SetNoLaterThan(liveness_.next_check());
  } else if (unused()) {
    timer_.SetNoLaterThan(last_used_ + forget_after_);
  }
}

}  // namespace kvf
