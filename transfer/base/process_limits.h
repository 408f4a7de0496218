// What this process's limits leave it, and the words for having reached one.
// They name the process, since its peers see them too.
#ifndef KVFERRY_TRANSFER_BASE_PROCESS_LIMITS_H_
#define KVFERRY_TRANSFER_BASE_PROCESS_LIMITS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kvf {

// Counts no further than `enough`.
size_t SpareDescriptors(size_t enough);
bool CanMap(size_t bytes);

// Each of these texts contains kIsShortOf.
inline constexpr std::string_view kIsShortOf = " is short of ";
std::string ShortOfDescriptors(std::string_view what, std::string_view detail);
std::string ShortOfMemory(std::string_view what, std::string_view detail);
std::string ShortOfThreads(std::string_view what);

// How much more an RDMA adapter may pin for this process, or UINT64_MAX.
uint64_t PinnableBytes();

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_PROCESS_LIMITS_H_
