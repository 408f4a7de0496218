#ifndef KVFERRY_ORCHESTRATION_SESSION_TRANSCEIVER_H_
#define KVFERRY_ORCHESTRATION_SESSION_TRANSCEIVER_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "orchestration/session/contact.h"
#include "orchestration/session/probe.h"
#include "orchestration/session/receive_session.h"
#include "orchestration/session/send/offer.h"
#include "orchestration/session/send/send_session.h"
#include "orchestration/session/tombstones.h"
#include "transfer/agent/drain.h"

namespace kvf {

// One rank: it keeps the sessions by id, and hands each its messages. Like the
// engine it has no thread and no clock. Loop thread only.
class Transceiver final : private Plane::Handler {
 public:
  Transceiver(Engine& engine, Plane& plane, const RankLayout& layout);

  // Each returns null if the outcome has been reported already.
  SendSession* Send(SendSpec spec, std::optional<Slice> first);
  // The spec's id is the key, and its deadline the end of the lease.
  Session* StartOffer(SendSpec spec, Slice whole);
  Session* Receive(ReceiveSpec spec);
  Session* StartProbe(const std::string& address, Time deadline,
                      OutcomeCallback done);
  // See kvf_transceiver_cancel.
  void Cancel(const std::string& id, const absl::Status& cause);
  // See kvf_transceiver_extend_remote_send and
  // kvf_transceiver_cancel_remote_send.
  void ExtendRemoteSend(const std::string& id,
                        const std::vector<std::string>& peers,
                        Duration timeout);
  void CancelRemoteSend(const std::string& id,
                        const std::vector<std::string>& peers,
                        const absl::Status& cause);

  bool Poll() { return router_.plane().Poll(*this); }
  // Refuses new sessions, and the requests that wait for one. Those that have
  // begun go on, with any peer. An offer ends after its live pulls.
  void BeginDrain();
  // As Drain::Settle: whether a close would now lose nothing.
  bool SettleDrain() { return flushed() && drain_.Settle(); }
  // Cancels every session, retryably, and refuses new ones.
  void Shutdown(const absl::Status& cause);
  bool flushed() {
    return sends_.empty() && offers_.empty() && receives_.empty() &&
           probes_.empty() && router_.outbox().empty();
  }
  kvf_stats Stats() const;

 private:
  void OnCallerMessage(const std::string& route,
                       std::string_view bytes) override;
  void OnDialledMessage(const std::string& address,
                        std::string_view bytes) override;
  void OnDisconnected(const std::string& address,
                      const absl::Status& refusal) override;

  void OnRegister(const std::string& route, const SessionEnvelope& envelope,
                  const RegisterRankInfo& info);
  void OnRequest(Incarnation caller, RequestData request, size_t encoded_bytes);
  void OnPull(Incarnation caller, RequestData request, size_t encoded_bytes);
  void OnReceiverFailure(Incarnation caller, const SessionFailure& failure,
                         size_t encoded_bytes);
  Attempt NewAttempt(const std::string& id);
  // Dials them. None, if there is no room for them all.
  std::vector<std::shared_ptr<Contact>> Reach(
      const std::vector<std::string>& addresses);
  // Null if there is none, or it has ended only for some groups.
  const Tombstones::Stone* FinalStoneOf(const std::string& id);
  SendSession& SendSessionFor(const std::string& id);
  absl::Status CheckOrphanRoom() const;
  absl::Status MakeRoomForContacts(const std::vector<std::string>& addresses);
  std::shared_ptr<Contact> ContactFor(const std::string& address);
  // Why all new work must fail, if it must.
  absl::Status Refusal() const {
    return closed_.ok() ? drain_.refusal() : closed_;
  }
  // Why a new session of this id must fail, if it must. It claims the
  // tombstone.
  absl::Status Foregone(const std::string& id, Tombstones& tombstones);

  Engine& engine_;
  const RankLayout& layout_;
  MessageRouter router_;
  std::map<std::string, std::shared_ptr<Contact>> contacts_;
  std::map<std::string, std::unique_ptr<SendSession>> sends_;
  std::map<std::string, std::unique_ptr<Offer>> offers_;
  PullBudget pull_budget_;
  std::map<std::string, std::unique_ptr<ReceiveSession>> receives_;
  std::map<uint64_t, std::unique_ptr<Probe>> probes_;
  uint64_t last_probe_ = 0;
  Tombstones sent_;
  Tombstones received_;
  size_t orphans_ = 0;
  size_t orphan_bytes_ = 0;
  Time started_;
  Drain drain_;
  absl::Status closed_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_TRANSCEIVER_H_
