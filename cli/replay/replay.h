#ifndef KVFERRY_CLI_REPLAY_REPLAY_H_
#define KVFERRY_CLI_REPLAY_REPLAY_H_

#include <cstdint>
#include <optional>
#include <string>

#include "cli/process/partner.h"
#include "cli/replay/job.h"
#include "cli/replay/schedule.h"
#include "cli/support/report.h"
#include "cli/workload/trace.h"

namespace kvf::cli {

struct ReplayFlags {
  // Its model and requests are filled in from the flags below, and its
  // cache_size if that is 0.
  ReplayJob job;
  Placement placement;
  std::string model;
  std::string dtype;
  std::optional<uint64_t> requests;
  ScheduleFlags schedule;
  std::string html;  // Where to write a report, if anywhere.

  // For replay.
  std::string trace;
  TraceOptions reading;  // Its limit is `requests`.

  // For demo: the length of each request.
  uint64_t tokens = 1000;
};

// These two print the readers' notes on standard error.
Model ChosenModel(const ReplayFlags& flags);
// Sets the job's requests and, if it is to `follow_times`, their arrivals.
void ReadRequests(const ReplayFlags& flags, bool follow_times, ReplayJob& job);

Report Demo(ReplayFlags flags);
Report Replay(ReplayFlags flags);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_REPLAY_REPLAY_H_
