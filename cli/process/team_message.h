#ifndef KVFERRY_CLI_PROCESS_TEAM_MESSAGE_H_
#define KVFERRY_CLI_PROCESS_TEAM_MESSAGE_H_

#include <cstdint>
#include <string>
#include <vector>

namespace kvf::cli {

// What a team's ranks, their hub and its partner say to each other.
struct TeamMessage {
  enum class Kind : uint8_t {
    kGather,     // One part for each rank that the sender speaks for.
    kDone,       // Likewise, of the outcomes.
    kFailedJob,  // One part: the cause.
    kBadUsage,   // Likewise.
    kHeartbeat,
  };

  Kind kind = Kind::kHeartbeat;
  std::vector<std::string> parts;
};

// A rank's first message.
struct Enrolment {
  uint64_t rank = 0;
  bool leads = false;
  std::string settings;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PROCESS_TEAM_MESSAGE_H_
