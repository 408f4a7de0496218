#ifndef KVFERRY_TRANSFER_PROTOCOL_LIVENESS_H_
#define KVFERRY_TRANSFER_PROTOCOL_LIVENESS_H_

#include <algorithm>

#include "transfer/base/time.h"

namespace kvf {

// When to ping a peer, and when to give it up. Silence counts from the first
// unanswered ping, so that a pause of our own never condemns a healthy peer.
class Liveness {
 public:
  enum class Verdict : uint8_t { kWait, kPing, kSilent };

  static Duration PingInterval(Duration peer_timeout) {
    return std::min<Duration>(peer_timeout / 4, std::chrono::milliseconds(250));
  }

  explicit Liveness(Duration peer_timeout)
      : interval_(PingInterval(peer_timeout)),
        patience_(peer_timeout - interval_) {}

  // The peer showed life, or work with it has just begun.
  void Restart(Time now) {
    next_ping_ = now + interval_;
    give_up_ = kNever;
  }
  void PingSoon(Time now) { next_ping_ = now; }

  Verdict Check(Time now) {
    if (now >= give_up_) return Verdict::kSilent;
    if (now < next_ping_) return Verdict::kWait;
    next_ping_ = now + interval_;
    give_up_ = std::min(give_up_, now + patience_);
    return Verdict::kPing;
  }
  Time next_check() const { return std::min(next_ping_, give_up_); }

 private:
  Duration interval_;
  Duration patience_;
  Time next_ping_ = kNever;
  Time give_up_ = kNever;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_LIVENESS_H_
