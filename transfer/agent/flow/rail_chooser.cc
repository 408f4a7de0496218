#include "transfer/agent/flow/rail_chooser.h"

#include <algorithm>
#include <utility>

namespace kvf {
namespace {

constexpr double kWeightOfThePast = 0.8;
// A rail that was slow is tried again after this long without a chunk.
constexpr Duration kRateLasts = std::chrono::seconds(2);
// A rail that has delivered nothing for this long had its part in a break.
constexpr Duration kStuckAfter = std::chrono::milliseconds(100);
constexpr Duration kFirstShunning = std::chrono::seconds(15);
constexpr int kMostDoublings = 5;

}  // namespace

RailChooser::Rails RailChooser::Trusted(Rails up, Time now) const {
  Rails trusted = up;
  for (uint32_t rail = 0; rail < loads_.size(); ++rail) {
    if (now < loads_[rail].shunned_until) trusted.reset(rail);
  }
  return trusted.any() ? trusted : up;
}

std::optional<uint32_t> RailChooser::Choose(Rails up, uint64_t bytes,
                                            Time now) const {
  const auto seconds_a_byte = [now](const Load& load) -> std::optional<double> {
    const bool stale =
        load.queued_bytes == 0 && now > load.busy_since + kRateLasts;
    if (load.bytes == 0 || stale) return std::nullopt;
    return load.seconds / load.bytes;
  };
  // A rail of unknown speed is taken to be as fast as any.
  double fastest = 1;
  for (uint32_t rail = 0; rail < loads_.size(); ++rail) {
    if (up[rail])
      fastest = std::min(fastest, seconds_a_byte(loads_[rail]).value_or(1));
  }

  std::optional<uint32_t> best;
  std::pair<double, Time> best_place;
  for (uint32_t rail = 0; rail < loads_.size(); ++rail) {
    const Load& load = loads_[rail];
    const std::pair place(static_cast<double>(load.queued_bytes + bytes) *
                              seconds_a_byte(load).value_or(fastest),
                          load.busy_since);
    if (!up[rail] || (best && place >= best_place)) continue;
    best = rail;
    best_place = place;
  }
  return best;
}

void RailChooser::NoteAwaited(uint32_t rail, uint64_t bytes, Time now) {
  Load& load = loads_[rail];
  if (load.queued_bytes == 0) {
    if (now > load.busy_since + kRateLasts) load.seconds = load.bytes = 0;
    load.busy_since = now;
  }
  load.queued_bytes += bytes;
}

void RailChooser::NoteArrived(uint32_t rail, uint64_t bytes, Time now) {
  Load& load = loads_[rail];
  load.queued_bytes -= bytes;
  load.fruitless_breaks = 0;
  load.seconds = kWeightOfThePast * load.seconds +
                 ToSeconds(now - std::exchange(load.busy_since, now));
  load.bytes = kWeightOfThePast * load.bytes + static_cast<double>(bytes);
}

// Once may be a cable that was cut, which a probe shows to be mended.
void RailChooser::NoteBreak(Time now) {
  for (Load& load : loads_) {
    if (load.queued_bytes == 0 || now < load.busy_since + kStuckAfter ||
        ++load.fruitless_breaks < 2)
      continue;
    load.shunned_until =
        now + kFirstShunning *
                  (1 << std::min(load.fruitless_breaks - 2, kMostDoublings));
  }
}

}  // namespace kvf
