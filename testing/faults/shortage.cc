#include "testing/faults/shortage.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <new>
#include <vector>

namespace kvf::test {
namespace {

constexpr int64_t kNoLimit = INT32_MAX;
constexpr rlim_t kDescriptorLimit = 256;

std::atomic<int64_t> most_threads = kNoLimit;
std::atomic<int64_t> mappings_until_failure = kNoLimit;
std::atomic<int64_t> allocations_until_failure = kNoLimit;
std::vector<int> hoarded;

int64_t CountThreads() {
  struct stat tasks{};
  stat("/proc/self/task", &tasks);
  return static_cast<int64_t>(tasks.st_nlink) - 2;
}

void SetLimit(int resource, rlim_t soft) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(soft, limit.rlim_max);
  setrlimit(resource, &limit);
}

void HoardDescriptors(int64_t spare) {
  SetLimit(RLIMIT_NOFILE, kDescriptorLimit);
  for (int fd = 0; (fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0;)
    hoarded.push_back(fd);
  for (; spare > 0; --spare, hoarded.pop_back()) close(hoarded.back());
}

rlim_t MappedBytes() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

[[maybe_unused]] bool AllocationFails(const void* caller) {
  if (allocations_until_failure == kNoLimit) return false;
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  Dl_info code{};
  if (std::strcmp(thread.data(), "kvferry-loop") != 0 ||
      dladdr(caller, &code) == 0)
    return false;
  // The transport libraries may abort when theirs fail.
  return (std::strstr(code.dli_fname, "/libkvferry") != nullptr ||
          std::strstr(code.dli_fname, "/libabsl") != nullptr) &&
         allocations_until_failure-- <= 0;
}

}  // namespace

void Shortage::Impose() const {
  switch (what) {
    case Of::kDescriptors:
      return HoardDescriptors(spare);
    case Of::kAddressSpace:
      return SetLimit(RLIMIT_AS, MappedBytes() + (spare << 10));
    case Of::kThreads:
      most_threads = CountThreads() + spare;
      return;
    case Of::kSharedMappings:
      mappings_until_failure = spare;
      return;
    case Of::kLoopAllocations:
      allocations_until_failure = spare;
      return;
  }
}

void Shortage::Lift() {
  SetLimit(RLIMIT_AS, RLIM_INFINITY);
  for (; !hoarded.empty(); hoarded.pop_back()) close(hoarded.back());
  most_threads = mappings_until_failure = allocations_until_failure = kNoLimit;
}

const char* Shortage::limit() const {
  if (what == Of::kDescriptors) return "ulimit -n";
  return what == Of::kThreads ? "ulimit -u" : "ulimit -v";
}

std::ostream& operator<<(std::ostream& out, const Shortage& shortage) {
  constexpr std::array kNames = {"descriptors", "KiB of address space",
                                 "threads", "shared mappings", "allocations"};
  return out << shortage.spare << " spare "
             << kNames[static_cast<size_t>(shortage.what)];
}

void Impose(Process& process, Shortage shortage) {
  process.Run([](Shortage given) { given.Impose(); }, shortage);
}

void Lift(Process& process) {
  process.Run([] { Shortage::Lift(); });
}

void CaptureOutput(Process& process) {
  process.Run([] {
    const int file = memfd_create("output", MFD_CLOEXEC);
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
    close(file);
  });
}

std::string CapturedOutput(Process& process) {
  return process.Run([] {
    std::fflush(nullptr);
    std::string text(size_t{1} << 20, '\0');
    text.resize(pread(STDOUT_FILENO, text.data(), text.size(), 0));
    return text;
  });
}

}  // namespace kvf::test

// `ulimit -u` counts all of a user's threads and does not bind root, so the
// limit is kept here instead.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int pthread_create(
    pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
    void* argument) noexcept {
  static const auto real = reinterpret_cast<decltype(&pthread_create)>(
      dlsym(RTLD_NEXT, "pthread_create"));
  if (kvf::test::CountThreads() >= kvf::test::most_threads) return EAGAIN;
  return real(thread, attributes, body, argument);
}

// A sanitizer maps memory before this program's code may run.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
extern "C"
    [[gnu::visibility("default")]] void* mmap(void* address, size_t length,
                                              int protection, int flags, int fd,
                                              off_t offset) noexcept {
  if ((flags & MAP_SHARED) != 0 && kvf::test::mappings_until_failure-- == 0) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, length, protection, flags, fd, offset));
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void* __libc_malloc(size_t size);

extern "C" [[gnu::visibility("default")]] void* malloc(size_t size) noexcept {
  return kvf::test::AllocationFails(__builtin_return_address(0))
             ? nullptr
             : __libc_malloc(size);
}

// NOLINTNEXTLINE(misc-new-delete-overloads)
[[gnu::visibility("default")]] void* operator new(size_t size) {
  void* memory = kvf::test::AllocationFails(__builtin_return_address(0))
                     ? nullptr
                     : __libc_malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
