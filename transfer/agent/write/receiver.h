#ifndef KVFERRY_TRANSFER_AGENT_WRITE_RECEIVER_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_RECEIVER_H_

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "transfer/agent/loop/copier.h"
#include "transfer/agent/loop/planner.h"
#include "transfer/agent/telemetry/counters.h"
#include "transfer/agent/telemetry/timeline.h"
#include "transfer/agent/write/grant.h"
#include "transfer/agent/write/inbound.h"
#include "transfer/agent/write/read_answers.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// An agent's grants and scopes, and the writes and requests to read that come
// to them. Loop thread only.
class Receiver final : private Inbound::Owner {
 public:
  // `timeline` is optional.
  Receiver(const Identity& self, Reactor& reactor, Dispatcher& dispatcher,
           Copier& copier, Planner& planner, TagRegistry& tags, Sender& sender,
           Counters& counters, Timeline* timeline)
      : self_(self),
        reactor_(reactor),
        dispatcher_(dispatcher),
        copier_(copier),
        planner_(planner),
        tags_(tags),
        counters_(counters),
        timeline_(timeline),
        answers_(self, reactor, sender, dispatcher.limits().long_list_bytes,
                 [this](const Token& token) { FinishClosing(token); }) {}

  void OpenGrant(const Token& token, GrantTerms terms);
  // Stops the grant's writes and reads. `closed` runs, later, when none can
  // touch its memory any more. Each grant is closed exactly once.
  void CloseGrant(const Token& token, const absl::Status& cause, Task closed);

  // See kvf_scope_open.
  absl::Status OpenScope(uint64_t number);
  // Stops the scope's writes. `fenced` runs, later, when none can land any
  // more. Each scope is fenced at most once.
  void FenceScope(uint64_t number, Task fenced);

  void OnMessage(Peer& peer, TransferId transfer, MessageBody message);
  // Opens the way into the grants whose destinations have become ready.
  void PollFences();

  size_t live_writes() const { return live_writes_; }
  size_t grants() const { return grants_.size(); }

 private:
  struct WritesFromPeer {
    std::map<TransferId, std::unique_ptr<Inbound>> all;
    std::set<TransferId> draining;
  };

  // By peer and transfer. Those that have reported are gone from it.
  using WriteSet = std::map<std::pair<Incarnation, TransferId>, Inbound*>;

  struct Scope {
    bool open = true;
    WriteSet writes;
    Task fenced;
  };

  struct Grant {
    GrantTerms terms;
    absl::Status refusal;  // Set once it is closing, or its fence has failed.
    WriteSet writes;
    Task closed;
  };

  bool MayLand(const Inbound& write) const override;
  void Locate(Inbound& write,
              absl::AnyInvocable<void(PlannedList)> then) override;
  TagRegistry::Claim ClaimTag(uint64_t tag) override {
    return tags_.TryClaim(tag);
  }
  void Scatter(const Inbound& write, uint64_t chunk, CopyJob job,
               Copier::Callback then) override;
  void OnDraining(Inbound& write) override;
  void OnReported(Inbound& write, Outcome outcome) override;
  void OnDone(Inbound& write) override;

  Inbound* Find(Incarnation peer, TransferId transfer) const;
  void OnControl(Peer& peer, TransferId transfer, Control control);
  void OnRetry(Peer& peer, TransferId transfer, Duration timeout);
  absl::Status Accept(Peer& peer, TransferId transfer, Control control);
  // Returns what the request itself lands, which is nothing.
  PlannedList Answer(const Inbound& request, PlannedList source);
  void StopSuperseded(const Peer& peer, TransferId transfer,
                      const LiveTransfers& live);
  void Refuse(const Token& token, const absl::Status& cause);
  void FinishClosing(const Token& token);
  absl::Status CheckScope(uint64_t number) const;
  void FinishFencing(uint64_t number);

  const Identity& self_;
  Reactor& reactor_;
  Dispatcher& dispatcher_;
  Copier& copier_;
  Planner& planner_;
  TagRegistry& tags_;
  Counters& counters_;
  Timeline* timeline_;
  ReadAnswers answers_;
  HashMap<Token, Grant> grants_;
  // A write needs its scope to be here, so a fenced one needs no tombstone.
  HashMap<uint64_t, Scope> scopes_;
  HashMap<Incarnation, WritesFromPeer> writes_;
  std::set<Token> fenced_;
  // Why the latest grants closed, so that a write that was on its way hears
  // why.
  HashMap<Token, absl::Status> closed_;
  std::deque<Token> closed_order_;
  size_t live_writes_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_RECEIVER_H_
