#include "transfer/backends/shm/endpoints.h"

#include <algorithm>
#include <utility>

namespace kvf::shm {

absl::StatusOr<EndpointId> Endpoints::Connect(const Name& own,
                                              const Name& peer) {
  KVF_ASSIGN_OR_RETURN(auto outbound, Outbound::Open(own, peer, events_));
  const EndpointId id = ++last_id_;
  KVF_RETURN_IF_ERROR(poller_.Add(outbound->socket(), id));
  by_peer_.emplace(outbound->peer(), id);
  Flush(id, endpoints_[id] = {std::move(outbound)});
  return id;
}

void Endpoints::Disconnect(EndpointId id) {
  const auto closed = endpoints_.extract(id);
  if (!closed) return;
  Outbound& outbound = *closed.mapped().outbound;
  outbound.FailSends(EndpointClosed());
  poller_.Remove(outbound.socket());
  const auto [first, last] = by_peer_.equal_range(outbound.peer());
  by_peer_.erase(std::find_if(
      first, last, [id](const auto& entry) { return entry.second == id; }));
}

absl::StatusOr<PeerId> Endpoints::PeerOf(EndpointId id) const {
  const auto found = endpoints_.find(id);
  if (found == endpoints_.end()) return EndpointClosed();
  return found->second.outbound->peer();
}

absl::Status Endpoints::Send(EndpointId id, const Record& record,
                             const std::byte* payload, OpId op) {
  KVF_ASSIGN_OR_RETURN(Endpoint * endpoint, Usable(id));
  endpoint->outbound->Send(record, payload, op);
  Flush(id, *endpoint);
  return absl::OkStatus();
}

absl::Status Endpoints::Notify(EndpointId id, Parcel parcel) {
  KVF_ASSIGN_OR_RETURN(Endpoint * endpoint, Usable(id));
  endpoint->outbound->Notify(std::move(parcel));
  Flush(id, *endpoint);
  return absl::OkStatus();
}

void Endpoints::OnReady(EndpointId id) {
  const absl::StatusOr<Endpoint*> endpoint = Usable(id);
  if (!endpoint.ok()) return;
  (*endpoint)->outbound->ReadDoorbells();
  Flush(id, **endpoint);
}

void Endpoints::ReportWithdrawn(const PeerId& peer, MemoryId memory) {
  for (auto [entry, last] = by_peer_.equal_range(peer); entry != last; ++entry)
    events_.Withdrawn(entry->second, memory);
}

void Endpoints::FailAllTo(const PeerId& peer, const absl::Status& cause) {
  for (auto [entry, last] = by_peer_.equal_range(peer); entry != last;
       ++entry) {
    Endpoint& endpoint = endpoints_.at(entry->second);
    if (endpoint.state == State::kReported) continue;
    endpoint.outbound->Fail(cause);
    Flush(entry->second, endpoint);
  }
}

absl::Status Endpoints::FailureOf(EndpointId id) const {
  const auto found = endpoints_.find(id);
  return found == endpoints_.end() ? EndpointClosed()
                                   : found->second.outbound->failure();
}

void Endpoints::ReportFailures() {
  for (const EndpointId id : std::exchange(failed_, {})) {
    const auto found = endpoints_.find(id);
    if (found == endpoints_.end()) continue;
    Outbound& outbound = *found->second.outbound;
    found->second.state = State::kReported;
    events_.EndpointFailed(id, outbound.failure());
    outbound.FailSends(outbound.failure());
  }
}

absl::StatusOr<Endpoints::Endpoint*> Endpoints::Usable(EndpointId id) {
  const auto found = endpoints_.find(id);
  if (found == endpoints_.end()) return EndpointClosed();
  if (found->second.state == State::kReported)
    return found->second.outbound->failure();
  return &found->second;
}

void Endpoints::Flush(EndpointId id, Endpoint& endpoint) {
  if (endpoint.state == State::kFailed) return;
  Outbound& outbound = *endpoint.outbound;
  outbound.Flush();
  if (!outbound.failure().ok()) {
    endpoint.state = State::kFailed;
    poller_.Remove(outbound.socket());
    failed_.push_back(id);
    return;
  }
  const State state =
      outbound.socket_full() ? State::kAwaitingRoom : State::kOpen;
  if (std::exchange(endpoint.state, state) == state) return;
  // Changing a member allocates nothing, so it cannot fail.
  poller_
      .Change(outbound.socket(), id,
              outbound.socket_full() ? EPOLLIN | EPOLLOUT : EPOLLIN)
      .IgnoreError();
}

}  // namespace kvf::shm
