#ifndef KVFERRY_TRANSFER_PROTOCOL_SEND_MACHINE_H_
#define KVFERRY_TRANSFER_PROTOCOL_SEND_MACHINE_H_

#include <cstdint>
#include <map>
#include <optional>

#include "transfer/base/time.h"
#include "transfer/plan/chunk_plan.h"
#include "transfer/protocol/actions.h"

namespace kvf {

// The sending side of one write. It has no I/O and no clock.
//
// A chunk is credited, filled, transmitted in order, and completed. Every
// failure leaves through Stop(): the outcome follows once the fills have
// drained, and the machine then stays until it knows what became of its
// buffers.
//
// A write that resumes makes one attempt in each generation of its connections.
// An attempt begins where READY says, and skips the chunks that have arrived.
class SendMachine {
 public:
  struct Config {
    ChunkPlan plan;
    bool payload_rides = false;  // The only chunk goes with CONTROL.
    size_t window = 1;
    Time deadline;
    Duration settle_timeout{};
    bool resumes = false;
    size_t rails = 1;
    bool asks_to_read = false;  // Only the words of a refusal depend on it.
  };

  struct Fill {
    uint64_t chunk;
    uint64_t peer_memory;
    uint32_t tag_salt;
    uint32_t rail;
  };

  explicit SendMachine(const Config& config) : config_(config) {}

  // The source is ready, and the write has its slot.
  SendActions Admit();
  // The chunk to fill next, if it is credited and the window has room.
  std::optional<Fill> next_fill() const;
  // The driver has a buffer for next_fill(), and will call OnFilled.
  void BeginFill();
  SendActions OnFilled(uint64_t chunk, const absl::Status& status, Time now);
  SendActions OnTransmitted(uint64_t chunk, Time now);
  SendActions OnMessage(const MessageBody& message, Time now);
  SendActions OnTimer(Time now);
  // Nothing more will be heard of what was sent. Unless the peer is lost, a
  // write that resumes is announced again. Any other is only if it has had no
  // answer: after a break once, and whenever the peer has moved on.
  SendActions OnConnectionRetired(const absl::Status& cause, Retirement why,
                                  Time now);
  SendActions Cancel(const absl::Status& cause, Time now);
  SendActions ExtendDeadline(Time deadline, Time now);

  bool running() const { return !outcome_; }
  // It has reported, and holds no buffer.
  bool done() const { return reported_ && chunks_.empty() && !awaits_ack_; }
  // The first chunk that has not been given a buffer.
  uint64_t chunks_begun() const { return next_fill_; }
  Time deadline() const { return config_.deadline; }
  Time next_timer() const;

 private:
  enum class Phase : uint8_t { kWaiting, kAdmitted, kAnnounced, kAnswered };
  enum class ChunkState : uint8_t {
    kFilling,
    kFilled,
    kOnWire,
    kStale,  // Still filling, for an attempt that is over.
  };
  // What the receiver must still be told.
  enum class Farewell : uint8_t { kNothing, kAbort, kAbortAck };

  void BeginNextAttempt(const absl::Status& cause, Time now);
  void OnReady(const Credit& credit, Time now);
  void SkipWhatHasArrived();
  void OnCredit(const Credit& credit, Time now);
  void Disbelieve(Time now);
  void OnResult(Time now);
  void OnAbort(const Abort& abort, Time now);
  void Announce(bool retry);
  void Stop(const absl::Status& outcome, Farewell farewell, Time now);
  void Abandon();
  const char* stage() const;
  // Takes every step that the new state allows, and returns the actions so far.
  SendActions Advance();

  Config config_;
  Phase phase_ = Phase::kWaiting;
  bool retried_ = false;
  bool extended_unanswered_ = false;
  std::map<uint64_t, Fill> credits_;
  std::map<uint64_t, ChunkState> chunks_;
  uint64_t next_fill_ = 0;
  uint64_t chunks_sent_ = 0;  // Or skipped, in this attempt.
  uint64_t most_sent_ = 0;    // In any attempt.
  uint64_t attempt_began_at_ = 0;
  bool awaits_starting_point_ = false;
  int fruitless_attempts_ = 0;

  std::optional<absl::Status> outcome_;
  bool reported_ = false;
  Farewell farewell_ = Farewell::kNothing;
  bool awaits_ack_ = false;
  Time settle_by_ = kNever;
  SendActions actions_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_SEND_MACHINE_H_
