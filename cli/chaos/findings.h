#ifndef KVFERRY_CLI_CHAOS_FINDINGS_H_
#define KVFERRY_CLI_CHAOS_FINDINGS_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "cli/support/report.h"

namespace kvf::cli {

// What a run of `chaos` did, and what it found.
struct Findings {
  uint64_t sessions = 0;
  uint64_t succeeded = 0;  // On both sides.
  // Sessions that no kill, freeze or cancel came near, and those of them that
  // failed.
  uint64_t undisturbed = 0;
  uint64_t collateral = 0;
  uint64_t kills = 0;
  uint64_t freezes = 0;
  uint64_t resets = 0;
  uint64_t cuts = 0;
  uint64_t cancels = 0;
  uint64_t writes_resumed = 0;
  uint64_t buffers_quarantined = 0;
  Tally outcomes;  // Of each side of each session, by code.
  std::set<std::string> transports;

  // Broken promises, each described.
  std::vector<std::string> corruptions;
  std::vector<std::string> late_writes;
  std::vector<std::string> hangs;
  std::vector<std::string> leaks;
  std::vector<std::string> crashes;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_CHAOS_FINDINGS_H_
