// What a caller gives to start a session, and what it can do to a live one.
#ifndef KVFERRY_ORCHESTRATION_SESSION_SESSION_H_
#define KVFERRY_ORCHESTRATION_SESSION_SESSION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "orchestration/session/session_blocks.h"
#include "transfer/agent/telemetry/outcome.h"
#include "transfer/staging/copy_engine.h"

namespace kvf {

struct SessionSpec {
  std::string id;
  SessionBlocks blocks;
  uint64_t tokens = 0;
  Time deadline;
  OutcomeCallback done;
};

struct SendSpec : SessionSpec {
  bool low_priority = false;
  uint64_t bytes_per_second = 0;
  uint64_t receivers = 1;
};

struct Slice {
  Range layers{0, UINT64_MAX};
  Range tokens{0, UINT64_MAX};
  std::shared_ptr<Fence> ready;
  bool last = true;
  std::string aux;
  std::optional<SessionBlocks> blocks;  // In place of the send's.
};

struct ReceiveSpec : SessionSpec {
  std::vector<std::string> peers;
  std::shared_ptr<Fence> ready;
  // Told of each layer once all of it has landed. Optional.
  std::function<void(std::span<const uint32_t>)> on_layers;
  // Empty, or for each of `peers` the incarnation that began the send, or 0.
  std::vector<uint64_t> incarnations;
  bool pulls = false;  // `id` is then the key of an offer.
};

// Valid until its outcome has been reported.
class Session {
 public:
  virtual ~Session() = default;

  virtual void Cancel(const absl::Status& cause) = 0;
  virtual void Extend(Time deadline) = 0;
};

// Adds up what a session's writes did.
class SessionAccount {
 public:
  explicit SessionAccount(Time now) : started_(now) {}

  // The destination became ready, after a wait that began at `since`.
  void NoteReady(Time since, Time now);
  void NotePlanning(Duration spent) { outcome_.timings.planning += spent; }
  void Add(const Outcome& write, Time now);
  // Logs the outcome as well. `verb` is "send" or "receive".
  Outcome Close(const char* verb, const std::string& id, absl::Status status,
                Time now);

 private:
  void NoteBusy(Time begin, Time now);

  Time started_;
  // Disjoint and in order. All other time went on waiting for the other side.
  absl::InlinedVector<std::pair<Time, Time>, 2> busy_;
  bool has_landed_write_ = false;
  Outcome outcome_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_SESSION_H_
