#ifndef KVFERRY_TRANSFER_PROTOCOL_RAIL_HEALTH_H_
#define KVFERRY_TRANSFER_PROTOCOL_RAIL_HEALTH_H_

#include <cstdint>

#include "transfer/base/time.h"

namespace kvf {

// Whether one rail to a peer is up, when to ping it, and when to give its
// connection up. A rail that is down carries only probes, until one is
// answered.
class RailHealth {
 public:
  enum class Verdict : uint8_t { kWait, kPing, kSilent };

  // Unless `may_fall_silent`, only an error breaks it.
  RailHealth(Duration peer_timeout, bool may_fall_silent);

  bool up() const { return up_; }
  // It broke, and has not answered since.
  bool failing() const { return failing_; }
  Duration patience() const { return patience_; }

  // It has answered, or is taken to work without that.
  void NoteUp(Time now);
  // Something came on it.
  void NoteLife(Time now);
  // Silence counts only from when an answer is due.
  void NoteWorkBegun(Time now);
  // Its connection is replaced through no fault of its own.
  void NoteReplaced();
  void NoteBroken(Time now, bool by_silence);
  void PingSoon(Time now) { next_ping_ = now; }

  // If `urgent`, no other rail is up, and so it is probed with little rest.
  Verdict Check(Time now, bool urgent);
  Time next_check(bool urgent) const;

 private:
  Time next_ping(bool urgent) const;

  Duration peer_timeout_;
  Duration interval_;
  bool may_fall_silent_;
  bool up_ = false;
  bool failing_ = false;
  bool heard_since_idle_ = false;
  Duration patience_;
  Duration rest_{};  // From a break to the next probe.
  Time broke_at_ = Time::min();
  Time next_ping_ = Time::min();
  Time give_up_ = kNever;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_RAIL_HEALTH_H_
