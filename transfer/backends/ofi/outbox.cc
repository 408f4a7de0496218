#include "transfer/backends/ofi/outbox.h"

#include <rdma/fi_tagged.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace kvf::ofi {
namespace {

absl::Status SendFailed(ssize_t error) {
  return Failure(KVF_PEER_LOST, "libfabric could not send", error);
}

absl::Status ConnectionReset() {
  return Error(KVF_PEER_LOST, "the connection was reset");
}

}  // namespace

absl::StatusOr<EndpointId> Outbox::Connect(std::string_view name) {
  KVF_ASSIGN_OR_RETURN(Senders::Sender * sender,
                       senders_.ForNewConnection(name));
  const absl::StatusOr<AddressTable::Handle> peer =
      sender->addresses.Insert(name);
  if (!peer.ok()) {
    senders_.CloseIfUnused(*sender);
    return peer.status();
  }
  endpoints_[++last_id_] = {sender, *peer};
  ++sender->connections;
  const Senders::Sender* excess = senders_.OneTooMany();
  // Its own connection to this peer would only need another sender.
  const auto keeps_it_open = [&](const auto& entry) {
    return entry.second.sender == excess && entry.second.peer->name == name;
  };
  if (excess != nullptr && std::ranges::none_of(endpoints_, keeps_it_open)) {
    for (const auto& [id, endpoint] : endpoints_) {
      if (endpoint.sender == excess && id != last_id_ && endpoint.failure.ok())
        Fail(id, EndpointClosed());
    }
  }
  return last_id_;
}

void Outbox::Disconnect(EndpointId id) {
  const auto closed = endpoints_.extract(id);
  if (!closed) return;
  DropBacklog(id, closed.mapped(), EndpointClosed());
  Senders::Sender& sender = *closed.mapped().sender;
  sender.addresses.Release(closed.mapped().peer);
  --sender.connections;
  senders_.CloseIfUnused(sender);
}

void Outbox::Fail(EndpointId id, const absl::Status& cause) {
  const auto found = endpoints_.find(id);
  if (found == endpoints_.end()) return;
  found->second.failure = cause;
  events_.EndpointFailed(id, cause);
  DropBacklog(id, found->second, cause);
}

absl::Status Outbox::Send(EndpointId id, uint64_t tag, BackendBuffer buffer,
                          OpId op) {
  const auto found = endpoints_.find(id);
  if (found == endpoints_.end()) return EndpointClosed();
  Endpoint& endpoint = found->second;
  KVF_RETURN_IF_ERROR(endpoint.failure);
  KVF_ASSIGN_OR_RETURN(void* descriptor, fabric_.Descriptor(buffer.memory));
  AddressTable::Share(endpoint.peer);
  Message& message = messages_[op] = {{.role = Role::kSend, .key = op},
                                      endpoint.sender,
                                      endpoint.peer,
                                      tag,
                                      buffer,
                                      descriptor};
  if (!endpoint.backlog.empty() || !Post(endpoint, message)) {
    endpoint.backlog.push_back(&message);
    backlogged_.insert(id);
    if (WasReset(endpoint)) Fail(id, ConnectionReset());
  }
  return absl::OkStatus();
}

void Outbox::OnCompletion(const Completion& completion) {
  Finish(completion.key, completion.error == 0 ? absl::OkStatus()
                                               : SendFailed(completion.error));
}

void Outbox::EndSendsOfClosedSenders() {
  for (auto next = messages_.begin(); next != messages_.end();) {
    const auto& [op, message] = *next++;
    if (message.sender->endpoint != nullptr) continue;
    fabric_.contexts().Take(message.context.name);
    Finish(op, EndpointClosed());
  }
  senders_.ForgetClosed();
}

bool Outbox::RetryBacklog() {
  bool moved = false;
  for (auto next = backlogged_.begin(); next != backlogged_.end();) {
    const EndpointId id = *next++;
    Endpoint& endpoint = endpoints_.at(id);
    std::deque<Message*>& backlog = endpoint.backlog;
    for (; !backlog.empty() && Post(endpoint, *backlog.front()); moved = true)
      backlog.pop_front();
    if (backlog.empty()) {
      backlogged_.erase(id);
    } else if (WasReset(endpoint)) {
      Fail(id, ConnectionReset());
    }
  }
  return moved;
}

// For an endpoint whose send must wait. tcp says that only while it connects,
// and it connects again without a word of what the old socket still held.
bool Outbox::WasReset(const Endpoint& endpoint) const {
  return endpoint.has_posted &&
         fabric_.info().ep_attr->protocol == FI_PROTO_XNET;
}

bool Outbox::Post(Endpoint& endpoint, Message& message) {
  const ssize_t error =
      fabric_.contexts().Post(message.context, [&](void* name) {
        return fi_tsend(message.sender->endpoint, message.buffer.data,
                        message.buffer.length, message.descriptor,
                        message.peer->address, message.tag, name);
      });
  if (error == -FI_EAGAIN) return false;
  endpoint.has_posted = true;
  if (error != 0) Finish(message.context.key, SendFailed(error));
  return true;
}

void Outbox::Finish(OpId op, absl::Status status) {
  const auto finished = messages_.extract(op);
  if (!finished) return;
  finished.mapped().sender->addresses.Release(finished.mapped().peer);
  events_.Completed(op, std::move(status));
}

void Outbox::DropBacklog(EndpointId id, Endpoint& endpoint,
                         const absl::Status& cause) {
  for (const Message* message : std::exchange(endpoint.backlog, {}))
    Finish(message->context.key, cause);
  backlogged_.erase(id);
}

}  // namespace kvf::ofi
