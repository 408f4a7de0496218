#ifndef KVFERRY_CLI_PLAN_TRAFFIC_H_
#define KVFERRY_CLI_PLAN_TRAFFIC_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace kvf::cli {

// What one prefill rank sends to one decode rank for one request.
struct Write {
  uint32_t prefill_rank = 0;
  uint32_t decode_rank = 0;
  uint64_t bytes = 0;
  double compressed_bytes = 0;

  double WireBytes(bool compressed) const {
    return compressed ? compressed_bytes : static_cast<double>(bytes);
  }
};

// The work that one prefill group and one decode group do together.
struct Traffic {
  uint32_t prefill_ranks = 1;
  uint32_t decode_ranks = 1;
  size_t requests = 0;
  // A function, because a long trace's writes would not fit in memory.
  std::function<std::vector<Write>(size_t request)> writes_of;
  // In seconds, ascending, one for each request. If there are none,
  // `concurrency` requests are always under way.
  std::vector<double> arrivals;
  uint32_t concurrency = 1;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_TRAFFIC_H_
