// Runs the real engine and transceivers, several ranks at once, on a virtual
// clock.
#ifndef KVFERRY_TESTING_SIM_SIMULATION_H_
#define KVFERRY_TESTING_SIM_SIMULATION_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "kvferry.h"

namespace kvf::sim {

struct SimulationResult {
  std::optional<std::string> violation;
  std::map<kvf_code, uint64_t> outcomes;
  uint64_t events = 0;
  uint64_t writes_resumed = 0;

  bool operator==(const SimulationResult&) const = default;
};

// The same arguments give the same run. If `tag_bits` is 0, the seed chooses.
SimulationResult Simulate(uint64_t seed, uint32_t tag_bits);

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_SIMULATION_H_
