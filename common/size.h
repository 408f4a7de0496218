#ifndef KVFERRY_COMMON_SIZE_H_
#define KVFERRY_COMMON_SIZE_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace kvf {

// What to do with a size such as "1.5". A program may have computed it, but a
// person who types it has forgotten the unit.
enum class FractionOfBytes : uint8_t { kRound, kRefuse };

// The bytes, to the nearest, of "4096", "32,768", "32K", "512 mb" or
// "1.5 gigabytes". Every unit is a power of 1,024. Nothing if it is no size, or
// is over 8 PiB.
std::optional<uint64_t> ReadSize(
    std::string_view text, FractionOfBytes fraction = FractionOfBytes::kRound);

}  // namespace kvf

#endif  // KVFERRY_COMMON_SIZE_H_
