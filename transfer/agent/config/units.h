#ifndef KVFERRY_TRANSFER_AGENT_CONFIG_UNITS_H_
#define KVFERRY_TRANSFER_AGENT_CONFIG_UNITS_H_

#include <cstdint>
#include <string_view>

#include "transfer/base/status.h"
#include "transfer/base/time.h"

namespace kvf {

// As ReadSize, but with an error.
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// "120s", "250 ms", "2 minutes", "1m30s". A bare number is seconds.
absl::StatusOr<Duration> ParseDuration(std::string_view text);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONFIG_UNITS_H_
