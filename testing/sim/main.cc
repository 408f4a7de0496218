// sim FIRST_SEED COUNT [TAG_BITS]: runs seeds until one breaks a promise.
#include <cstdio>

#include "absl/strings/numbers.h"
#include "testing/sim/simulation.h"
#include "transfer/base/log.h"

int main(int argc, char** argv) {
  uint64_t first = 0;
  uint64_t count = 0;
  uint32_t tag_bits = 0;
  if (argc < 3 || argc > 4 || !absl::SimpleAtoi(argv[1], &first) ||
      !absl::SimpleAtoi(argv[2], &count) ||
      (argc == 4 && (!absl::SimpleAtoi(argv[3], &tag_bits) || tag_bits > 63))) {
    std::fputs("usage: ./dev test sim FIRST_SEED COUNT [TAG_BITS]\n", stderr);
    return 2;
  }
  kvf::ConfigureLog(count == 1 ? KVF_LOG_DEBUG : KVF_LOG_ERROR, nullptr,
                    nullptr);

  kvf::sim::SimulationResult total;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const kvf::sim::SimulationResult result =
        kvf::sim::Simulate(seed, tag_bits);
    if (result.violation) {
      kvf::FlushLog();
      std::puts(absl::StrCat(*result.violation, "\nreplay: ./dev test sim ",
                             seed, " 1 ", tag_bits)
                    .c_str());
      return 1;
    }
    total.events += result.events;
    total.writes_resumed += result.writes_resumed;
    for (const auto& [code, times] : result.outcomes)
      total.outcomes[code] += times;
  }
  kvf::FlushLog();
  std::string line = absl::StrCat(
      count, " seeds, ", total.events, " events, ", total.writes_resumed,
      " writes resumed, no promise broken. Outcomes by code:");
  for (const auto& [code, times] : total.outcomes)
    absl::StrAppend(&line, " ", code, "=", times);
  std::puts(line.c_str());
  return 0;
}
