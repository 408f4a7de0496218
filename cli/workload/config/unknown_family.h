#ifndef KVFERRY_CLI_WORKLOAD_CONFIG_UNKNOWN_FAMILY_H_
#define KVFERRY_CLI_WORKLOAD_CONFIG_UNKNOWN_FAMILY_H_

#include "cli/workload/config/config.h"

namespace kvf::cli {

// With no code to say what a config's keys mean, it can be sized only if it
// describes ordinary attention in full. Throws UsageError, naming the key, if
// one hints at more than that.
void RequireOrdinaryAttention(const Config& config);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_CONFIG_UNKNOWN_FAMILY_H_
