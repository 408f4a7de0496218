#ifndef KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_SERVER_H_
#define KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "transfer/base/status.h"
#include "transfer/base/unique_fd.h"

namespace kvf {

// Answers GET /metrics, on a thread that sleeps between scrapes.
// prometheus-cpp's own server would be a bad guest: it changes how the process
// takes SIGPIPE, and wakes on a timer.
class MetricsServer {
 public:
  using Source = std::function<absl::StatusOr<std::string>()>;

  // `listen` is HOST:PORT, or HOST:FIRST-LAST for the first port that is free.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Open(
      const std::string& listen);
  ~MetricsServer();

  // Connections wait until this is called.
  void Start(Source source);

 private:
  MetricsServer(UniqueFd listener, UniqueFd stop)
      : listener_(std::move(listener)), stop_(std::move(stop)) {}

  void Run(const Source& source) const;

  UniqueFd listener_;
  UniqueFd stop_;
  std::thread thread_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_SERVER_H_
