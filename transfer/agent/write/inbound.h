#ifndef KVFERRY_TRANSFER_AGENT_WRITE_INBOUND_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_INBOUND_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "transfer/agent/flow/dispatcher.h"
#include "transfer/agent/link/peer.h"
#include "transfer/agent/write/grant.h"
#include "transfer/agent/write/incoming_header.h"
#include "transfer/protocol/receive_machine.h"
#include "transfer/protocol/tag_registry.h"

namespace kvf {

// Drives one write's ReceiveMachine: turns its actions into receives and
// copies, and their completions into its events.
class Inbound final : public Peer::Transfer, private Dispatcher::Client {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Whether the destination is ready, and no stopped write can still land.
    virtual bool MayLand(const Inbound& write) const = 0;
    // Finds and checks where the write lands, now that its header is whole.
    // `then` runs later, on the loop.
    virtual void Locate(Inbound& write,
                        absl::AnyInvocable<void(PlannedList)> then) = 0;
    // Null if a receive with that tag is posted, or a late chunk may carry it.
    virtual TagRegistry::Claim ClaimTag(uint64_t tag) = 0;
    virtual void Scatter(const Inbound& write, uint64_t chunk, CopyJob job,
                         Copier::Callback then) = 0;
    // It has stopped, but copies that it issued may still be landing.
    virtual void OnDraining(Inbound& write) = 0;
    virtual void OnReported(Inbound& write, Outcome outcome) = 0;
    // The write may now be destroyed, though not from inside this call.
    virtual void OnDone(Inbound& write) = 0;
  };

  Inbound(Peer& peer, const IncomingWrite& write, Control control, Owner& owner,
          Reactor& reactor, Dispatcher& dispatcher);
  ~Inbound() override;

  const IncomingWrite& write() const { return write_; }
  const Token& token() const { return control_.token; }
  uint64_t scope() const { return control_.scope; }
  // Less its header.
  const Control& control() const { return control_; }
  const IncomingHeader& header() const { return header_; }
  bool running() const { return machine_.running(); }
  const std::optional<absl::Status>& outcome() const {
    return machine_.outcome();
  }

  void Start();
  void OnMessage(const MessageBody& message) {
    Apply(machine_.OnMessage(message, now()));
  }
  void OnConnectionRetired(const absl::Status& cause, Retirement why) override {
    Apply(machine_.OnConnectionRetired(cause, why, now()));
  }
  void OnConnected() override { Reconsider(); }
  // As ReceiveMachine::Resume.
  bool Resume(Duration timeout);
  // Owner::MayLand may have changed.
  void Reconsider() { flow_.SetWaiting(WantsBuffer()); }
  void Cancel(const absl::Status& cause) {
    Apply(machine_.Cancel(cause, now()));
  }

 private:
  struct Slot {
    Lease lease;  // Empty for a rider that is scattered from where it lies.
    OpId op = 0;
    uint32_t rail = 0;
    ChunkSeal seal;
    uint64_t length = 0;  // Of the staged bytes, once they are decrypted.
  };
  struct Tag {
    uint64_t value = 0;
    uint32_t salt = 0;
    TagRegistry::Claim claim;
  };
  // No tag is free for the next chunk.
  struct TagWait {
    Time since;
    Time retry_at;
  };

  void OnAdmitted() override;
  bool TakeBuffer() override;

  Time now() const { return reactor_.now(); }
  bool WantsBuffer() const;
  ChunkIdentity IdentityOf(uint64_t chunk) const;
  // Null if the chunk lands as it came.
  std::shared_ptr<const ChunkStage> StageFor(uint64_t chunk) const;
  absl::StatusOr<bool> StageRider();
  absl::StatusOr<bool> PostReceive(uint64_t chunk);
  bool MayUseTwin(uint64_t chunk) const;
  uint32_t ChooseRail(uint64_t bytes) const;
  std::optional<Tag> FindTag(uint64_t chunk);
  absl::Status WaitForTag(uint64_t chunk);
  Transport& TransportOf(const Slot& slot) const {
    return peer().rails()[slot.rail].transport();
  }
  uint64_t LoadOf(uint64_t chunk) const;
  absl::Status Open(uint64_t chunk, size_t frame_bytes, Slot& slot) const;
  void OnReceived(uint64_t chunk, const BackendEvent& event);
  void OnLocated(PlannedList destination);

  void Apply(ReceiveActions actions);
  void Do(action::Say& say) {
    peer().Say(write_.transfer, std::move(say.body));
  }
  void Do(const action::Validate& validate);
  void Do(const action::Absorb& absorb);
  void Do(const action::Scatter& scatter);
  void Do(const action::CancelReceive& cancel);
  void Do(const action::Recycle& recycle);
  void Do(const action::Quarantine& quarantine);
  void Do(const action::Report& report);

  Owner& owner_;
  Reactor& reactor_;
  IncomingWrite write_;
  Control control_;
  ChunkPlan plan_;
  IncomingHeader header_;
  ReceiveMachine machine_;
  Dispatcher::Flow flow_;
  Reactor::Timer timer_;

  std::shared_ptr<const CopyList> destination_;
  std::map<uint64_t, Slot> slots_;
  std::optional<TagWait> tag_wait_;
  uint64_t wire_bytes_ = 0;
  bool used_twin_ = false;
  bool told_of_draining_ = false;
  bool told_of_end_ = false;

  Time started_;
  Time validation_started_;
  Timings timings_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_INBOUND_H_
