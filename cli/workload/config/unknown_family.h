#ifndef KVFERRY_CLI_WORKLOAD_CONFIG_UNKNOWN_FAMILY_H_
#define KVFERRY_CLI_WORKLOAD_CONFIG_UNKNOWN_FAMILY_H_

#include "cli/workload/config/config.h"
#include "cli/workload/config/families.h"

namespace kvf::cli {

// With no code to say what a config's keys mean, it can be sized only if it
// describes ordinary attention in full. Throws UsageError, naming the key, if
// one hints at more than that.
void RequireOrdinaryAttention(const Config& config);

// Variants of known families add keys that change the cache, and that the
// family's rules do not read. Throws UsageError, naming the key.
void RefuseUnreadKeys(const Config& config, const Family& family);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_CONFIG_UNKNOWN_FAMILY_H_
