#include "transfer/base/thread.h"

#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <system_error>

#include "transfer/base/process_limits.h"

namespace kvf {
namespace {

// Beyond its stack, for a thread's first allocations.
constexpr size_t kFirstHeapBytes = size_t{1} << 20;

// A system_error whose text is exactly the one given.
class NoThread final : public std::system_error {
 public:
  explicit NoThread(const std::string& text)
      : std::system_error(EAGAIN, std::generic_category()), text_(text) {}
  const char* what() const noexcept override { return text_.what(); }

 private:
  std::runtime_error text_;  // A string that is copied without throwing.
};

size_t StackBytes() {
  pthread_attr_t defaults;
  size_t bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return bytes;
}

}  // namespace

void PrepareToThrow() {
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
}

std::thread StartThread(const char* name, absl::AnyInvocable<void()> body) {
  const std::string what = std::string("cannot start the thread ") + name;
  if (!CanMap(StackBytes() + kFirstHeapBytes))
    throw NoThread(ShortOfMemory(what, "no room for its stack"));
  const SignalsBlocked blocked;
  try {
    return std::thread([name, body = std::move(body)]() mutable {
      pthread_setname_np(pthread_self(), name);
      PrepareToThrow();
      // A thread's first allocation maps a heap for it, which takes room.
      void* volatile first = std::malloc(1);
      std::free(first);
      body();
    });
  } catch (const std::system_error&) {
    throw NoThread(ShortOfThreads(what));
  }
}

}  // namespace kvf
