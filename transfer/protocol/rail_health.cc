#include "transfer/protocol/rail_health.h"

#include <algorithm>

#include "transfer/protocol/liveness.h"

namespace kvf {
namespace {

// In peer timeouts: how long a break counts against a rail.
constexpr int kMemory = 12;
// In ping intervals.
constexpr int kLongestRest = 16;

}  // namespace

RailHealth::RailHealth(Duration peer_timeout, bool may_fall_silent)
    : peer_timeout_(peer_timeout),
      interval_(Liveness::PingInterval(peer_timeout)),
      may_fall_silent_(may_fall_silent),
      patience_(peer_timeout / 4) {}

void RailHealth::NoteUp(Time now) {
  up_ = true;
  failing_ = false;
  NoteLife(now);
}

void RailHealth::NoteWorkBegun(Time now) {
  NoteLife(now);
  heard_since_idle_ = false;
}

void RailHealth::NoteLife(Time now) {
  if (!up_) return;
  heard_since_idle_ = true;
  next_ping_ = now + interval_;
  give_up_ = kNever;
  if (now <= broke_at_ + kMemory * peer_timeout_) return;
  patience_ = peer_timeout_ / 4;
  rest_ = {};
}

void RailHealth::NoteReplaced() {
  up_ = false;
  next_ping_ = Time::min();
  give_up_ = kNever;
}

void RailHealth::NoteBroken(Time now, bool by_silence) {
  // It may only be slow, and must then get the time to carry a whole chunk.
  if (by_silence && up_ && heard_since_idle_)
    patience_ = std::min(2 * patience_, peer_timeout_);
  NoteReplaced();
  failing_ = true;
  broke_at_ = now;
  rest_ = std::clamp(2 * rest_, interval_ / 64, kLongestRest * interval_);
}

RailHealth::Verdict RailHealth::Check(Time now, bool urgent) {
  if (now >= give_up_) return Verdict::kSilent;
  if (now < next_ping(urgent)) return Verdict::kWait;
  next_ping_ = now + interval_;
  if (may_fall_silent_) give_up_ = std::min(give_up_, now + patience_);
  return Verdict::kPing;
}

Time RailHealth::next_check(bool urgent) const {
  return std::min(next_ping(urgent), give_up_);
}

Time RailHealth::next_ping(bool urgent) const {
  if (!failing_) return next_ping_;
  return std::max(
      next_ping_,
      broke_at_ + (urgent ? std::min(rest_, interval_ / 4) : rest_));
}

}  // namespace kvf
