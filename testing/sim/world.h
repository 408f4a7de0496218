#ifndef KVFERRY_TESTING_SIM_WORLD_H_
#define KVFERRY_TESTING_SIM_WORLD_H_

#include <cstdint>
#include <string>

#include "testing/sim/fake_backend.h"
#include "testing/sim/fake_plane.h"
#include "transfer/agent/engine.h"

namespace kvf::sim {

// All that the ranks of one run share. The seed chooses it.
struct World {
  // If `tag_bits` is not 0, every rank is stormy.
  World(uint64_t seed, uint32_t tag_bits);

  // Each rank gets its own budgets. Chunks are tiny, so sizes are scaled down.
  Engine::Config ChooseConfig(const std::string& name,
                              const std::string& instance);

  Schedule schedule;
  // Many ranks, at the default budgets and timeouts of the host or of CUDA.
  // Otherwise there are a few, with short timeouts and any budgets at all.
  bool fleet = false;
  Weather weather;
  Duration peer_timeout{};
  Duration quarantine_ttl{};
  std::vector<std::string> secrets;
  FakeMemorySource memory;
  Fabric fabric{schedule, weather, memory};
  Exchange exchange{schedule};
};

// How long work among healthy ranks may take. It is less than a fleet's
// peer_timeout, so there it shows that nothing waited for a sick peer.
inline constexpr Duration kPatience = std::chrono::seconds(4);

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_WORLD_H_
