#include "testing/sim/simulation.h"

#include <exception>

#include "testing/sim/scenario.h"

namespace kvf::sim {

SimulationResult Simulate(uint64_t seed, uint32_t tag_bits) {
  constexpr uint64_t kMostEvents = 1'000'000;
  World world(seed, tag_bits);
  Schedule& schedule = world.schedule;
  Cluster cluster(world);
  Scenario scenario(cluster, tag_bits != 0);

  SimulationResult result;
  try {
    while (!schedule.violation() && schedule.RunOne()) {
      schedule.Require(++result.events < kMostEvents,
                       "promises 5 and 8: the world never comes to rest");
    }
    scenario.CheckAtRest();
    for (const auto& node : cluster.lives())
      result.writes_resumed += node->engine().Stats().writes_resumed;
  } catch (const std::exception& fault) {
    schedule.Require(false, "a loop threw: ", fault.what());
  }
  result.violation = schedule.violation();
  result.outcomes = cluster.outcomes();
  return result;
}

}  // namespace kvf::sim
