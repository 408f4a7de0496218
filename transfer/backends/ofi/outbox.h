#ifndef KVFERRY_TRANSFER_BACKENDS_OFI_OUTBOX_H_
#define KVFERRY_TRANSFER_BACKENDS_OFI_OUTBOX_H_

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "transfer/backends/events.h"
#include "transfer/backends/ofi/senders.h"

namespace kvf::ofi {

// Endpoints and their sends. A send that the provider cannot take yet, as while
// it connects, waits here behind those of its own endpoint only.
class Outbox {
 public:
  Outbox(Fabric& fabric, EventQueue& events)
      : fabric_(fabric), events_(events), senders_(fabric) {}

  absl::StatusOr<EndpointId> Connect(std::string_view name);
  void Disconnect(EndpointId id);
  void Fail(EndpointId id, const absl::Status& cause);

  absl::Status Send(EndpointId id, uint64_t tag, BackendBuffer buffer, OpId op);
  void OnCompletion(const Completion& completion);

  // Some sends wait for EndSendsOfClosedSenders().
  bool has_closed_senders() const { return senders_.any_closed(); }
  // Only once the completion queue has been emptied.
  void EndSendsOfClosedSenders();
  // Before the fabric stops.
  void Stop() { senders_.CloseAll(); }

  bool backlogged() const { return !backlogged_.empty(); }
  // Returns whether the provider took any.
  bool RetryBacklog();

 private:
  struct Message {
    Context context;
    Senders::Sender* sender;
    AddressTable::Handle peer;
    uint64_t tag;
    BackendBuffer buffer;
    void* descriptor;
  };

  struct Endpoint {
    Senders::Sender* sender;
    AddressTable::Handle peer;
    std::deque<Message*> backlog;
    absl::Status failure;
    bool has_posted = false;
  };

  // False if it must be tried again.
  bool Post(Endpoint& endpoint, Message& message);
  bool WasReset(const Endpoint& endpoint) const;
  void Finish(OpId op, absl::Status status);
  void DropBacklog(EndpointId id, Endpoint& endpoint,
                   const absl::Status& cause);

  Fabric& fabric_;
  EventQueue& events_;
  Senders senders_;
  std::unordered_map<EndpointId, Endpoint> endpoints_;
  std::unordered_set<EndpointId> backlogged_;
  std::unordered_map<OpId, Message> messages_;
  EndpointId last_id_ = 0;
};

}  // namespace kvf::ofi

#endif  // KVFERRY_TRANSFER_BACKENDS_OFI_OUTBOX_H_
