#include "transfer/protocol/refusals.h"

#include <algorithm>
#include <utility>

namespace kvf {

void Refusals::Clear() {
  since_.reset();
  postponed_ = false;
}

void Refusals::NoteNewWork(Time now) {
  if (!postponed_) newest_work_ = now;
}

bool Refusals::NoteRefused(uint32_t rail, Duration grace, Time now) {
  const Time tried_after = std::exchange(broke_at_[rail], now);
  if (!since_) {
    since_ = now;
    return false;
  }
  // A rail that is still connecting may yet show that the peer lives.
  if (now < *since_ + grace ||
      std::ranges::min(broke_at_) < *since_ + grace / 2)
    return false;
  if (tried_after >= newest_work_) return true;
  postponed_ = true;
  return false;
}

}  // namespace kvf
