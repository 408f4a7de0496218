#include "cli/replay/arrivals.h"

#include <random>

namespace kvf::cli {

std::vector<double> RandomArrivals(size_t count, double per_second,
                                   uint64_t seed) {
  std::vector<double> arrivals(count);
  if (count < 2) return arrivals;
  std::mt19937_64 random(seed);
  std::exponential_distribution<double> gap;
  for (size_t i = 1; i < count; ++i)
    arrivals[i] = arrivals[i - 1] + gap(random);
  const double scale =
      static_cast<double>(count - 1) / per_second / arrivals.back();
  for (double& arrival : arrivals) arrival *= scale;
  return arrivals;
}

}  // namespace kvf::cli
