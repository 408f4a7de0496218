#include "transfer/base/shortage.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <latch>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "transfer/base/process_limits.h"
#include "transfer/base/text.h"
#include "transfer/base/thread.h"

namespace kvf {
namespace {

constexpr int kMostCallersAtOnce = 4096;
// From Linux 5.9, which the C library's headers may predate.
constexpr int kCloseRange = 436;
constexpr int kCloseRangeUnshare = 2;

absl::Status Exhausted(std::string_view message) {
  return Error(KVF_RESOURCE_EXHAUSTED, message);
}

// A joined thread counts against the limits until the kernel has released it.
void AwaitRelease(pid_t thread) {
  for (int i = 0; i < 1000 && syscall(SYS_tgkill, getpid(), thread, 0) == 0;
       ++i) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

// The C library keeps their stacks and their heaps for the next threads, so the
// memory that is left afterwards is what those will leave.
absl::Status TryThreads(std::string_view what, size_t count) try {
  std::vector<pid_t> ids(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  std::latch all_started(1);
  const absl::Cleanup end = [&] {
    all_started.count_down();
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i].join();
      AwaitRelease(ids[i]);
    }
  };
  for (pid_t& id : ids) {
    threads.push_back(StartThread("kvferry-trial", [&all_started, &id] {
      id = static_cast<pid_t>(syscall(SYS_gettid));
      void* volatile first_allocation = std::malloc(1);
      std::free(first_allocation);
      all_started.wait();
    }));
  }
  return absl::OkStatus();
} catch (const std::system_error&) {
  return Exhausted(ShortOfThreads(what));
}

// Returns the errno value that stopped it. These are bare system calls, because
// a sanitizer takes all threads to share their descriptors.
int HangUpOnEach(int listener, std::string_view farewell) {
  for (int i = 0; i < kMostCallersAtOnce; ++i) {
    const auto caller = syscall(SYS_accept4, listener, nullptr, nullptr,
                                SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (caller < 0 && errno == ECONNABORTED) continue;
    if (caller < 0) return errno;
    if (!farewell.empty()) {
      syscall(SYS_sendto, caller, farewell.data(), farewell.size(),
              MSG_NOSIGNAL, nullptr, 0);
    }
    syscall(SYS_close, caller);
  }
  return 0;
}

}  // namespace

bool IsShortage(int error) {
  return error == EMFILE || error == ENFILE || error == ENOMEM ||
         error == ENOBUFS;
}

bool IsShortage(const absl::Status& status) {
  // Only the code and the message cross a plugin's table.
  return CodeOf(status) == KVF_RESOURCE_EXHAUSTED &&
         status.message().find(kIsShortOf) != std::string_view::npos;
}

absl::Status SystemError(std::string_view what, int error) {
  const std::string text = ErrnoText(error);
  if (error == EMFILE || error == ENFILE)
    return Exhausted(ShortOfDescriptors(what, text));
  if (IsShortage(error)) return Exhausted(ShortOfMemory(what, text));
  return Error(KVF_RESOURCE_EXHAUSTED, what, ": ", text);
}

absl::Status RequireHeadroom(std::string_view what, Headroom needed) {
  if (const size_t spare = SpareDescriptors(needed.descriptors);
      spare < needed.descriptors) {
    return Exhausted(ShortOfDescriptors(
        what, absl::StrCat(spare, " free, ", needed.descriptors, " needed")));
  }
  if (needed.threads > 0) KVF_RETURN_IF_ERROR(TryThreads(what, needed.threads));
  if (needed.bytes > 0 && !CanMap(needed.bytes)) {
    return Exhausted(ShortOfMemory(
        what, absl::StrCat(needed.bytes >> 10, " KiB more needed")));
  }
  return absl::OkStatus();
}

void TurnAwayCallers(int listener, std::string_view farewell) try {
  if (HangUpOnEach(listener, farewell) != EMFILE) return;
  // The limit is on a table of descriptors, so this thread takes a table of its
  // own, with nothing in it but the listener.
  StartThread("kvferry-refuse", [&] {
    if (syscall(kCloseRange, listener + 1, ~0U, kCloseRangeUnshare) != 0)
      return;
    if (listener > 0) syscall(kCloseRange, 0, listener - 1, 0);
    HangUpOnEach(listener, farewell);
  }).join();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // With no thread to be had either, the callers go on waiting.
}

}  // namespace kvf
