#ifndef KVFERRY_ORCHESTRATION_SESSION_RECEIVE_SESSION_H_
#define KVFERRY_ORCHESTRATION_SESSION_RECEIVE_SESSION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "orchestration/layout/tiling.h"
#include "orchestration/session/contact.h"
#include "orchestration/session/session.h"

namespace kvf {

// One id on the receiving side. Once every sender has registered, it opens a
// grant and asks each for its parts. It keeps its own account of what has
// landed, and so never waits on the plane to succeed.
class ReceiveSession final : public Session, private GrantOwner {
 public:
  // `ended` is called once, from the loop, and destroys the session.
  ReceiveSession(Engine& engine, MessageRouter& router, Attempt attempt,
                 ReceiveSpec spec,
                 std::function<void(const absl::Status&)> ended);
  ~ReceiveSession() override;

  // One contact for each of the peers. It fails at once with `foregone`, if
  // set.
  void Start(std::vector<std::shared_ptr<Contact>> contacts,
             const absl::Status& foregone);

  void OnFailure(Incarnation sender, const SessionFailure& failure);
  void Cancel(const absl::Status& cause) override { End(cause); }
  void Extend(Time deadline) override;
  void OnExtend(Incarnation sender, const ExtendSession& extend);

 private:
  struct Source {
    std::shared_ptr<Contact> contact;
    uint64_t listener = 0;
    std::shared_ptr<const Registration> registration;
    Incarnation offered_by = 0;  // If the caller knows.
    Incarnation first_met = 0;
    // Any later registration answers a question that was put after the offer.
    bool doubted = false;
    // Set while a registration is wanted, with the failure if none comes.
    Time register_by = kNever;
    absl::Status unreachable;

    Tiling tiling;
    bool awaited = false;
    uint64_t request = 0;
    Time asked_at;
    bool answered = false;
    std::unique_ptr<Peer::Watch> watch;
    uint64_t writes_landed = 0;
    uint64_t total_writes = 0;
    bool settled =
        false;  // Nothing more is wanted of it, and it needs no news.
  };

  absl::Status Admit(const IncomingWrite& write) override;
  absl::StatusOr<ListJob> Resolve(const IncomingWrite& write,
                                  std::string_view label) override;
  void OnWriteEnded(const IncomingWrite& write, Outcome outcome) override;
  void OnReady(const absl::Status& status) override;

  Source* FindAwaited(Incarnation sender);
  void OnContactChanged(Source& source, const absl::Status& refusal);
  // Before planning. Fails if the process that made the offer has gone.
  absl::Status TakeRegistration(Source& source);
  void OnRegisteredAgain(Source& source);
  void OnLost(Source& source, const absl::Status& cause);
  void WantRegistration(Source& source, Time by, absl::Status otherwise);
  absl::Status CheckKnowsShards(const Source& source) const;
  void PlanIfAllRegistered();
  void EndWaitForDestination();
  void Ask(Source& source);
  void NoteLanded(const Source& source, const Label& label);
  void NoteAux(const Source& source, std::string aux);
  void OnTimer();
  void End(const absl::Status& outcome);
  void Report(const absl::Status& outcome);

  Engine& engine_;
  MessageRouter& router_;
  ReceiveSpec spec_;
  std::function<void(const absl::Status&)> ended_;
  Attempt attempt_;
  Time started_;
  SessionAccount account_;
  std::vector<Source> sources_;
  std::optional<Token> token_;  // Set while the grant is open.

  std::map<std::pair<Incarnation, TransferId>, Label> landing_;
  std::map<uint32_t, uint64_t> tokens_missing_;  // By layer, over all parts.
  std::string aux_;
  const Source* aux_source_ = nullptr;

  Reactor::Timer timer_;
  // Writes that waited here would hold the senders' slots, so none is asked for
  // yet. It holds when the wait began.
  std::optional<Time> awaits_destination_;
  bool extended_ = false;  // By the caller.
  bool ending_ = false;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_RECEIVE_SESSION_H_
