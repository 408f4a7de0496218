#include "transfer/agent/flow/flow.h"

#include <algorithm>

#include "transfer/protocol/liveness.h"

namespace kvf {

FlowLimits FlowLimits::From(const Options& options) {
  const size_t buffers = options.staging_size / options.chunk_size / 2;
  const size_t window = options.max_in_flight_ops;
  const Duration stall_time = std::min<Duration>(
      options.peer_timeout / 8, std::chrono::milliseconds(100));
  return {.buffers = buffers,
          .spare_buffers =
              options.quarantine_size.value_or(0) / options.chunk_size / 2,
          .window = window,
          // A quarter, or a window if half the pool can spare that.
          .peer_share =
              std::max({size_t{1}, buffers / 4, std::min(window, buffers / 2)}),
          .stall_time = stall_time,
          .silence_time =
              Liveness::PingInterval(options.peer_timeout) + stall_time};
}

}  // namespace kvf
