#ifndef KVFERRY_TRANSFER_AGENT_WRITE_INBOUND_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_INBOUND_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "transfer/agent/flow/buffer_scheduler.h"
#include "transfer/agent/link/link.h"
#include "transfer/agent/write/grant.h"
#include "transfer/agent/write/header_budget.h"
#include "transfer/protocol/receive_machine.h"

namespace kvf {

// Drives one write's ReceiveMachine: turns its actions into receives and
// copies, and their completions into its events.
class Inbound final : public BufferScheduler::Taker {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Whether the destination is ready, and no stopped write can still land.
    virtual bool MayLand(const Inbound& write) const = 0;
    virtual const GrantTerms& TermsOf(const Inbound& write) const = 0;
    virtual void OnReported(Inbound& write, Outcome outcome) = 0;
    // The write may now be destroyed, though not from inside this call.
    virtual void OnDone(Inbound& write) = 0;
  };

  Inbound(Context& context, Owner& owner, BufferScheduler& scheduler,
          HeaderBudget& budget, Link& link, const IncomingWrite& write,
          Control control);
  ~Inbound() override;

  const IncomingWrite& write() const { return write_; }
  const Token& token() const { return control_.token; }
  bool running() const { return machine_.running(); }
  bool draining() const { return machine_.draining(); }

  void Start() { Apply(machine_.Start()); }
  void OnMessage(const MessageBody& message) {
    Apply(machine_.OnMessage(message, now()));
  }
  void OnLinkRetired(const absl::Status& cause) {
    Apply(machine_.OnLinkRetired(cause, now()));
  }
  void Cancel(const absl::Status& cause) {
    Apply(machine_.Cancel(cause, now()));
  }

 private:
  using Destination = absl::StatusOr<std::shared_ptr<const CopyList>>;

  struct Slot {
    Lease lease;
    OpId op = 0;
    uint64_t checksum = 0;
  };

  bool WantsBuffer() const override {
    return machine_.next_chunk().has_value();
  }
  size_t buffers_held() const override { return machine_.chunks_in_flight(); }
  bool TakeBuffer() override;

  Time now() const { return context_.reactor.now(); }
  std::string_view header() const;
  ChunkIdentity IdentityOf(uint64_t chunk) const;
  absl::StatusOr<bool> TryTakeBuffer(uint64_t chunk);
  absl::StatusOr<bool> PostReceive(uint64_t chunk, Lease& lease);
  void OnReceived(uint64_t chunk, const BackendEvent& event);
  void OnValidated(Destination destination);

  void Apply(ReceiveActions actions);
  void Do(action::Say& say) { link_.Say(write_.transfer, std::move(say.body)); }
  void Do(const action::Validate& validate);
  void Do(const action::Absorb& absorb);
  void Do(const action::Scatter& scatter);
  void Do(const action::CancelReceive& cancel);
  void Do(const action::Recycle& recycle);
  void Do(const action::Quarantine& quarantine);
  void Do(const action::Report& report);

  Context& context_;
  Owner& owner_;
  Link& link_;
  Link::Hold hold_;
  IncomingWrite write_;
  Control control_;
  uint64_t generation_;
  ChunkPlan plan_;
  ReceiveMachine machine_;
  Reactor::Timer timer_;

  HeaderBudget::Claim header_claim_;
  std::shared_ptr<char[]> streamed_header_;
  std::shared_ptr<const CopyList> destination_;
  std::map<uint64_t, Slot> slots_;
  bool told_owner_ = false;

  Time started_;
  Time validation_started_;
  Timings timings_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_INBOUND_H_
