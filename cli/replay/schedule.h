#ifndef KVFERRY_CLI_REPLAY_SCHEDULE_H_
#define KVFERRY_CLI_REPLAY_SCHEDULE_H_

#include <optional>
#include <vector>

#include "cli/workload/trace.h"

namespace kvf::cli {

// The flags that say when requests arrive.
struct ScheduleFlags {
  // At random times, so many a second.
  std::optional<double> rate;
  // At the trace's own times, so many times as fast.
  std::optional<double> speedup;
  // The seconds that 1 stands for, where the trace's times are bare numbers.
  std::optional<double> time_unit;
};

// Puts the requests in order of their times, and returns those in seconds from
// the first. Throws UsageError, which names the line.
std::vector<double> SortByArrival(std::vector<TraceRequest>& requests,
                                  const ScheduleFlags& flags);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_REPLAY_SCHEDULE_H_
