#include "testing/sim/fake_backend.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "transfer/protocol/codec.h"

namespace kvf::sim {

FakeBackend::FakeBackend(Fabric& fabric, Life& life)
    : fabric_(fabric), life_(life), index_(fabric.backends.size()) {
  fabric.backends.push_back(this);
}

void FakeBackend::BreakConnections() {
  for (size_t i = 0; i < endpoints_.size(); ++i) {
    if (!endpoints_[i].awaits) Break(i + 1);
  }
  for (const auto& [caller, call] : calls_)
    fabric_.backends[caller]->Break(call.endpoint);
}

void FakeBackend::Break(EndpointId endpoint) {
  Endpoint& broken = endpoints_[endpoint - 1];
  if (broken.closed || std::exchange(broken.broken, true)) return;
  HangUp(endpoint);
  Task tell = [this, endpoint] {
    events_.push_back({BackendEvent::Kind::kEndpointFailed, endpoint,
                       Error(KVF_PEER_LOST, "reset")});
    life_.wake();
  };
  // It hears of that before any message of the next call.
  broken.awaits ? tell() : schedule().Soon(std::move(tell));
}

void FakeBackend::OnCall(FakeBackend& caller, EndpointId call) {
  if (call <= calls_[caller.index_].endpoint) return;
  calls_[caller.index_] = {call};
  for (size_t i = 0; i < endpoints_.size(); ++i) {
    Endpoint& endpoint = endpoints_[i];
    if (!endpoint.awaits || endpoint.peer != &caller) continue;
    if (endpoint.call != 0) Break(i + 1);
    for (Task& step : std::exchange(endpoint.held, {}))
      WhenConnected(i + 1, std::move(step));
  }
}

void FakeBackend::OnHangUp(FakeBackend& caller, EndpointId call) {
  if (call >= calls_[caller.index_].endpoint)
    calls_[caller.index_] = {call, true};
  for (size_t i = 0; i < endpoints_.size(); ++i) {
    if (endpoints_[i].peer == &caller && endpoints_[i].call == call)
      Break(i + 1);
  }
}

void FakeBackend::HangUp(EndpointId endpoint) {
  const Endpoint& from = endpoints_[endpoint - 1];
  if (!fabric_.weather.one_way || from.awaits || from.silent ||
      fabric_.closing || IsCutOffFrom(*from.peer))
    return;
  schedule().Soon(
      [this, &from, endpoint] { from.peer->OnHangUp(*this, endpoint); });
}

void FakeBackend::WhenConnected(EndpointId endpoint, Task step) {
  Endpoint& from = endpoints_[endpoint - 1];
  if (from.awaits && from.call == 0 && !from.broken) {
    const auto call = calls_.find(from.peer->index_);
    if (call == calls_.end() || call->second.ended)
      return from.held.push_back(std::move(step));
    from.call = call->second.endpoint;
  }
  step();
}

void FakeBackend::ForgetConnections() {
  const bool both_ways = !schedule().OneIn(3);
  for (FakeBackend* backend : fabric_.backends) {
    for (Endpoint& endpoint : backend->endpoints_)
      endpoint.silent |=
          backend == this || (both_ways && endpoint.peer == this);
  }
}

absl::StatusOr<EndpointId> FakeBackend::Connect(std::string_view address) {
  if (Storm(32))
    return Error(KVF_RESOURCE_EXHAUSTED, "injected: no descriptor");
  FakeBackend* peer = fabric_.backends.at(std::stoul(std::string(address)));
  if (IsCutOffFrom(*peer) && schedule().OneIn(2))
    return Error(KVF_DEADLINE_EXCEEDED, "injected: no route");
  endpoints_.push_back({peer, ChooseRdma()});
  return endpoints_.size();
}

absl::StatusOr<EndpointId> FakeBackend::Await(std::string_view address) {
  if (!fabric_.weather.one_way) return Connect(address);
  endpoints_.push_back(
      {.peer = fabric_.backends.at(std::stoul(std::string(address))),
       .rdma = ChooseRdma(),
       .awaits = true});
  return endpoints_.size();
}

void FakeBackend::Disconnect(EndpointId endpoint) {
  Endpoint& closed = endpoints_.at(endpoint - 1);
  closed.closed = true;
  HangUp(endpoint);
  if (closed.held.empty()) return;
  closed.broken = true;
  for (Task& step : std::exchange(closed.held, {}))
    schedule().Soon(std::move(step));
}

absl::StatusOr<MemoryId> FakeBackend::Register(std::byte* data, size_t length) {
  std::shared_ptr<Pages> pages = fabric_.memory.At(data);
  schedule().Require(
      pages != nullptr && length <= pages->size,
      "promise 3: the backend was given memory that is not staging");
  registered_[++last_memory_] = std::move(pages);
  return last_memory_;
}

void FakeBackend::Deregister(MemoryId memory) {
  if (fabric_.closing) return;
  schedule().Require(!registered_.extract(memory).mapped()->lent,
                     "a buffer was deregistered with an op in flight");
  const auto shared = shared_.extract(memory);
  if (!shared) return;
  FakeBackend& peer = *shared.mapped().first;
  for (size_t i = 0; i < peer.endpoints_.size(); ++i) {
    if (peer.endpoints_[i].peer != this || peer.endpoints_[i].closed) continue;
    peer.events_.push_back({.kind = BackendEvent::Kind::kPeerMemoryWithdrawn,
                            .id = i + 1,
                            .peer_memory = memory});
    peer.life_.wake();
  }
}

absl::StatusOr<bool> FakeBackend::Send(EndpointId endpoint, uint64_t tag,
                                       BackendBuffer buffer, OpId op) {
  if (schedule().OneIn(16)) return false;
  schedule().Require(!endpoints_.at(endpoint - 1).closed,
                     "a send on a closed endpoint");
  Borrow(op, buffer, tag);
  if (fabric_.weather.rdma && !endpoints_[endpoint - 1].rdma &&
      tag == kControlTag)
    CheckIsEncrypted({buffer.data, buffer.length});
  Task send = [=, this] {
    if (tag != kControlTag)
      return WhenRunning([=, this] { Stream(endpoint, tag, buffer, op); });
    if (Loses(endpoint, op)) return;
    Touch(op);
    Bytes bytes(buffer.data, buffer.data + buffer.length);
    FakeBackend& peer = *endpoints_[endpoint - 1].peer;
    peer.Arrive(tag, bytes);
    Repeat(peer, tag, std::move(bytes));
    Complete(op, absl::OkStatus());
  };
  WhenConnected(endpoint, [this, send = std::move(send)]() mutable {
    schedule().Soon(std::move(send));
  });
  return true;
}

absl::StatusOr<bool> FakeBackend::Receive(uint64_t tag, BackendBuffer buffer,
                                          OpId op) {
  if (schedule().OneIn(16)) return false;
  Borrow(op, buffer, tag);
  posted_.push_back({op, tag, buffer});
  if (tag == kControlTag && !unexpected_control_.empty()) {
    Deliver(Match(tag).value(), unexpected_control_.front());
    unexpected_control_.pop_front();
  }
  return true;
}

void FakeBackend::CancelReceive(OpId op) {
  const auto receive = std::ranges::find(posted_, op, &Posted::op);
  if (receive == posted_.end()) return;
  if (Storm(4)) {
    return schedule().After(
        schedule().UpTo(milliseconds(600)),
        [this, op, buffer = receive->buffer] {
          if (std::ranges::count(posted_, op, &Posted::op) == 0) return;
          Touch(op);
          std::memset(buffer.data, 0xee, buffer.length);
        });
  }
  posted_.erase(receive);
  Complete(op, Error(KVF_CANCELLED, "cancelled"));
}

bool FakeBackend::Progress(std::vector<BackendEvent>& events) {
  for (const BackendEvent& event : events_) {
    if (event.kind != BackendEvent::Kind::kCompleted) continue;
    if (const auto pages = borrowed_.extract(event.id))
      pages.mapped()->lent = false;
  }
  events.insert(events.end(), events_.begin(), events_.end());
  events_.clear();
  return false;
}

absl::StatusOr<MemoryId> FakeBackend::Share(EndpointId endpoint,
                                            std::byte* data, size_t length,
                                            UniqueFd memfd) {
  KVF_ASSIGN_OR_RETURN(const MemoryId memory, Register(data, length));
  shared_[memory] = {endpoints_.at(endpoint - 1).peer, memfd.Release()};
  return memory;
}

absl::StatusOr<UniqueFd> FakeBackend::TakePeerMemory(EndpointId endpoint,
                                                     MemoryId peer_memory) {
  auto& offers = endpoints_.at(endpoint - 1).peer->shared_;
  const auto offer = offers.find(peer_memory);
  if (offer == offers.end())
    return Error(KVF_PEER_LOST, "the peer has withdrawn that memory");
  schedule().Require(offer->second.first == this,
                     "a buffer shared with one peer was credited to another");
  if (offer->second.second == -1)
    return Error(KVF_PEER_LOST, "that memory has been taken");
  return UniqueFd(std::exchange(offer->second.second, -1));
}

absl::StatusOr<bool> FakeBackend::SendInPlace(EndpointId endpoint, uint64_t tag,
                                              MemoryId peer_memory,
                                              size_t length, OpId op) {
  if (schedule().OneIn(16)) return false;
  schedule().Soon([=, this] {
    if (Loses(endpoint, op)) return;
    FakeBackend& peer = *endpoints_[endpoint - 1].peer;
    const auto receive =
        std::ranges::find_if(peer.posted_, [&](const Posted& one) {
          return one.tag == tag && one.buffer.memory == peer_memory;
        });
    if (receive != peer.posted_.end()) {
      peer.Complete(receive->op, absl::OkStatus(),
                    std::min(length, receive->buffer.length));
      peer.posted_.erase(receive);
    }
    Complete(op, absl::OkStatus());
  });
  return true;
}

void FakeBackend::Borrow(OpId op, const BackendBuffer& buffer, uint64_t tag) {
  const std::shared_ptr<Pages>& pages = registered_.at(buffer.memory);
  schedule().Require(
      pages->bytes.get() == buffer.data && buffer.length <= pages->size,
      "an op outside its registration");
  schedule().Require(buffer.length <= traits().max_message_bytes &&
                         tag >> traits().tag_bits == 0,
                     "a message or tag over the limit");
  schedule().Require(!pages->lent && !pages->condemned,
                     "a buffer was reused while the transport still had it");
  schedule().Require(
      !pages->written_uncredited,
      "a shared buffer was recycled while its sender could still write it");
  pages->lent = true;
  borrowed_[op] = pages;
}

// It can read only what the first secret has signed.
void FakeBackend::CheckIsEncrypted(std::span<const std::byte> bundle) const {
  static const Authenticator first(kFirstSecret);
  while (!bundle.empty()) {
    const auto envelope = DecodeFrame(TakeFrame(bundle), first);
    const auto* control =
        envelope.ok() ? std::get_if<Control>(&envelope->body) : nullptr;
    schedule().Require(control == nullptr || control->encrypted,
                       "a write crossed an open network in the clear");
  }
}

void FakeBackend::Touch(OpId op) const {
  schedule().Require(!borrowed_.at(op)->unmapped,
                     "a buffer was unmapped while the transport still had it");
}

void FakeBackend::Complete(OpId op, const absl::Status& status, size_t length) {
  schedule().Soon([=, this] {
    events_.push_back({.id = op, .status = status, .length = length});
    life_.wake();
  });
}

bool FakeBackend::Loses(EndpointId endpoint, OpId op) {
  Endpoint& from = endpoints_[endpoint - 1];
  from.silent |= IsCutOffFrom(*from.peer);
  if (from.call != 0) {
    Endpoint& call = from.peer->endpoints_[from.call - 1];
    from.silent = call.silent |= from.silent;
    if (!from.silent && (call.closed || call.broken)) Break(endpoint);
  }
  if (from.peer->life_.dead || from.silent) {
    if (schedule().OneIn(2)) Complete(op, absl::OkStatus());
    return true;
  }
  if (!from.broken && !(from.closed && Storm(2))) {
    if (fabric_.weather.one_way && !from.awaits)
      from.peer->OnCall(*this, endpoint);
    return false;
  }
  if (schedule().OneIn(2)) Complete(op, Error(KVF_PEER_LOST, "reset"));
  return true;
}

void FakeBackend::WhenRunning(Task step) {
  if (life_.dead) return;
  if (schedule().now() >= life_.frozen_until) return step();
  schedule().At(life_.frozen_until, [this, step = std::move(step)]() mutable {
    WhenRunning(std::move(step));
  });
}

std::optional<FakeBackend::Posted> FakeBackend::Match(uint64_t tag) {
  const auto receive = std::ranges::find(posted_, tag, &Posted::tag);
  if (receive == posted_.end()) return std::nullopt;
  const Posted matched = *receive;
  posted_.erase(receive);
  return matched;
}

void FakeBackend::Arrive(uint64_t tag, const Bytes& bytes) {
  if (const std::optional<Posted> receive = Match(tag))
    return Deliver(*receive, bytes);
  if (tag == kControlTag) unexpected_control_.push_back(bytes);
}

void FakeBackend::Deliver(const Posted& receive, const Bytes& bytes) {
  Touch(receive.op);
  const size_t length = std::min(bytes.size(), receive.buffer.length);
  std::memcpy(receive.buffer.data, bytes.data(), length);
  Complete(receive.op,
           length < bytes.size() ? Error(KVF_CORRUPTED, "truncated")
                                 : absl::OkStatus(),
           length);
}

// DATA moves in two halves, each read from the sender's buffer only when it
// goes, so a sender can stop between them for as long as it likes.
void FakeBackend::Stream(EndpointId endpoint, uint64_t tag,
                         BackendBuffer buffer, OpId op) {
  if (Loses(endpoint, op)) return;
  FakeBackend& peer = *endpoints_[endpoint - 1].peer;
  const std::optional<Posted> receive = peer.Match(tag);
  if (!receive) return Complete(op, absl::OkStatus());
  Touch(op);
  peer.Touch(receive->op);
  Bytes bytes(buffer.data, buffer.data + buffer.length);
  std::memcpy(receive->buffer.data, buffer.data,
              std::min(buffer.length / 2, receive->buffer.length));
  const Duration pause =
      Storm(32) ? schedule().UpTo(milliseconds(600)) : schedule().Delay();
  Task finish = [=, this]() mutable {
    FinishStream(endpoint, *receive, buffer, op, std::move(bytes));
  };
  if (fabric_.weather.receiver_pulls) {
    finish = [&peer, finish = std::move(finish)]() mutable {
      peer.WhenRunning(std::move(finish));
    };
  }
  schedule().After(pause, [this, finish = std::move(finish)]() mutable {
    WhenRunning(std::move(finish));
  });
}

void FakeBackend::FinishStream(EndpointId endpoint, const Posted& receive,
                               BackendBuffer buffer, OpId op, Bytes bytes) {
  FakeBackend& peer = *endpoints_[endpoint - 1].peer;
  if (Loses(endpoint, op)) {
    if (schedule().OneIn(2))
      peer.Complete(receive.op, Error(KVF_PEER_LOST, "reset"));
    return;
  }
  Touch(op);
  std::copy(buffer.data + buffer.length / 2, buffer.data + buffer.length,
            &bytes[buffer.length / 2]);
  if ((fabric_.weather.checksums || fabric_.weather.encrypted) && Storm(32))
    bytes[schedule().Below(bytes.size())] ^= std::byte{1};
  peer.Deliver(receive, bytes);
  if (fabric_.weather.repeats_chunks)
    Repeat(peer, receive.tag, std::move(bytes));
  Complete(op, absl::OkStatus());
}

void FakeBackend::Repeat(FakeBackend& peer, uint64_t tag, Bytes bytes) {
  const bool crowded = tag != kControlTag && traits().tag_bits <= 8;
  if (!schedule().OneIn(crowded ? 2 : 16)) return;
  schedule().After(
      schedule().UpTo(milliseconds(20)),
      [&peer, tag, bytes = std::move(bytes)] { peer.Arrive(tag, bytes); });
}

}  // namespace kvf::sim
