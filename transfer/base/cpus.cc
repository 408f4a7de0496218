#include "transfer/base/cpus.h"

#include <sched.h>

#include <algorithm>
#include <cstdio>

namespace kvf {

size_t UsableCpus(const std::string& quota_file) {
  cpu_set_t allowed;
  size_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : 1;
  if (FILE* file = std::fopen(quota_file.c_str(), "re")) {
    size_t quota = 0, period = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the
    // kernel wrote it.
    if (std::fscanf(file, "%zu %zu", &quota, &period) == 2 && period > 0)
      cpus = std::clamp<size_t>(quota / period, 1, cpus);
    std::fclose(file);
  }
  return cpus;
}

}  // namespace kvf
