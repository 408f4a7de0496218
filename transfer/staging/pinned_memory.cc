#include "transfer/staging/pinned_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <utility>

#include "transfer/base/log.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

class Mapping final : public StagingMemory {
 public:
  Mapping(void* data, size_t size, size_t lead, bool our_memfd, UniqueFd fd)
      : data_(data),
        size_(size),
        lead_(lead),
        our_memfd_(our_memfd),
        fd_(std::move(fd)) {}

  ~Mapping() override {
    if (condemned_) {
      madvise(data_, size_,
              MADV_DONTNEED);  // A late write may have brought pages back.
    } else {
      munmap(data_, size_);
    }
  }

  std::byte* data() const override {
    return static_cast<std::byte*>(data_) + lead_;
  }
  size_t size() const override { return size_ - lead_; }
  UniqueFd TakeFd() override { return std::move(fd_); }

  // One call swaps the pages for empty ones, so the address is never unmapped.
  void Condemn() override {
    condemned_ = true;
    if (our_memfd_) {  // Or the neighbour's mapping would keep the pages alive.
      syscall(SYS_munlock, data_, size_);
      madvise(data_, size_, MADV_REMOVE);
    }
    if (mmap(data_, size_, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
             0) == MAP_FAILED) {
      Log(KVF_LOG_ERROR,
          "cannot release a quarantined buffer's pages: ", ErrnoText(errno));
    }
  }

 private:
  void* data_;
  size_t size_;
  size_t lead_;
  bool our_memfd_;
  UniqueFd fd_;
  bool condemned_ = false;
};

absl::Status CannotAllocate(size_t bytes) {
  const int error = errno;
  return SystemError(absl::StrCat("cannot map ", bytes, " bytes of staging"),
                     error);
}

// Staging never takes the last of the address space, because ZeroMQ and UCX
// abort when a small allocation fails.
absl::Status RequireRoomFor(size_t bytes) {
  constexpr size_t kLeftForOthers = size_t{4} << 20;
  return RequireHeadroom(
      absl::StrCat("cannot map ", bytes, " bytes of staging"),
      {.bytes = bytes + kLeftForOthers});
}

// Sealed, so that neither side can shrink it under the other.
UniqueFd MakeMemfd(size_t bytes) {
  UniqueFd fd(memfd_create("kvferry-staging", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (fd.valid() && (ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0 ||
                     fcntl(fd.get(), F_ADD_SEALS,
                           F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)) {
    fd.Reset();
  }
  return fd;
}

// Returns false if the kernel refuses.
bool PreferNumaNode(void* data, size_t bytes, int node) {
  constexpr int kPreferred = 1;  // MPOL_PREFERRED, without libnuma.
  constexpr int kNodes = 1024;
  if (node < 0 || node >= kNodes) return true;
  std::array<uint64_t, kNodes / 64> mask{};
  mask[node / 64] = uint64_t{1} << node % 64;
  return syscall(SYS_mbind, data, bytes, kPreferred, mask.data(), kNodes + 1,
                 0) == 0;
}

// A transport that needs pinned pages pins them itself, and fails there.
void Pin(void* data, size_t bytes, size_t page) {
  // The sanitizers make the mlock function a no-op.
  if (syscall(SYS_mlock, data, bytes) == 0) return;
  static std::atomic_flag warned;
  if (!warned.test_and_set()) {
    const std::string cause = ErrnoText(errno);
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    Log(KVF_LOG_WARNING, "cannot pin ", bytes >> 10, " KiB more of staging (",
        cause, ") with `ulimit -l` at ",
        limit.rlim_cur == RLIM_INFINITY
            ? "unlimited"
            : absl::StrCat(limit.rlim_cur >> 10, " KiB"),
        "; carrying on unpinned. Raise that limit, or lower the option "
        "staging_size");
  }
  for (size_t at = 0; at < bytes; at += page)
    static_cast<volatile char*>(data)[at] = 0;
}

}  // namespace

absl::StatusOr<std::shared_ptr<StagingMemory>> PinnedMemorySource::Allocate(
    const StagingSpec& spec) {
  const bool shareable = spec.shareable;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t bytes = (spec.lead + spec.bytes + page - 1) / page * page;
  KVF_RETURN_IF_ERROR(RequireRoomFor(bytes));
  UniqueFd fd = shareable ? MakeMemfd(bytes) : UniqueFd();
  if (shareable && !fd.valid()) return CannotAllocate(bytes);
  void* data =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
           shareable ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd.get(), 0);
  if (data == MAP_FAILED) return CannotAllocate(bytes);
  auto mapping = std::make_shared<Mapping>(data, bytes, spec.lead, shareable,
                                           std::move(fd));
  // After a fork, copy-on-write would part these pages from the NIC's.
  madvise(data, bytes, MADV_DONTFORK);
  madvise(data, bytes, MADV_HUGEPAGE);
  if (!PreferNumaNode(data, bytes, node_) && bindings_denied_++ == 0) {
    Log(KVF_LOG_WARNING, "cannot place staging on NUMA node ", node_.load(),
        " (mbind: ", ErrnoText(errno),
        "), so copies may cross sockets. In a container, add the "
        "capability SYS_NICE");
  }
  Pin(data, bytes, page);
  return mapping;
}

absl::StatusOr<std::shared_ptr<StagingMemory>> PinnedMemorySource::MapShared(
    const UniqueFd& memfd, size_t lead) {
  struct stat file{};
  const int seals = fcntl(memfd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 ||
      fstat(memfd.get(), &file) != 0) {
    return Error(KVF_CORRUPTED, "the peer shared memory that is not sealed");
  }
  const auto bytes = static_cast<size_t>(file.st_size);
  if (bytes <= lead)
    return Error(KVF_CORRUPTED, "the peer shared only ", bytes, " bytes");
  KVF_RETURN_IF_ERROR(RequireRoomFor(bytes));
  // Faulting a large buffer in at once would stall the loop.
  const int populate = bytes <= size_t{8} << 20 ? MAP_POPULATE : 0;
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_SHARED | populate, memfd.get(), 0);
  if (data == MAP_FAILED) return CannotAllocate(bytes);
  madvise(data, bytes, MADV_DONTFORK);
  return std::make_shared<Mapping>(data, bytes, lead, false, UniqueFd());
}

}  // namespace kvf
