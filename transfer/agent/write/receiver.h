#ifndef KVFERRY_TRANSFER_AGENT_WRITE_RECEIVER_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_RECEIVER_H_

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "absl/container/node_hash_map.h"
#include "transfer/agent/flow/buffer_scheduler.h"
#include "transfer/agent/write/grant.h"
#include "transfer/agent/write/inbound.h"

namespace kvf {

// An agent's grants, and the writes coming into them. Loop thread only.
class Receiver final : private Inbound::Owner {
 public:
  explicit Receiver(Context& context)
      : context_(context),
        scheduler_(context.receive_pool, context.options.max_in_flight_ops) {}

  void OpenGrant(const Token& token, GrantTerms terms);
  // Stops the grant's writes. `closed` runs, later, when none can land any
  // more. Each grant is closed exactly once.
  void CloseGrant(const Token& token, const absl::Status& cause, Task closed);

  void OnMessage(Link& link, TransferId transfer, MessageBody message);
  void OnLinkRetired(const Link& link, const absl::Status& cause);
  // Opens the way into the grants whose destinations have become ready.
  void PollFences();
  void DealBuffers() { scheduler_.Serve(); }

  size_t live_writes() const { return live_writes_; }
  size_t grants() const { return grants_.size(); }

 private:
  using Lane = std::map<TransferId, std::unique_ptr<Inbound>>;

  struct Grant {
    GrantTerms terms;
    absl::Status refusal;  // Set once it is closing, or its fence has failed.
    // By peer and transfer. Those that have reported are gone from here.
    std::map<std::pair<Incarnation, TransferId>, Inbound*> writes;
    Task closed;
  };

  bool MayLand(const Inbound& write) const override;
  const GrantTerms& TermsOf(const Inbound& write) const override {
    return grants_.at(write.token()).terms;
  }
  void OnReported(Inbound& write, Outcome outcome) override;
  void OnDone(Inbound& write) override;

  Inbound* Find(Incarnation peer, TransferId transfer) const;
  void OnControl(Link& link, TransferId transfer, Control control);
  absl::Status Accept(Link& link, TransferId transfer, Control control);
  void StopSuperseded(const Link& link, TransferId transfer,
                      const LiveTransfers& live);
  void Refuse(Grant& grant, const absl::Status& cause);
  void FinishClosing(const Token& token);

  Context& context_;
  BufferScheduler scheduler_;
  HeaderBudget header_budget_;
  absl::node_hash_map<Token, Grant> grants_;
  absl::node_hash_map<Incarnation, Lane> lanes_;
  std::set<Token> fenced_;
  // Why the latest grants closed, so that a write that was on its way hears
  // why.
  absl::node_hash_map<Token, absl::Status> closed_;
  std::deque<Token> closed_order_;
  size_t live_writes_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_RECEIVER_H_
