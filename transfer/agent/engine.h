#ifndef KVFERRY_TRANSFER_AGENT_ENGINE_H_
#define KVFERRY_TRANSFER_AGENT_ENGINE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "transfer/agent/config/options.h"
#include "transfer/agent/flow/dispatcher.h"
#include "transfer/agent/link/peer_table.h"
#include "transfer/agent/read/reader.h"
#include "transfer/agent/write/receiver.h"
#include "transfer/agent/write/sender.h"

namespace kvf {

// All that is not deterministic, apart from the time, the backends and the copy
// engines. The simulator supplies its own.
struct Platform {
  MemorySource& memory;
  Executor& allocator;
  Executor& planner;
  // Unguessable bytes. Thread-safe.
  std::function<void(std::span<uint8_t>)> random;
  // Only for timing work on the loop; decisions use the reactor's time.
  std::function<Time()> clock;
  Timeline* timeline = nullptr;  // Optional.
};

// A whole agent but for its thread and its clock: whoever owns it calls Step().
// Everything is for that thread only, except where said.
//
// After any call has thrown, only DrainCopies() and destruction are left.
class Engine {
 public:
  struct Config {
    Options options;  // Settled.
    std::string name;
    std::vector<NamedBackend> backends;
    Features features = Features::All();
    FlowLimits limits = FlowLimits::From(options);
    size_t control_receives = 32;
    uint64_t planning_steps_per_turn = Planner::kUsualStepsPerTurn;
  };

  static absl::StatusOr<std::unique_ptr<Engine>> Create(Config config,
                                                        Platform platform,
                                                        Time now);
  // No copy is under way. It needs no heap.
  ~Engine();

  const Options& options() const { return options_; }
  const Identity& identity() const { return identity_; }
  // Makes the staging of the preferred network backend now, so that no request
  // waits for that. Before the loop runs.
  void StockStaging();
  // If it was created with a secret, and given at least one.
  void SetSecrets(std::span<const std::string> secrets);
  Time now() const { return reactor_.now(); }
  // For timing work on the loop.
  Time ReadClock() const { return platform_.clock(); }
  // These two are thread-safe. An id is never 0.
  Token NewToken() const;
  uint64_t NewId() const;

  Reactor& reactor() { return reactor_; }
  Planner& planner() { return planner_; }
  Counters& counters() { return counters_; }
  PeerTable& peers() { return peers_; }
  Sender& sender() { return sender_; }
  Receiver& receiver() { return receiver_; }
  Reader& reader() { return reader_; }
  // As Copier::AddEngine.
  void AddCopyEngine(kvf_memory memory, CopyEngine& engine) {
    copier_.AddEngine(memory, engine);
  }

  // Does what can be done at `now`, and returns whether there was anything.
  // Backends with no peer yet are looked at only if `thorough`.
  bool Step(Time now, bool thorough);
  kvf_stats Stats() const;
  // For closing. No write or read is running or settling.
  bool settled() const {
    return sender_.live_writes() + receiver_.live_writes() == 0 &&
           reader_.idle();
  }
  // As Copier::Drain.
  bool DrainCopies() { return copier_.Drain(); }

 private:
  Engine(const Config& config, Platform platform, Time now);

  Identity Identify(const Config& config) const;
  void OnMessage(Peer& peer, TransferId transfer, MessageBody message);
  bool RunQueuedWork();

  const Options options_;
  const Platform platform_;
  Identity identity_;
  Reactor reactor_;
  Counters counters_;
  Copier copier_;
  Planner planner_;
  TagRegistry tags_;
  StagingPools pools_;
  Dispatcher dispatcher_;
  PeerTable peers_;
  Sender sender_;
  Receiver receiver_;
  Reader reader_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_ENGINE_H_
