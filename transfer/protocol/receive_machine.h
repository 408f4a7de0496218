#ifndef KVFERRY_TRANSFER_PROTOCOL_RECEIVE_MACHINE_H_
#define KVFERRY_TRANSFER_PROTOCOL_RECEIVE_MACHINE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "transfer/base/time.h"
#include "transfer/plan/chunk_plan.h"
#include "transfer/protocol/actions.h"

namespace kvf {

// The receiving side of one write. It has no I/O and no clock.
//
// A chunk is posted, credited, checked and scattered. Every failure leaves
// through Stop(): the outcome follows once the scatters have drained, and the
// machine then stays until it knows what became of its posted receives.
//
// A write that resumes pauses when its connections are retired. Once the sender
// has announced it again, the chunks that had not arrived are credited afresh.
class ReceiveMachine {
 public:
  struct Config {
    ChunkPlan plan;
    size_t window = 1;
    Time deadline;
    Duration settle_timeout{};
    bool resumes = false;
  };

  explicit ReceiveMachine(const Config& config) : config_(config) {}

  // There is room for the header. Until then the write can only fail.
  ReceiveActions Start();
  ReceiveActions OnValidated(const absl::Status& status, Time now);
  // The chunk that needs a buffer next, if the window has room.
  std::optional<uint64_t> next_chunk() const;
  // A receive into `memory` is posted for next_chunk().
  void OnPosted(uint64_t memory, uint32_t tag_salt = 0, uint32_t rail = 0);
  // Credits all that has been posted since the last call.
  ReceiveActions FlushCredits();
  // The only chunk rode with CONTROL, and is now in a buffer.
  ReceiveActions OnRiderStaged(Time now);
  // The transport has given the buffer back, with the right chunk or without.
  ReceiveActions OnReceived(uint64_t chunk, const absl::Status& status,
                            Time now);
  ReceiveActions OnScattered(uint64_t chunk, const absl::Status& status,
                             Time now);
  ReceiveActions OnMessage(const MessageBody& message, Time now);
  ReceiveActions OnTimer(Time now);
  ReceiveActions OnConnectionRetired(const absl::Status& cause, Retirement why,
                                     Time now);
  // The sender has announced the write again. Returns whether it had paused.
  bool Resume(Time deadline);
  ReceiveActions Cancel(const absl::Status& cause, Time now);

  bool running() const { return !outcome_; }
  // It has stopped, but copies that it issued may still be landing.
  bool draining() const { return !running() && !reported_; }
  bool done() const { return reported_ && chunks_.empty() && !validating_; }
  const std::optional<absl::Status>& outcome() const { return outcome_; }
  Time next_timer() const;

 private:
  enum class ChunkState : uint8_t { kPosted, kCancelling, kScattering };

  struct Pause {
    absl::Status cause;
    Time until;
  };

  void BeginPause(const absl::Status& cause, Time now);
  void Release(uint64_t chunk);
  void ExpireIfDue(Time now);
  void OnChunksCounted(uint64_t chunks_sent);
  // Stops, and tells the sender.
  void Fail(const absl::Status& cause, Time now);
  void Stop(const absl::Status& outcome, Time now);
  void Abandon();
  const char* stage() const;
  // Takes every step that the new state allows, and returns the actions so far.
  ReceiveActions Advance();

  Config config_;
  bool started_ = false;
  bool validating_ = false;
  bool validated_ = false;
  std::map<uint64_t, ChunkState> chunks_;
  uint64_t next_chunk_ = 0;
  uint64_t chunks_landed_ = 0;
  // Beyond `next_chunk_`, in an earlier attempt.
  std::set<uint64_t> arrived_ahead_;
  Credit unsent_credit_;
  bool answered_ = false;  // In this attempt.
  std::optional<Pause> pause_;

  std::optional<absl::Status> outcome_;
  bool reported_ = false;
  Time settle_by_ = kNever;
  ReceiveActions actions_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_RECEIVE_MACHINE_H_
