#ifndef KVFERRY_TRANSFER_AGENT_WRITE_OUTBOUND_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_OUTBOUND_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "transfer/agent/flow/buffer_scheduler.h"
#include "transfer/agent/link/link.h"
#include "transfer/agent/write/write_request.h"
#include "transfer/protocol/send_machine.h"

namespace kvf {

// Drives one write's SendMachine: turns its actions into copies and sends, and
// their completions into its events.
class Outbound final : public BufferScheduler::Taker {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual LiveTransfers LiveBefore(const Outbound& write) const = 0;
    // The write may now be destroyed, though not from inside this call.
    virtual void OnDone(Outbound& write) = 0;
  };

  Outbound(Context& context, Owner& owner, BufferScheduler& scheduler,
           Link& link, WriteId id, WriteRequest request);
  ~Outbound() override;

  WriteId id() const { return id_; }
  TransferId transfer() const { return transfer_; }  // 0 until admitted.
  Incarnation peer() const { return link_.peer(); }
  bool running() const { return machine_.running(); }
  bool reported() const { return request_.done == nullptr; }
  bool background() const { return request_.low_priority || request_.pacer; }
  bool large() const { return plan_.chunks() > 1; }

  // Whether the source's fence has fired. If it has failed, so does the write.
  bool PollReady();
  void Admit(TransferId transfer);
  void OnMessage(const MessageBody& message) {
    Apply(machine_.OnMessage(message, now()));
  }
  void OnLinkRetired(const absl::Status& cause, Retirement why) {
    Apply(machine_.OnLinkRetired(cause, why, now()));
  }
  void Cancel(const absl::Status& cause) {
    Apply(machine_.Cancel(cause, now()));
  }
  void Extend(Time deadline) {
    Apply(machine_.ExtendDeadline(deadline, now()));
  }

 private:
  struct Slot {
    Lease lease;  // Empty if `memory` is the receiver's.
    std::shared_ptr<StagingMemory> memory;
    MemoryId peer_memory = 0;
    uint64_t checksum = 0;
    OpId op = 0;
  };

  bool WantsBuffer() const override { return machine_.next_fill().has_value(); }
  size_t buffers_held() const override { return machine_.chunks_in_flight(); }
  bool TakeBuffer() override;

  Time now() const { return context_.reactor.now(); }
  bool PaceAllows(const ChunkPlan::Chunk& chunk);
  absl::StatusOr<Slot> FindRoom(const SendMachine::Fill& fill, uint64_t length);
  void OnGathered(uint64_t chunk, const CopyDone& done);
  void Trace(Timeline::Stage stage, uint64_t chunk, Time begin, Time end) const;

  void Apply(SendActions actions);
  void Do(action::Say& say);
  void Do(const action::Announce& announce);
  void Do(const action::Transmit& transmit);
  void Do(const action::Recycle& recycle);
  void Do(const action::Quarantine& quarantine);
  void Do(const action::Report& report);

  Context& context_;
  Owner& owner_;
  Link& link_;
  Link::Hold hold_;
  WriteId id_;
  WriteRequest request_;
  bool header_rides_;
  bool payload_rides_;
  ChunkPlan plan_;
  SendMachine machine_;
  Reactor::Timer timer_;

  TransferId transfer_ = 0;
  std::map<uint64_t, Slot> slots_;
  std::shared_ptr<const std::string> rider_;
  uint64_t rider_checksum_ = 0;
  std::optional<Time> paid_at_;  // When the next chunk may go.
  bool told_owner_ = false;

  Time started_;
  Timings timings_;
  StageClock wire_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_OUTBOUND_H_
