#ifndef KVFERRY_TRANSFER_BACKENDS_SHM_ENDPOINTS_H_
#define KVFERRY_TRANSFER_BACKENDS_SHM_ENDPOINTS_H_

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "transfer/backends/poller.h"
#include "transfer/backends/shm/outbound.h"

namespace kvf::shm {

// The connections that we send on. Their ids are their keys in the poller.
class Endpoints {
 public:
  Endpoints(Poller& poller, EventQueue& events)
      : poller_(poller), events_(events) {}

  absl::StatusOr<EndpointId> Connect(const Name& own, const Name& peer);
  void Disconnect(EndpointId id);
  absl::StatusOr<PeerId> PeerOf(EndpointId id) const;

  absl::Status Send(EndpointId id, const Record& record,
                    const std::byte* payload, OpId op);
  absl::Status Notify(EndpointId id, Parcel parcel);
  void OnReady(EndpointId id);
  // Tells the agent, on each endpoint to `peer`.
  void ReportWithdrawn(const PeerId& peer, MemoryId memory);
  void FailAllTo(const PeerId& peer, const absl::Status& cause);
  absl::Status FailureOf(EndpointId id) const;

  // A failure is kept back until ReportFailures, and sends wait for it.
  bool has_failures() const { return !failed_.empty(); }
  void ReportFailures();

 private:
  enum class State : uint8_t { kOpen, kAwaitingRoom, kFailed, kReported };

  struct Endpoint {
    std::unique_ptr<Outbound> outbound;
    State state = State::kOpen;
  };

  absl::StatusOr<Endpoint*> Usable(EndpointId id);
  void Flush(EndpointId id, Endpoint& endpoint);

  Poller& poller_;
  EventQueue& events_;
  std::unordered_map<EndpointId, Endpoint> endpoints_;
  std::multimap<PeerId, EndpointId> by_peer_;
  std::vector<EndpointId> failed_;
  EndpointId last_id_ = 0;
};

}  // namespace kvf::shm

#endif  // KVFERRY_TRANSFER_BACKENDS_SHM_ENDPOINTS_H_
