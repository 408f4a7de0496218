#ifndef KVFERRY_CLI_CHAOS_MESSAGES_H_
#define KVFERRY_CLI_CHAOS_MESSAGES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kvferry.hpp"

// What the supervisor of `chaos` and its workers say to each other.
namespace kvf::cli {

// A worker's cache has room for this many sessions of this length.
inline constexpr uint64_t kMostSessionsOfAWorker = 11;
inline constexpr uint64_t kLongestSession = 2048;
inline constexpr uint64_t kChaosBytesPerToken = 4096;

// Harm that a worker does on purpose, to show that it is detected.
enum class Sabotage : uint8_t { kNone, kCorruption, kLateWrite, kHang, kLeak };

enum class Fault : uint8_t { kFreeze, kKill, kReset, kCut };

struct WorkerSettings {
  uint32_t index = 0;
  uint64_t seed = 0;
  std::vector<std::string> addresses;  // Of all workers.
  std::string network_namespace;       // As in Network::Place.
  kvferry::Options options;
  kvf_memory memory{};
  Sabotage sabotage = Sabotage::kNone;
  bool verbose = false;
};

// Times are seconds from when the worker reads the order.
struct Order {
  enum class Kind : uint8_t { kSend, kReceive, kPatrol, kReset, kAudit, kQuit };
  enum class Stop : uint8_t { kNever, kCancelOp, kCancelId, kRelease };

  Kind kind = Kind::kAudit;
  uint64_t session = 0;  // From 1.
  uint32_t peer = 0;
  uint64_t tokens = 0;
  double start_at = 0;
  double timeout = 0;
  Stop stop = Stop::kNever;
  double stop_at = 0;
  // Of a send, if not 0.
  double last_slice_at = 0;
  uint64_t bytes_per_second = 0;
};

struct Levels {
  kvf_stats stats{};
  uint64_t descriptors = 0;
};

struct Event {
  enum class Kind : uint8_t {
    kAudited,  // Once when ready, and in answer to kAudit.
    kStarted,
    kCancelled,
    kFinished,
    kCorruption,
    kLateWrite,
    kBadUsage,
    kFailed,
  };

  Kind kind = Kind::kAudited;
  std::string message;
  uint64_t session = 0;
  kvf_code code = KVF_OK;
  // The blocks were seen not to hold the session's bytes at its end.
  bool lacks_bytes = false;
  std::string transport;
  Levels levels;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_CHAOS_MESSAGES_H_
