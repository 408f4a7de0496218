#ifndef KVFERRY_TRANSFER_AGENT_FLOW_FLOW_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_FLOW_H_

#include <cstddef>
#include <cstdint>

#include "transfer/agent/config/options.h"
#include "transfer/base/time.h"
#include "transfer/protocol/messages.h"

namespace kvf {

// A flow is one side of one write, as flow control sees it.
using FlowId = uint64_t;

// What a flow needs for each chunk.
enum class Supply : uint8_t {
  kCredit,      // A receive buffer, which is then credited to the sender.
  kSendBuffer,  // A buffer to gather into.
  kInPlace,     // Only its turn: it gathers into the receiver's own buffer.
};
inline constexpr size_t kSupplies = 3;

enum class FlowClass : uint8_t { kNormal, kLowPriority, kCapped };

inline FlowClass FlowClassOf(bool low_priority, bool capped) {
  if (capped) return FlowClass::kCapped;
  return low_priority ? FlowClass::kLowPriority : FlowClass::kNormal;
}

struct FlowSpec {
  Incarnation peer = 0;
  Supply supply = Supply::kCredit;
  FlowClass flow_class = FlowClass::kNormal;

  // Of an outgoing flow: whether it has more than one chunk, and its session.
  // A plain write has session 0, and takes its turns alone.
  bool large = false;
  uint64_t session = 0;
  // Of an incoming flow: the heap that its descriptor list may take.
  uint64_t list_bytes = 0;
};

// The budgets that options imply. Counts are of buffers, in each direction.
struct FlowLimits {
  // `options` are settled.
  static FlowLimits From(const Options& options);

  // Of one write to a peer with so many rails.
  size_t WindowOver(size_t rails) const {
    return std::min(window * rails, kMaxWindow);
  }

  size_t buffers = 0;
  // For quarantine, and for replacing the buffers of stalled flows.
  size_t spare_buffers = 0;
  size_t window = 0;  // For each rail.
  size_t peer_share = 0;
  // A flow that holds buffers and returns none for this long has stalled.
  Duration stall_time{};
  // A peer that is unheard for this long has left a ping unanswered.
  Duration silence_time{};
  // A shorter chunk is never compressed: noise would grow by a hundredth.
  uint64_t shortest_compressed = 8 << 10;
  // Control buffers that peers may have beyond one each.
  size_t shared_control_buffers = 512;
  // Heap for the descriptor lists of incoming writes, by their size.
  uint64_t short_list_bytes = uint64_t{256} << 20;
  uint64_t long_list_bytes = uint64_t{256} << 20;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_FLOW_H_
