#ifndef KVFERRY_TRANSFER_AGENT_TELEMETRY_TRACE_FILE_H_
#define KVFERRY_TRANSFER_AGENT_TELEMETRY_TRACE_FILE_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "transfer/agent/loop/worker.h"
#include "transfer/agent/telemetry/timeline.h"
#include "transfer/base/status.h"
#include "transfer/base/unique_fd.h"

namespace kvf {

// A timeline in the JSON format that Perfetto opens. Agents on one host may
// share a file: each adds its events under a lock, and leaves it valid JSON.
class TraceFile final : public Timeline {
 public:
  // Refuses a file that holds anything but a trace.
  static absl::StatusOr<std::unique_ptr<TraceFile>> Open(
      const std::string& path, std::string_view agent_name, Mailbox& mailbox);
  // Waits until all is written.
  ~TraceFile() override;

  void Add(const Span& span) override;
  // Starts writing what has been added.
  void Flush();

 private:
  TraceFile(UniqueFd file, Mailbox& mailbox);

  size_t TrackFor(const Span& span);
  void AddName(const char* kind, size_t track, std::string_view name);

  UniqueFd file_;
  uint32_t process_;
  // By stage, when each of its tracks is free again: spans on one track must
  // not overlap.
  std::array<std::vector<Time>, 3> tracks_;
  std::string events_;  // Each begins with its separator.
  uint64_t spans_ = 0;
  std::atomic<bool> writing_ = false;
  Worker writer_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_TELEMETRY_TRACE_FILE_H_
