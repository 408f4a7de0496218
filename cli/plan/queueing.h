#ifndef KVFERRY_CLI_PLAN_QUEUEING_H_
#define KVFERRY_CLI_PLAN_QUEUEING_H_

#include <cstdint>
#include <vector>

#include "cli/plan/network.h"
#include "cli/plan/staging.h"
#include "cli/plan/traffic.h"

namespace kvf::cli {

struct Timeline {
  // For each request, from its arrival to its last byte.
  std::vector<double> seconds;
  // When the last one ended.
  double end = 0;
};

// Plays the traffic through a model of the library's flow control, chunk by
// chunk. The pairs of ranks that have the same bottleneck share it by weight,
// and each pair's chunks cross in the order in which they were credited.
Timeline Simulate(const Traffic& traffic, const Network& network,
                  const Demand& demand, const Staging& staging, uint64_t seed);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_QUEUEING_H_
