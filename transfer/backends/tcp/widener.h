#ifndef KVFERRY_TRANSFER_BACKENDS_TCP_WIDENER_H_
#define KVFERRY_TRANSFER_BACKENDS_TCP_WIDENER_H_

#include <algorithm>
#include <cstdint>

#include "transfer/backends/tcp/wire.h"
#include "transfer/base/time.h"

namespace kvf::tcp {

// How many streams a link should have. One cannot fill a path that caps each
// flow, spreads flows over links, or is long. So while chunks wait for the
// kernel the streams are doubled, for as long as that makes the link faster.
class Widener {
 public:
  uint32_t streams() const { return streams_; }

  // After each turn at sending.
  void Note(uint64_t bytes_sent, bool blocked, Time now) {
    if (blocked_) blocked_for_ += now - noted_at_;
    noted_at_ = now;
    blocked_ = blocked;
    bytes_ += bytes_sent;
    const Duration span = now - began_;
    if (span < kSpan) return;
    const bool was_limited = blocked_for_ > span / 2 && span < 4 * kSpan;
    const double rate = static_cast<double>(bytes_) / ToSeconds(span);
    began_ = now;
    blocked_for_ = {};
    bytes_ = 0;
    // The first span of a flood also fills the kernel's buffers.
    limited_spans_ = was_limited ? limited_spans_ + 1 : 0;
    if (limited_spans_ < 2 || rate < kLeastGain * rate_before_) return;
    limited_spans_ = 0;
    rate_before_ = rate;
    streams_ = std::min(2 * streams_, kMostStreams);
  }

 private:
  static constexpr Duration kSpan = std::chrono::milliseconds(100);
  static constexpr double kLeastGain = 1.25;

  uint32_t streams_ = 1;
  double rate_before_ = 1;  // The last doubling.
  int limited_spans_ = 0;
  Time began_;
  Time noted_at_;
  bool blocked_ = false;
  Duration blocked_for_{};
  uint64_t bytes_ = 0;
};

}  // namespace kvf::tcp

#endif  // KVFERRY_TRANSFER_BACKENDS_TCP_WIDENER_H_
