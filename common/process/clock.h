#ifndef KVFERRY_COMMON_PROCESS_CLOCK_H_
#define KVFERRY_COMMON_PROCESS_CLOCK_H_

#include <chrono>

namespace kvf::process {

// Seconds on a steady clock.
inline double Now() {
  return std::chrono::duration<double>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

}  // namespace kvf::process

#endif  // KVFERRY_COMMON_PROCESS_CLOCK_H_
