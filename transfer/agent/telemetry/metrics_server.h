#ifndef KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_SERVER_H_
#define KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_SERVER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <thread>

#include "transfer/base/status.h"
#include "transfer/base/unique_fd.h"

namespace kvf {

// Answers GET /metrics, /readyz and /livez, on a thread that sleeps between
// requests and never waits for the loop.
// prometheus-cpp's own server would be a bad guest: it changes how the process
// takes SIGPIPE, and wakes on a timer.
class MetricsServer {
 public:
  // Formats a copy of the metrics, on the server's thread.
  using Snapshot = std::function<std::string()>;

  // What is served. It is called on the server's thread, and must not wait.
  class Source {
   public:
    virtual ~Source() = default;
    // Why the loop has stopped, if it has.
    virtual absl::Status failure() const = 0;
    virtual bool draining() const = 0;
    // Has the loop call `then`, which a stuck or failing one never does.
    virtual absl::Status AskLoop(std::function<void(Snapshot)> then) = 0;
  };

  // `listen` is HOST:PORT, or HOST:FIRST-LAST for the first port that is free.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Open(
      const std::string& listen);
  ~MetricsServer();

  uint16_t port() const;
  // Connections wait until this is called.
  void Start(Source& source);

 private:
  struct Client;
  struct Inbox;

  MetricsServer(UniqueFd listener, UniqueFd doorbell);

  void Run(Source& source);
  // Returns false when the client is done with.
  bool Serve(Client& client, const Source& source) const;
  void Route(Client& client, const Source& source) const;
  void AnswerWaiting(std::list<Client>& clients, Source& source);

  UniqueFd listener_;
  std::shared_ptr<Inbox> inbox_;
  // The loop has one question at a time, so a stuck one collects no more.
  uint64_t asked_ = 0;
  uint64_t answered_ = 0;
  std::thread thread_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_TELEMETRY_METRICS_SERVER_H_
