#include "transfer/staging/host/mappings.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <vector>

#include "transfer/base/shortage.h"

namespace kvf {
namespace {

// In order of address.
absl::StatusOr<std::vector<Extent>> ReadOnlyMappings() {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(
      std::fopen("/proc/self/maps", "re"), std::fclose);
  if (!maps && IsShortage(errno))
    return SystemError("cannot check that the memory is writable", errno);
  std::vector<Extent> mappings;
  uint64_t begin = 0;
  uint64_t end = 0;
  char read = 0;
  char write = 0;
  // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers.
  while (maps && std::fscanf(maps.get(), "%lx-%lx %c%c%*[^\n]", &begin, &end,
                             &read, &write) == 4) {
    if (read == 'r' && write != 'w') mappings.push_back({begin, end - begin});
  }
  return mappings;
}

}  // namespace

absl::StatusOr<std::optional<uint64_t>> FindReadOnly(
    std::span<const Extent> ranges) {
  KVF_ASSIGN_OR_RETURN(const std::vector<Extent> mappings, ReadOnlyMappings());
  for (const Extent& range : ranges) {
    const auto next = std::ranges::upper_bound(
        mappings, range.address, {},
        [](const Extent& mapping) { return mapping.address + mapping.length; });
    if (range.length > 0 && next != mappings.end() &&
        next->address < range.address + range.length) {
      return std::max(range.address, next->address);
    }
  }
  return std::nullopt;
}

}  // namespace kvf
