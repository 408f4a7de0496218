#ifndef KVFERRY_CLI_CHAOS_FLEET_H_
#define KVFERRY_CLI_CHAOS_FLEET_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "cli/chaos/debts.h"
#include "cli/chaos/findings.h"
#include "cli/chaos/messages.h"
#include "cli/chaos/network.h"
#include "cli/process/child.h"
#include "cli/support/measure.h"

namespace kvf::cli {

// The worker processes, and the account of what each has been told and has
// answered. A worker that hangs or crashes is recorded, and started again.
class Fleet {
 public:
  enum class State : uint8_t { kDown, kStarting, kRunning, kFrozen };

  // `patience` is how long past a deadline an answer may come.
  Fleet(std::vector<Network::Place> places, WorkerSettings settings,
        double patience, Findings& findings);

  uint32_t size() const { return members_.size(); }
  State state(uint32_t worker) const { return members_[worker].state; }
  // As of its last audit.
  const Levels& levels(uint32_t worker) const {
    return members_[worker].levels;
  }
  bool HasRoom(uint32_t worker) const;
  // It owes an outcome past the deadline. Killing it now would hide a hang.
  bool IsLate(uint32_t worker) const {
    return members_[worker].debts.Overdue(patience_).has_value();
  }

  void Start(uint32_t worker);
  void Kill(uint32_t worker);
  void Freeze(uint32_t worker);
  void Resume(uint32_t worker);
  void ResetConnections(uint32_t worker);
  // Has it look for late writes before it reads any later order.
  void Patrol(uint32_t worker);

  // Fills in both orders' kind, session and peer, and returns the session. A
  // worker that is down never hears of it.
  uint64_t Launch(uint32_t from, Order send, uint32_t to, Order receive);
  bool AwaitsStart(uint64_t session) const;

  // Waits for events for up to `seconds`, and takes them in.
  void Pump(double seconds);
  // Pumps until no worker owes an answer. None may be frozen.
  void Drain();
  void Audit();
  // Ends the workers in good order. Returns what any of them, or of those that
  // were killed, had under /dev/shm.
  std::set<std::string> Dismiss();

  // A line on standard error, if verbose.
  void Note(const std::string& line) const;

 private:
  struct Member {
    Network::Place place;
    std::unique_ptr<Child> process;
    State state = State::kDown;
    Debts debts;
    Levels levels;
    double running_since = 0;
  };
  struct End {
    uint32_t worker = 0;
    bool started = false;
    bool finished = false;
    bool ok = false;
    // Known to have ended without the session's bytes in its blocks.
    bool lacks_bytes = false;
  };
  struct Session {
    End send;
    End receive;
    double launched_at = 0;
    // Nothing in its own orders works against it.
    bool meant_to_succeed = false;
  };

  void Listen(uint32_t worker);
  void Hear(uint32_t worker, const Event& event);
  void HearOutcome(uint32_t worker, const Event& event);
  void Watch(uint32_t worker, double elapsed);
  End& EndOf(uint64_t session, uint32_t worker);
  bool WasUndisturbed(const Session& session) const;
  void CloseFinishedSessions();

  WorkerSettings settings_;
  double patience_;
  Findings& findings_;
  std::vector<Member> members_;
  std::map<uint64_t, Session> sessions_;
  std::set<std::string> shared_files_;
  const double began_ = Now();
  double pumped_at_ = began_;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_CHAOS_FLEET_H_
