#ifndef KVFERRY_TRANSFER_BACKENDS_TCP_SWITCHBOARD_H_
#define KVFERRY_TRANSFER_BACKENDS_TCP_SWITCHBOARD_H_

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "transfer/backends/tcp/link.h"
#include "transfer/base/time.h"

namespace kvf::tcp {

// Which link each endpoint sends on. One that dials has a link of its own. One
// that awaits borrows the latest link that its peer has opened.
class Switchboard {
 public:
  Switchboard(Sockets& sockets, const InstanceId& self)
      : sockets_(sockets), self_(self) {}

  absl::StatusOr<EndpointId> Dial(const InstanceId& peer, const HostPort& to);
  EndpointId Await(const InstanceId& peer);
  void Disconnect(EndpointId id);
  void Adopt(const Introduction& introduction, UniqueFd socket);
  void HangUpOnCallers();

  absl::Status Send(EndpointId id, const Outgoing& frame);
  void OnReady(uint64_t key, uint32_t events);
  // Fails the endpoints whose links have failed.
  void ReportFailures();
  bool has_failures() const { return !failed_links_.empty(); }

 private:
  struct Endpoint {
    InstanceId peer;
    bool dials = false;
    LinkId link = 0;            // For one that awaits, 0 until it has sent.
    std::deque<Outgoing> held;  // Until the peer calls.
    absl::Status failure;
  };
  // A caller, and its number for the link.
  using CallId = std::pair<InstanceId, uint64_t>;
  struct Line {
    std::unique_ptr<Link> link;
    CallId call;  // Zeros if this side dialled.
  };

  // The sends that have waited for a peer that hung up.
  struct Vigil {
    Time first_send;
    Time last_send;
  };

  bool HasStayedAway(const InstanceId& peer);
  void EndVigils();
  LinkId LatestFrom(const InstanceId& peer) const;
  void SendHeld(Endpoint& endpoint);
  void NoteState(LinkId id);
  void Fail(EndpointId id, Endpoint& endpoint, const absl::Status& cause);
  void Close(LinkId id, const absl::Status& cause);

  Sockets& sockets_;
  const InstanceId self_;
  std::unordered_map<EndpointId, Endpoint> endpoints_;
  std::unordered_map<LinkId, Line> lines_;
  std::map<CallId, LinkId> calls_;
  std::map<InstanceId, Vigil> hung_up_;
  Time next_vigil_end_ = kNever;
  std::set<LinkId> failed_links_;
  uint64_t last_id_ = 0;
};

}  // namespace kvf::tcp

#endif  // KVFERRY_TRANSFER_BACKENDS_TCP_SWITCHBOARD_H_
