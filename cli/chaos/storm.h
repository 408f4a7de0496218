#ifndef KVFERRY_CLI_CHAOS_STORM_H_
#define KVFERRY_CLI_CHAOS_STORM_H_

#include <cstdint>

#include "cli/chaos/findings.h"
#include "cli/chaos/fleet.h"

namespace kvf::cli {

// Short, so that quarantine turns over many times in a run.
inline constexpr double kChaosPeerTimeout = 0.5;
inline constexpr double kChaosQuarantineTtl = 1;
inline constexpr double kChaosSessionTimeout = 3;

// Keeps the fleet under load for `seconds`, while cancelling at random, and
// doing each of `faults` in turn. Worker 0 is never killed, so that a slow leak
// has somewhere to add up. Every worker is running, or starting, on return.
void RunStorm(Fleet& fleet, Network& network, const std::vector<Fault>& faults,
              double seconds, uint64_t seed, Findings& findings);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_CHAOS_STORM_H_
