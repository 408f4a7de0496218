#ifndef KVFERRY_TRANSFER_AGENT_WRITE_SENDER_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_SENDER_H_

#include <array>
#include <map>
#include <memory>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "transfer/agent/flow/buffer_scheduler.h"
#include "transfer/agent/write/outbound.h"

namespace kvf {

// An agent's outgoing writes, and their admission. Loop thread only.
class Sender final : private Outbound::Owner {
 public:
  explicit Sender(Context& context)
      : context_(context),
        scheduler_(context.send_pool, context.options.max_in_flight_ops) {}

  WriteId Start(Link& link, WriteRequest request);
  // These two do nothing to a write that has ended.
  void Cancel(WriteId id, const absl::Status& cause);
  void Extend(WriteId id, Time deadline);
  void CancelAll(const absl::Status& cause);

  void OnMessage(const Link& link, TransferId transfer,
                 const MessageBody& message);
  void OnLinkRetired(const Link& link, const absl::Status& cause,
                     Retirement why);
  // Moves on the writes whose sources have become ready.
  void PollFences();
  void DealBuffers() { scheduler_.Serve(); }

  size_t live_writes() const { return writes_.size(); }
  bool all_reported() const;

 private:
  // Large and background writes may take only some of a peer's slots, so that
  // small ones pass them.
  enum Kind : uint8_t { kSmall, kLarge, kBackground, kKinds };

  struct Lane {
    std::set<WriteId> writes;
    std::array<std::set<WriteId>, kKinds> waiting;
    std::array<size_t, kKinds> slots_taken{};
    std::map<TransferId, Outbound*> admitted;
  };

  static Kind KindOf(const Outbound& write);
  LiveTransfers LiveBefore(const Outbound& write) const override;
  void OnDone(Outbound& write) override;
  void Enqueue(Outbound& write);
  void AdmitWaiting(Lane& lane);
  void Remove(WriteId id);

  Context& context_;
  BufferScheduler scheduler_;
  absl::flat_hash_map<WriteId, std::unique_ptr<Outbound>> writes_;
  std::map<Incarnation, Lane> lanes_;
  std::set<WriteId> fenced_;
  WriteId last_id_ = 0;
  TransferId last_transfer_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_SENDER_H_
