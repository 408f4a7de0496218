// Sizes beyond which work is refused. docs/options.md lists them for users.
#ifndef KVFERRY_TRANSFER_PLAN_LIMITS_H_
#define KVFERRY_TRANSFER_PLAN_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace kvf {

inline constexpr uint64_t kMaxDescriptors = uint64_t{16} << 20;
inline constexpr uint64_t kMaxStridedDescriptors = uint64_t{1} << 20;
inline constexpr uint64_t kMaxWriteBytes = uint64_t{1} << 60;
inline constexpr size_t kMaxIdBytes = 256;
inline constexpr size_t kMaxAuxBytes = size_t{1} << 20;
inline constexpr size_t kMaxLiveOps = 65536;
inline constexpr size_t kMaxPeers = 4096;
inline constexpr size_t kMaxReceivers = 256;

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_LIMITS_H_
