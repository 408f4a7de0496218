#ifndef KVFERRY_CLI_SUPPORT_SIZE_H_
#define KVFERRY_CLI_SUPPORT_SIZE_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace kvf::cli {

inline constexpr uint64_t kKiB = uint64_t{1} << 10;
inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;

// As ReadSize, but throws UsageError.
uint64_t ParseSize(std::string_view text);

// "1.40 GiB"
std::string FormatSize(uint64_t bytes);
// Of a product that may not fit in 64 bits.
std::string FormatLargeSize(double bytes);

constexpr uint64_t DivideUp(uint64_t amount, uint64_t unit) {
  return amount / unit + (amount % unit != 0 ? 1 : 0);
}

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_SUPPORT_SIZE_H_
