#include "testing/sim/simulation.h"

#include <gtest/gtest.h>

#include "transfer/base/log.h"

namespace kvf::sim {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr uint64_t kSeeds = 400;
#else
constexpr uint64_t kSeeds = 6000;
#endif

std::map<kvf_code, uint64_t> RunSeeds(uint64_t count, uint32_t tag_bits) {
  ConfigureLog(KVF_LOG_ERROR, nullptr, nullptr);
  std::map<kvf_code, uint64_t> outcomes;
  for (uint64_t seed = 0; seed < count && !testing::Test::HasFailure();
       ++seed) {
    const SimulationResult result = Simulate(seed, tag_bits);
    EXPECT_EQ(result.violation, std::nullopt)
        << "replay: ./dev test sim " << seed << " 1 " << tag_bits;
    for (const auto& [code, times] : result.outcomes) outcomes[code] += times;
  }
  return outcomes;
}

TEST(Simulation, KeepsEveryPromiseAndReachesEveryKindOfOutcome) {
  auto outcomes = RunSeeds(kSeeds, 0);
  for (const kvf_code code :
       {KVF_OK, KVF_CANCELLED, KVF_DEADLINE_EXCEEDED, KVF_NOT_GRANTED,
        KVF_RESOURCE_EXHAUSTED, KVF_INCOMPLETE, KVF_DEVICE_ERROR, KVF_PEER_LOST,
        KVF_DRAINING}) {
    EXPECT_GT(outcomes[code], 0) << "code " << code;
  }
}

TEST(Simulation, EightTagBitsFailTransfersButLandNoForeignByte) {
  auto outcomes = RunSeeds(kSeeds, 8);
  EXPECT_GT(outcomes[KVF_OK], 0);
  EXPECT_GT(outcomes[KVF_CORRUPTED], 0)
      << "no stray chunk ever matched a receive";
}

TEST(Simulation, ResumesWrites) {
  ConfigureLog(KVF_LOG_ERROR, nullptr, nullptr);
  uint64_t resumed = 0;
  for (uint64_t seed = 0; seed < 600; ++seed)
    resumed += Simulate(seed, 0).writes_resumed;
  EXPECT_GT(resumed, 20);
}

TEST(Simulation, ASeedReplays) {
  ConfigureLog(KVF_LOG_ERROR, nullptr, nullptr);
  for (uint64_t seed = 0; seed < 50; ++seed)
    EXPECT_EQ(Simulate(seed, 0), Simulate(seed, 0)) << seed;
}

}  // namespace
}  // namespace kvf::sim
