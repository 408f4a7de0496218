#ifndef KVFERRY_CLI_PLAN_ROUTES_H_
#define KVFERRY_CLI_PLAN_ROUTES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cli/plan/traffic.h"
#include "cli/workload/model.h"
#include "cli/workload/sharding.h"

namespace kvf::cli {

// Which prefill rank supplies each part of each decode rank's cache.
class Routes {
 public:
  // Without a `compression_ratio`, each group has the one that is usual for its
  // element type. Throws UsageError for a shape that the model cannot take.
  Routes(const Model& model, const Sharding& prefill, const Sharding& decode,
         std::optional<double> compression_ratio);

  // One for each pair of ranks that has something to move.
  std::vector<Write> WritesOf(size_t request, Range tokens) const;

 private:
  struct Route {
    // Neighbours that hold the same heads. Each request picks one of them.
    Range prefill_ranks;
    CacheShape shape;
    uint64_t slot_bytes;
    double compression_ratio;
  };

  std::vector<std::vector<Route>> by_decode_rank_;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_ROUTES_H_
