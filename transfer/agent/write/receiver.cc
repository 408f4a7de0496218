#include "transfer/agent/write/receiver.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "transfer/base/check.h"
#include "transfer/plan/limits.h"

namespace kvf {

void Receiver::OpenGrant(const Token& token, GrantTerms terms) {
  if (terms.ready) fenced_.insert(token);
  grants_[token].terms = std::move(terms);
}

void Receiver::CloseGrant(const Token& token, const absl::Status& cause,
                          Task closed) {
  Grant& grant = grants_.at(token);
  KVF_CHECK(grant.closed == nullptr);
  fenced_.erase(token);
  Refuse(token, cause);
  grant.terms.ready = nullptr;
  grant.closed = std::move(closed);
  FinishClosing(token);
}

absl::Status Receiver::OpenScope(uint64_t number) {
  if (number == 0) return Invalid("a scope's number must not be 0");
  if (scopes_.try_emplace(number).second) return absl::OkStatus();
  return Error(KVF_ID_REUSED, "scope ", number, " is open already");
}

void Receiver::FenceScope(uint64_t number, Task fenced) {
  Scope& scope = scopes_.at(number);
  KVF_CHECK(scope.open);
  scope.open = false;
  const absl::Status cause =
      Error(KVF_CANCELLED, "scope ", number, " was fenced");
  // A write that reports leaves the set, so this works on a copy.
  for (const auto& [key, write] : WriteSet(scope.writes)) write->Cancel(cause);
  scope.fenced = std::move(fenced);
  FinishFencing(number);
}

void Receiver::OnMessage(Peer& peer, TransferId transfer, MessageBody message) {
  if (auto* control = std::get_if<Control>(&message))
    return OnControl(peer, transfer, std::move(*control));
  if (const auto* abort = std::get_if<Abort>(&message)) {
    // It may have overtaken its CONTROL, which must then be ignored.
    peer.ledger().Observe(transfer, abort->live);
    peer.Say(transfer, AbortAck{});
  }
  if (Inbound* write = Find(peer.id(), transfer)) write->OnMessage(message);
}

void Receiver::PollFences() {
  std::erase_if(fenced_, [this](const Token& token) {
    Grant& grant = grants_.at(token);
    const std::optional<absl::Status> fired = grant.terms.ready->Poll();
    if (!fired) return false;
    const absl::Status status =
        Annotate(*fired, "while waiting for the destination");
    if (!status.ok()) Refuse(token, status);
    reactor_.Defer(
        [owner = grant.terms.owner, status] { owner->OnReady(status); });
    grant.terms.ready = nullptr;
    for (const auto& [key, write] : grant.writes) write->Reconsider();
    return true;
  });
}

bool Receiver::MayLand(const Inbound& write) const {
  // A failed write's last copies must not land on top of its replacement.
  return !grants_.at(write.token()).terms.ready &&
         writes_.at(write.write().peer).draining.empty();
}

void Receiver::Locate(Inbound& write,
                      absl::AnyInvocable<void(PlannedList)> then) {
  if (write.control().read) {
    then = [this, &write, next = std::move(then)](PlannedList source) mutable {
      next(Answer(write, std::move(source)));
    };
  }
  auto resolve_label = [this, &write,
                        then = std::move(then)](PlannedList checked) mutable {
    if (!checked.ok() || !write.header().labelled() || !write.running())
      return then(std::move(checked));
    absl::StatusOr<ListJob> job =
        grants_.at(write.token())
            .terms.owner->Resolve(write.write(), write.header().destination());
    job.ok() ? planner_.Run(*std::move(job), std::move(then))
             : then(job.status());
  };
  reactor_.Defer(
      [this,
       check = write.header().Check(grants_.at(write.token()).terms.ranges,
                                    self_.authenticator),
       next = std::move(resolve_label)]() mutable {
        planner_.Run(std::move(check), std::move(next));
      });
}

void Receiver::Scatter(const Inbound& write, uint64_t chunk, CopyJob job,
                       Copier::Callback then) {
  const Grant& grant = grants_.at(write.token());
  KVF_CHECK(grant.refusal.ok() && !grant.terms.ready);
  if (timeline_ != nullptr) {
    then = [this, &grant, transfer = write.write().transfer, chunk,
            bytes = job.length,
            then = std::move(then)](const CopyDone& done) mutable {
      timeline_->Add({Timeline::Stage::kScatter, done.started, done.finished,
                      grant.terms.name, transfer, chunk, bytes});
      then(done);
    };
  }
  copier_.Submit(std::move(job), std::move(then));
}

void Receiver::OnDraining(Inbound& write) {
  writes_.at(write.write().peer).draining.insert(write.write().transfer);
}

void Receiver::OnReported(Inbound& write, Outcome outcome) {
  const IncomingWrite& ended = write.write();
  counters_.CountReceived(outcome.bytes, outcome.wire_bytes);
  Grant& grant = grants_.at(write.token());
  TakeEntry(grant.writes, {ended.peer, ended.transfer});
  WritesFromPeer& others = writes_.at(ended.peer);
  if (others.draining.erase(ended.transfer) > 0) {
    for (const auto& [transfer, other] : others.all) other->Reconsider();
  }
  reactor_.Defer([owner = grant.terms.owner, ended,
                  outcome = std::move(outcome)]() mutable {
    owner->OnWriteEnded(ended, std::move(outcome));
  });
  FinishClosing(write.token());
  if (write.scope() == 0) return;
  TakeEntry(scopes_.at(write.scope()).writes, {ended.peer, ended.transfer});
  FinishFencing(write.scope());
}

void Receiver::OnDone(Inbound& write) {
  reactor_.Defer([this, ended = write.write()] {
    WritesFromPeer& writes = writes_.at(ended.peer);
    TakeEntry(writes.all, ended.transfer);
    if (writes.all.empty()) writes_.erase(ended.peer);
    --live_writes_;
  });
}

Inbound* Receiver::Find(Incarnation peer, TransferId transfer) const {
  const auto writes = writes_.find(peer);
  if (writes == writes_.end()) return nullptr;
  const auto write = writes->second.all.find(transfer);
  return write == writes->second.all.end() ? nullptr : write->second.get();
}

void Receiver::OnControl(Peer& peer, TransferId transfer, Control control) {
  if (!peer.ledger().Observe(transfer, control.live)) {
    if (control.retry) OnRetry(peer, transfer, control.timeout);
    return;
  }
  StopSuperseded(peer, transfer, control.live);
  const absl::Status refusal = Accept(peer, transfer, std::move(control));
  if (refusal.ok()) return;
  peer.ledger().NoteOutcome(transfer, refusal);
  peer.Say(transfer, Ready{.refusal = refusal});
}

// The write had been announced before its connection broke.
void Receiver::OnRetry(Peer& peer, TransferId transfer, Duration timeout) {
  Inbound* write = Find(peer.id(), transfer);
  if (write != nullptr && write->running()) {
    if (write->Resume(timeout)) counters_.CountResumedWrite();
    return;
  }
  const absl::Status outcome =
      (write != nullptr ? write->outcome() : peer.ledger().OutcomeOf(transfer))
          .value_or(
              Error(KVF_PEER_LOST,
                    "the connection broke after the write had been accepted"));
  peer.Say(transfer,
           outcome.ok() ? MessageBody(Result{}) : Ready{.refusal = outcome});
}

absl::Status Receiver::Accept(Peer& peer, TransferId transfer,
                              Control control) {
  KVF_RETURN_IF_ERROR(peer.privacy().Admit(transfer, control));
  const auto found = grants_.find(control.token);
  if (found == grants_.end()) {
    const auto closed = closed_.find(control.token);
    return closed != closed_.end()
               ? closed->second
               : Error(KVF_NOT_GRANTED, "the grant is unknown, or has closed");
  }
  Grant& grant = found->second;
  KVF_RETURN_IF_ERROR(grant.refusal);
  if (control.read && !grant.terms.access.read)
    return Error(KVF_NOT_GRANTED, "the grant was not opened as readable");
  if (!control.read && !grant.terms.access.write)
    return Error(KVF_NOT_GRANTED, "the grant is read-only");
  KVF_RETURN_IF_ERROR(CheckScope(control.scope));
  if (control.chunk_bytes > peer.terms().chunk_bytes) {
    return Invalid("chunks of ", control.chunk_bytes,
                   " bytes are over this side's ", peer.terms().chunk_bytes);
  }
  if (self_.info.checksum && !control.checksum)
    return Invalid("this side requires checksums");
  if (control.may_compress && peer.terms().compress == Choice::kOff)
    return Error(KVF_UNSUPPORTED, "this side does not take compressed chunks");
  if (control.labelled && control.destination_bytes > kMaxAuxBytes)
    return Invalid("the label is ", control.destination_bytes,
                   " bytes, and the fixed limit is ", kMaxAuxBytes);
  KVF_RETURN_IF_ERROR(dispatcher_.CheckRoomForIncoming(peer.id()));
  const IncomingWrite incoming{peer.id(), transfer, control.payload_bytes,
                               control.notice_bytes,
                               control.read && control.read->extends};
  KVF_RETURN_IF_ERROR(grant.terms.owner->Admit(incoming));

  Owner& owner = *this;
  auto& write = writes_[peer.id()].all[transfer];
  KVF_CHECK(write == nullptr);
  write = std::make_unique<Inbound>(peer, incoming, std::move(control), owner,
                                    reactor_, dispatcher_);
  ++live_writes_;
  grant.writes[{peer.id(), transfer}] = write.get();
  if (write->scope() != 0)
    scopes_.at(write->scope()).writes[{peer.id(), transfer}] = write.get();
  write->Start();
  return absl::OkStatus();
}

PlannedList Receiver::Answer(const Inbound& request, PlannedList source) {
  if (!source.ok() || !request.running()) return source;
  KVF_RETURN_IF_ERROR(answers_.Begin(
      request.peer(),
      {request.control(), *std::move(source), request.header().heap_bytes(),
       grants_.at(request.token()).terms.ready}));
  return NoBytes();
}

void Receiver::StopSuperseded(const Peer& peer, TransferId transfer,
                              const LiveTransfers& live) {
  const auto writes = writes_.find(peer.id());
  if (writes == writes_.end()) return;
  for (const auto& [earlier, write] : writes->second.all) {
    if (earlier < transfer && write->running() &&
        !std::ranges::binary_search(live, earlier)) {
      write->Cancel(Error(KVF_CANCELLED, "the sender gave the write up"));
    }
  }
}

void Receiver::Refuse(const Token& token, const absl::Status& cause) {
  Grant& grant = grants_.at(token);
  grant.refusal =
      cause.ok() ? Error(KVF_NOT_GRANTED, "the grant has closed") : cause;
  // A write that reports leaves the map, so this works on a copy.
  for (const auto& [key, write] : std::map(grant.writes))
    write->Cancel(grant.refusal);
  answers_.Stop(token, grant.refusal);
}

void Receiver::FinishClosing(const Token& token) {
  const auto grant = grants_.find(token);
  if (grant->second.closed == nullptr || !grant->second.writes.empty() ||
      answers_.Uses(token))
    return;
  reactor_.Defer(std::move(grant->second.closed));
  closed_[token] = grant->second.refusal;
  closed_order_.push_back(token);
  grants_.erase(grant);
  constexpr size_t kMostRemembered = 4096;
  if (closed_order_.size() > kMostRemembered) {
    closed_.erase(closed_order_.front());
    closed_order_.pop_front();
  }
}

absl::Status Receiver::CheckScope(uint64_t number) const {
  const auto scope = scopes_.find(number);
  if (number == 0 || (scope != scopes_.end() && scope->second.open))
    return absl::OkStatus();
  return Error(KVF_CANCELLED, "scope ", number,
               " was fenced, or has not been opened");
}

void Receiver::FinishFencing(uint64_t number) {
  Scope& scope = scopes_.at(number);
  if (scope.fenced == nullptr || !scope.writes.empty()) return;
  reactor_.Defer(std::move(scope.fenced));
  scopes_.erase(number);
}

}  // namespace kvf
