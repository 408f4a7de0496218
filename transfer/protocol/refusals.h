#ifndef KVFERRY_TRANSFER_PROTOCOL_REFUSALS_H_
#define KVFERRY_TRANSFER_PROTOCOL_REFUSALS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "transfer/base/time.h"

namespace kvf {

// When refused connections show that a peer is lost. A reset may be a
// firewall's doing, and pass. A dead peer's host keeps on.
class Refusals {
 public:
  explicit Refusals(size_t rails) : broke_at_(rails, Time::min()) {}

  // The refusals so far no longer count.
  void Clear();
  // A connection that was tried before this says nothing of the peer since, so
  // the verdict waits for one that was tried later. It waits only once, or a
  // stream of new work would put it off for ever.
  void NoteNewWork(Time now);
  // For a break that shows nothing of the peer.
  void NoteBroken(uint32_t rail, Time now) { broke_at_[rail] = now; }
  // Returns whether the peer is lost: every rail has refused for `grace`.
  bool NoteRefused(uint32_t rail, Duration grace, Time now);

 private:
  std::vector<Time> broke_at_;
  std::optional<Time> since_;
  Time newest_work_ = Time::min();
  bool postponed_ = false;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_REFUSALS_H_
