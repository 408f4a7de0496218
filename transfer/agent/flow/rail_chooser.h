#ifndef KVFERRY_TRANSFER_AGENT_FLOW_RAIL_CHOOSER_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_RAIL_CHOOSER_H_

#include <bitset>
#include <cstdint>
#include <optional>
#include <vector>

#include "transfer/base/time.h"
#include "transfer/protocol/messages.h"

namespace kvf {

// Chooses the rail on which a receiver awaits a peer's next chunk: the one that
// would deliver it soonest, by what is queued there and its recent rate. Pure.
class RailChooser {
 public:
  using Rails = std::bitset<kMaxRails>;

  explicit RailChooser(size_t rails) : loads_(rails) {}

  // Those of `up` that are worth using. A rail may answer every probe and carry
  // no chunk, as with a wrong MTU. It is shunned for a time, if there are
  // others.
  Rails Trusted(Rails up, Time now) const;
  std::optional<uint32_t> Choose(Rails up, uint64_t bytes, Time now) const;

  // Each chunk that is awaited later arrives, or is dropped.
  void NoteAwaited(uint32_t rail, uint64_t bytes, Time now);
  void NoteArrived(uint32_t rail, uint64_t bytes, Time now);
  // The connections are being retired, and every awaited chunk will be dropped.
  void NoteBreak(Time now);
  void NoteDropped(uint32_t rail, uint64_t bytes) {
    loads_[rail].queued_bytes -= bytes;
  }

 private:
  struct Load {
    uint64_t queued_bytes = 0;
    Time busy_since;  // Or since the last arrival.
    // Sums in which each arrival outweighs the one before.
    double seconds = 0;
    double bytes = 0;
    int fruitless_breaks = 0;  // Since the last arrival.
    Time shunned_until;
  };

  std::vector<Load> loads_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_RAIL_CHOOSER_H_
