#ifndef KVFERRY_TRANSFER_AGENT_TELEMETRY_OUTCOME_H_
#define KVFERRY_TRANSFER_AGENT_TELEMETRY_OUTCOME_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "transfer/base/status.h"
#include "transfer/base/time.h"

namespace kvf {

// Stages overlap, so they need not add up to the total.
struct Timings {
  Duration total{};
  Duration peer_wait{};
  Duration admission{};
  Duration planning{};
  Duration gather{};
  Duration wire{};
  Duration scatter{};

  // Adds the stages of one of a session's writes.
  void AddStages(const Timings& part) {
    peer_wait += part.peer_wait;
    admission += part.admission;
    planning += part.planning;
    gather += part.gather;
    wire += part.wire;
    scatter += part.scatter;
  }
};

// See kvf_delivery.
struct DeliveryOutcome {
  absl::Status status;
  std::string instance;
  std::string peer;
  uint64_t ranks = 0;
  uint64_t bytes = 0;
};

// How a write or a session ended.
struct Outcome {
  absl::Status status;
  uint64_t bytes = 0;
  std::string aux;
  std::string transport;
  Timings timings;
  bool encrypted = false;
  uint64_t wire_bytes = 0;
  std::vector<DeliveryOutcome> deliveries;  // Of a send.
};

// See kvf_result.retryable. docs/errors.md gives the reason for each code.
inline bool IsRetryable(const absl::Status& status) {
  switch (CodeOf(status)) {
    case KVF_DEADLINE_EXCEEDED:
    case KVF_RESOURCE_EXHAUSTED:
    case KVF_DEVICE_ERROR:
    case KVF_PEER_LOST:
    case KVF_CORRUPTED:
    case KVF_DRAINING:
      return true;
    default:
      return IsMarkedRetryable(status);
  }
}

// Called once, on the loop thread.
using OutcomeCallback = absl::AnyInvocable<void(Outcome)>;

// Adds up the time during which at least one chunk is in some stage.
class StageClock {
 public:
  void Enter(Time now) {
    if (inside_++ == 0) since_ = now;
  }
  void Leave(Time now) {
    if (--inside_ == 0) total_ += now - since_;
  }
  Duration total(Time now) const {
    return inside_ > 0 ? total_ + (now - since_) : total_;
  }

 private:
  int inside_ = 0;
  Time since_;
  Duration total_{};
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_TELEMETRY_OUTCOME_H_
