#ifndef KVFERRY_CLI_PLAN_SPEED_H_
#define KVFERRY_CLI_PLAN_SPEED_H_

#include <string>
#include <string_view>

namespace kvf::cli {

// The bytes a second of "100Gbit/s", "25 Gbps", "400G" or "12.5GB/s". Multiples
// are powers of 1,000, and only a capital B means bytes. Throws UsageError.
double ParseSpeed(std::string_view text);

// "12.5 Gbit/s"
std::string FormatBitRate(double bytes_per_second);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_SPEED_H_
