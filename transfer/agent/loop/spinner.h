#ifndef KVFERRY_TRANSFER_AGENT_LOOP_SPINNER_H_
#define KVFERRY_TRANSFER_AGENT_LOOP_SPINNER_H_

#include <sched.h>

#include <algorithm>

#include "transfer/base/time.h"

namespace kvf {

// A short wait is over sooner than a thread can sleep and wake, so it is spun.
// But on a busy core each yield gives a whole time slice away, while a sleeper
// is let back in at once. A thread that finds this out stops spinning for a
// while.
//
// Returns false if the caller should sleep instead.
inline bool SpinOnce(Time now) {
  constexpr Duration kLostTheCore = std::chrono::microseconds(700);
  constexpr Duration kRespite = std::chrono::milliseconds(100);
  // One loss may be an interrupt or the hypervisor. It takes three close
  // together.
  constexpr int kLossWeight = 8;
  thread_local int losses = 0;
  thread_local Time spin_again_at;
  if (now < spin_again_at) return false;
  sched_yield();
  const Time after = Clock::now();
  losses = after - now > kLostTheCore
               ? std::min(losses + kLossWeight, 3 * kLossWeight)
               : std::max(losses - 1, 0);
  if (losses > 2 * kLossWeight && after - now > kLostTheCore)
    spin_again_at = after + kRespite;
  return true;
}

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LOOP_SPINNER_H_
