#include "transfer/agent/write/receiver.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "transfer/plan/limits.h"

namespace kvf {

void Receiver::OpenGrant(const Token& token, GrantTerms terms) {
  if (terms.ready) fenced_.insert(token);
  grants_[token].terms = std::move(terms);
}

void Receiver::CloseGrant(const Token& token, const absl::Status& cause,
                          Task closed) {
  Grant& grant = grants_.at(token);
  fenced_.erase(token);
  Refuse(grant, cause);
  grant.terms.ready = nullptr;
  grant.closed = std::move(closed);
  FinishClosing(token);
}

void Receiver::OnMessage(Link& link, TransferId transfer, MessageBody message) {
  if (auto* control = std::get_if<Control>(&message))
    return OnControl(link, transfer, std::move(*control));
  if (const auto* abort = std::get_if<Abort>(&message)) {
    // It may have overtaken its CONTROL, which must then be ignored.
    link.ledger().Observe(transfer, abort->live);
    link.Say(transfer, AbortAck{});
  }
  if (Inbound* write = Find(link.peer(), transfer)) write->OnMessage(message);
}

void Receiver::OnLinkRetired(const Link& link, const absl::Status& cause) {
  const auto lane = lanes_.find(link.peer());
  if (lane == lanes_.end()) return;
  for (const auto& [transfer, write] : lane->second)
    write->OnLinkRetired(cause);
}

void Receiver::PollFences() {
  std::erase_if(fenced_, [this](const Token& token) {
    Grant& grant = grants_.at(token);
    const std::optional<absl::Status> fired = grant.terms.ready->Poll();
    if (!fired) return false;
    const absl::Status status =
        Annotate(*fired, "while waiting for the destination");
    if (!status.ok()) Refuse(grant, status);
    context_.reactor.Defer(
        [owner = grant.terms.owner, status] { owner->OnReady(status); });
    grant.terms.ready = nullptr;
    context_.buffers_changed = true;
    return true;
  });
}

bool Receiver::MayLand(const Inbound& write) const {
  if (TermsOf(write).ready) return false;
  // A failed write's last copies must not land on top of its replacement.
  return std::ranges::none_of(
      lanes_.at(write.write().peer),
      [](const auto& other) { return other.second->draining(); });
}

void Receiver::OnReported(Inbound& write, Outcome outcome) {
  Grant& grant = grants_.at(write.token());
  grant.writes.erase({write.write().peer, write.write().transfer});
  context_.buffers_changed = true;
  context_.reactor.Defer([owner = grant.terms.owner, ended = write.write(),
                          outcome = std::move(outcome)]() mutable {
    owner->OnWriteEnded(ended, std::move(outcome));
  });
  FinishClosing(write.token());
}

void Receiver::OnDone(Inbound& write) {
  context_.reactor.Defer([this, ended = write.write()] {
    Lane& lane = lanes_.at(ended.peer);
    lane.erase(ended.transfer);
    if (lane.empty()) lanes_.erase(ended.peer);
    --live_writes_;
    context_.buffers_changed = true;
  });
}

Inbound* Receiver::Find(Incarnation peer, TransferId transfer) const {
  const auto lane = lanes_.find(peer);
  if (lane == lanes_.end()) return nullptr;
  const auto write = lane->second.find(transfer);
  return write == lane->second.end() ? nullptr : write->second.get();
}

void Receiver::OnControl(Link& link, TransferId transfer, Control control) {
  absl::Status refusal;
  if (link.ledger().Observe(transfer, control.live)) {
    StopSuperseded(link, transfer, control.live);
    refusal = Accept(link, transfer, std::move(control));
  } else if (const Inbound* write = Find(link.peer(), transfer);
             control.retry && (write == nullptr || !write->running())) {
    refusal = Error(KVF_PEER_LOST,
                    "the connection broke after the write had been accepted");
  }
  if (!refusal.ok()) link.Say(transfer, Ready{.refusal = refusal});
}

absl::Status Receiver::Accept(Link& link, TransferId transfer,
                              Control control) {
  const auto found = grants_.find(control.token);
  if (found == grants_.end()) {
    const auto closed = closed_.find(control.token);
    return closed != closed_.end()
               ? closed->second
               : Error(KVF_NOT_GRANTED, "the grant is unknown, or has closed");
  }
  Grant& grant = found->second;
  KVF_RETURN_IF_ERROR(grant.refusal);
  if (control.chunk_bytes > link.chunk_bytes()) {
    return Invalid("chunks of ", control.chunk_bytes,
                   " bytes are over this side's ", link.chunk_bytes());
  }
  if (context_.options.checksum && !control.checksum)
    return Invalid("this side requires checksums");
  if (control.labelled && control.destination_bytes > kMaxAuxBytes)
    return Invalid("the label is too long");
  // Beyond the sender's slots, some may still be settling here.
  if (const auto lane = lanes_.find(link.peer());
      live_writes_ >= kMaxLiveOps ||
      (lane != lanes_.end() && lane->second.size() >= 4 * kWritesPerPeer)) {
    return Error(KVF_RESOURCE_EXHAUSTED,
                 "the receiver has too many writes under way");
  }
  const IncomingWrite incoming{link.peer(), transfer, control.payload_bytes,
                               control.notice_bytes};
  KVF_RETURN_IF_ERROR(grant.terms.owner->Admit(incoming));

  Owner& owner = *this;
  auto& write = lanes_[link.peer()][transfer];
  write = std::make_unique<Inbound>(context_, owner, scheduler_, header_budget_,
                                    link, incoming, std::move(control));
  ++live_writes_;
  grant.writes[{link.peer(), transfer}] = write.get();
  write->Start();
  return absl::OkStatus();
}

void Receiver::StopSuperseded(const Link& link, TransferId transfer,
                              const LiveTransfers& live) {
  const auto lane = lanes_.find(link.peer());
  if (lane == lanes_.end()) return;
  for (const auto& [earlier, write] : lane->second) {
    if (earlier < transfer && write->running() &&
        !std::ranges::binary_search(live, earlier)) {
      write->Cancel(Error(KVF_CANCELLED, "the sender gave the write up"));
    }
  }
}

void Receiver::Refuse(Grant& grant, const absl::Status& cause) {
  grant.refusal =
      cause.ok() ? Error(KVF_NOT_GRANTED, "the grant has closed") : cause;
  // A write that reports leaves the map, so this works on a copy.
  for (const auto& [key, write] : std::map(grant.writes))
    write->Cancel(grant.refusal);
}

void Receiver::FinishClosing(const Token& token) {
  const auto grant = grants_.find(token);
  if (grant->second.closed == nullptr || !grant->second.writes.empty()) return;
  context_.reactor.Defer(std::move(grant->second.closed));
  closed_[token] = grant->second.refusal;
  closed_order_.push_back(token);
  grants_.erase(grant);
  constexpr size_t kMostRemembered = 4096;
  if (closed_order_.size() > kMostRemembered) {
    closed_.erase(closed_order_.front());
    closed_order_.pop_front();
  }
}

}  // namespace kvf
