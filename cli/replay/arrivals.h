#ifndef KVFERRY_CLI_REPLAY_ARRIVALS_H_
#define KVFERRY_CLI_REPLAY_ARRIVALS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kvf::cli {

// The times of requests that arrive independently of each other, in seconds
// from the first. Their mean gap is exactly 1 / `per_second`, so that a short
// run has the load that was asked for.
std::vector<double> RandomArrivals(size_t count, double per_second,
                                   uint64_t seed);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_REPLAY_ARRIVALS_H_
