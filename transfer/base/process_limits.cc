#include "transfer/base/process_limits.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>

#include "absl/strings/str_cat.h"

namespace kvf {
namespace {

rlim_t Limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

std::string LimitText(int resource, rlim_t unit = 1) {
  const rlim_t limit = Limit(resource);
  return limit == RLIM_INFINITY ? "unlimited" : absl::StrCat(limit / unit);
}

template <typename... Pieces>
std::string ShortOf(std::string_view what, const Pieces&... pieces) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return absl::StrCat(what, ": process ", getpid(), " on ", host.data(),
                      kIsShortOf, pieces...);
}

}  // namespace

// It opens none, which would take the last ones from other threads. The kernel
// hands out the lowest first, so the search is short unless few are left.
size_t SpareDescriptors(size_t enough) {
  size_t spare = 0;
  for (auto fd = static_cast<int>(Limit(RLIMIT_NOFILE));
       spare < enough && fd-- > 0;) {
    if (fcntl(fd, F_GETFD) < 0) ++spare;
  }
  return spare;
}

bool CanMap(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return false;
  munmap(data, bytes);
  return true;
}

std::string ShortOfDescriptors(std::string_view what, std::string_view detail) {
  return ShortOf(what, "descriptors (", detail, "); its `ulimit -n` is ",
                 LimitText(RLIMIT_NOFILE));
}

std::string ShortOfMemory(std::string_view what, std::string_view detail) {
  return ShortOf(what, "memory (", detail, "); its `ulimit -v` is ",
                 LimitText(RLIMIT_AS, 1024));
}

std::string ShortOfThreads(std::string_view what) {
  // pthread_create does not say which of them it lacked.
  return ShortOf(what, "threads, or of memory for a stack; its `ulimit -u` is ",
                 LimitText(RLIMIT_NPROC), " and its `ulimit -v` is ",
                 LimitText(RLIMIT_AS, 1024),
                 ", and a container may limit threads too");
}

uint64_t PinnableBytes() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    return UINT64_MAX;
  // Only the kernel knows whether a capability lifts the limit here.
  const uint64_t beyond = limit.rlim_cur + getpagesize();
  void* none = mmap(nullptr, beyond, PROT_READ,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (none != MAP_FAILED) {
    const bool exempt = syscall(SYS_mlock2, none, beyond, MLOCK_ONFAULT) == 0;
    munmap(none, beyond);
    if (exempt) return UINT64_MAX;
  }
  std::ifstream status("/proc/self/status");
  uint64_t pinned_kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmPin:") status >> pinned_kib;
  }
  return limit.rlim_cur - std::min<uint64_t>(limit.rlim_cur, pinned_kib << 10);
}

}  // namespace kvf
