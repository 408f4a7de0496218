#ifndef KVFERRY_TRANSFER_AGENT_CONTEXT_H_
#define KVFERRY_TRANSFER_AGENT_CONTEXT_H_

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "transfer/agent/config/options.h"
#include "transfer/agent/loop/copier.h"
#include "transfer/agent/loop/reactor.h"
#include "transfer/agent/telemetry/timeline.h"
#include "transfer/protocol/agent_info.h"
#include "transfer/protocol/authenticator.h"
#include "transfer/protocol/tag_registry.h"
#include "transfer/staging/pool.h"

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

  uint64_t RandomId() const;  // Never 0.
};

// What the parts of one agent share.
struct Context {
  // `options` are settled.
  Context(Options options, Platform platform);

  // How long a stopped write waits for its buffers. A silent peer is noticed
  // first.
  Duration settle_timeout() const { return 2 * options.peer_timeout; }
  // Logs a message that was dropped, though not so often as to flood the log.
  void CountRefusal(const absl::Status& cause);

  std::array<Pool*, 4> pools() {
    return {&send_pool, &receive_pool, &control_send_pool,
            &control_receive_pool};
  }
  // The backend was full, and gives no notice when it has room again.
  void RetrySoon();

  const Options options;
  const Platform platform;
  const Authenticator authenticator;
  AgentInfo info;  // These two are constant once the agent has started.
  std::string encoded_info;

  Reactor reactor;
  Copier copier;
  TagRegistry tags;
  kvf_stats counters{};
  // Something may have freed a buffer, or come to want one.
  bool buffers_changed = false;
  // Separate budgets, or two agents sending to each other could deadlock.
  Pool send_pool;
  Pool receive_pool;
  Pool control_send_pool;
  Pool control_receive_pool;

 private:
  Pool::Hooks PoolHooks();

  Time next_refusal_log_;
  Reactor::Timer retry_timer_{reactor, [this] { buffers_changed = true; }};
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONTEXT_H_
