#include "transfer/backends/tcp/switchboard.h"

#include <utility>

namespace kvf::tcp {
namespace {

// A few for each of the most peers that an agent has.
constexpr size_t kMostCalls = 16384;
// A peer that lives dials again at once. A dead one cannot be dialled to find
// out, so staying away for this long stands in for a refused connection.
constexpr Duration kTimeToCallBack = std::chrono::milliseconds(700);

absl::Status StayedAway() {
  return Error(KVF_PEER_LOST, "the peer hung up, and has not dialled again");
}

}  // namespace

absl::StatusOr<EndpointId> Switchboard::Dial(const InstanceId& peer,
                                             const HostPort& to) {
  const uint64_t id = ++last_id_;
  auto link = std::make_unique<Link>(sockets_, id);
  KVF_RETURN_IF_ERROR(link->Dial(to, self_, peer));
  lines_[id].link = std::move(link);
  endpoints_[id] = {.peer = peer, .dials = true, .link = id};
  return id;
}

EndpointId Switchboard::Await(const InstanceId& peer) {
  endpoints_[++last_id_] = {peer};
  return last_id_;
}

// A borrowed link stays if it can. Its caller ends it on hearing of the new
// generation, and would take an end from this side for a second break.
void Switchboard::Disconnect(EndpointId id) {
  const auto removed = endpoints_.extract(id);
  if (!removed) return;
  const Endpoint& endpoint = removed.mapped();
  for (const Outgoing& frame : endpoint.held)
    sockets_.events.Completed(frame.op, EndpointClosed());
  const auto line = lines_.find(endpoint.link);
  if (line == lines_.end()) return;
  if (endpoint.dials || !endpoint.failure.ok() ||
      !line->second.link->DropQueued(EndpointClosed()))
    Close(endpoint.link, EndpointClosed());
}

void Switchboard::Adopt(const Introduction& introduction, UniqueFd socket) {
  const CallId call(introduction.caller, introduction.link);
  if (introduction.stream == 0 && !calls_.contains(call) &&
      calls_.size() < kMostCalls) {
    const LinkId id = ++last_id_;
    lines_.emplace(id, Line{std::make_unique<Link>(sockets_, id), call});
    calls_[call] = id;
    hung_up_.erase(call.first);
  }
  const auto found = calls_.find(call);
  if (found == calls_.end()) return;
  const LinkId link = found->second;
  lines_.at(link).link->Adopt(introduction.stream, std::move(socket));
  NoteState(link);
  if (introduction.stream != 0 || link != LatestFrom(introduction.caller))
    return;
  for (auto& [id, endpoint] : endpoints_) {
    if (endpoint.dials || endpoint.peer != introduction.caller) continue;
    if (endpoint.link == 0) {
      SendHeld(endpoint);
    } else if (endpoint.link != link) {
      Fail(id, endpoint, Error(KVF_PEER_LOST, "the peer has dialled again"));
    }
  }
}

void Switchboard::HangUpOnCallers() {
  while (!calls_.empty()) {
    Close(
        calls_.begin()->second,
        Error(KVF_DEADLINE_EXCEEDED, "the peer has to prove the secret again"));
  }
}

absl::Status Switchboard::Send(EndpointId id, const Outgoing& frame) {
  const auto found = endpoints_.find(id);
  if (found == endpoints_.end()) return EndpointClosed();
  Endpoint& endpoint = found->second;
  KVF_RETURN_IF_ERROR(endpoint.failure);
  if (!endpoint.dials && HasStayedAway(endpoint.peer)) return StayedAway();
  endpoint.held.push_back(frame);
  SendHeld(endpoint);
  return absl::OkStatus();
}

void Switchboard::OnReady(uint64_t key, uint32_t events) {
  const auto line = lines_.find(Link::OfKey(key));
  if (line == lines_.end()) return;
  line->second.link->OnReady(key, events);
  NoteState(line->first);
}

void Switchboard::ReportFailures() {
  if (next_vigil_end_ != kNever && Clock::now() >= next_vigil_end_) EndVigils();
  while (has_failures()) {
    const LinkId id = *failed_links_.begin();
    const InstanceId caller = lines_.at(id).call.first;
    const absl::Status cause = lines_.at(id).link->failure();
    Close(id, cause);
    if (caller == InstanceId() || CodeOf(cause) != KVF_PEER_LOST ||
        LatestFrom(caller) != 0)
      continue;
    if (hung_up_.size() >= kMostCalls) hung_up_.erase(hung_up_.begin());
    hung_up_[caller] = {};
  }
}

// One that hung up while idle owes no call until it is waited for.
bool Switchboard::HasStayedAway(const InstanceId& peer) {
  const auto found = hung_up_.find(peer);
  if (found == hung_up_.end()) return false;
  Vigil& vigil = found->second;
  const Time now = Clock::now();
  if (std::exchange(vigil.last_send, now) + kTimeToCallBack < now)
    vigil.first_send = now;
  const Time end = vigil.first_send + kTimeToCallBack;
  if (now < end) next_vigil_end_ = std::min(next_vigil_end_, end);
  return now >= end;
}

// A send that is held may be the only one that the agent has a buffer for.
void Switchboard::EndVigils() {
  next_vigil_end_ = kNever;
  const Time now = Clock::now();
  for (auto& [id, endpoint] : endpoints_) {
    const auto vigil = hung_up_.find(endpoint.peer);
    if (endpoint.held.empty() || vigil == hung_up_.end()) continue;
    vigil->second.last_send = now;
    if (HasStayedAway(endpoint.peer)) Fail(id, endpoint, StayedAway());
  }
}

LinkId Switchboard::LatestFrom(const InstanceId& peer) const {
  auto call = calls_.upper_bound({peer, UINT64_MAX});
  return call != calls_.begin() && (--call)->first.first == peer ? call->second
                                                                 : 0;
}

void Switchboard::SendHeld(Endpoint& endpoint) {
  if (endpoint.held.empty()) return;
  if (endpoint.link == 0) {
    const LinkId latest = LatestFrom(endpoint.peer);
    if (latest == 0 || failed_links_.contains(latest)) return;
    endpoint.link = latest;
  }
  while (!endpoint.held.empty()) {
    const Outgoing frame = endpoint.held.front();
    endpoint.held.pop_front();
    lines_.at(endpoint.link).link->Send(frame);
  }
  NoteState(endpoint.link);
}

void Switchboard::NoteState(LinkId id) {
  if (!lines_.at(id).link->failure().ok()) failed_links_.insert(id);
}

void Switchboard::Fail(EndpointId id, Endpoint& endpoint,
                       const absl::Status& cause) {
  if (!endpoint.failure.ok()) return;
  endpoint.failure = cause;
  sockets_.events.EndpointFailed(id, cause);
}

void Switchboard::Close(LinkId id, const absl::Status& cause) {
  const auto removed = lines_.extract(id);
  failed_links_.erase(id);
  calls_.erase(removed.mapped().call);
  for (auto& [endpoint_id, endpoint] : endpoints_) {
    if (endpoint.link == id) Fail(endpoint_id, endpoint, cause);
  }
  removed.mapped().link->Close(cause);
}

}  // namespace kvf::tcp
