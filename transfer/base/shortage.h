// A process that is short of descriptors, memory or threads: finding that out
// before a library that cannot bear it does, and saying so.
#ifndef KVFERRY_TRANSFER_BASE_SHORTAGE_H_
#define KVFERRY_TRANSFER_BASE_SHORTAGE_H_

#include <cstddef>
#include <string_view>

#include "transfer/base/status.h"

namespace kvf {

// Whether an errno value means a lack of descriptors or memory.
bool IsShortage(int error);
// Whether one of the functions below made this error, or its cause.
bool IsShortage(const absl::Status& status);

// KVF_RESOURCE_EXHAUSTED, for a call that failed with that errno value. For a
// shortage it names the limit, and this process, since peers see it too.
absl::Status SystemError(std::string_view what, int error);

struct Headroom {
  size_t descriptors = 0;
  size_t bytes = 0;
  size_t threads = 0;
};

// Fails unless all of that can be had now. Nothing is reserved, so another
// thread may still take it first.
absl::Status RequireHeadroom(std::string_view what, Headroom needed);

// Sends `farewell` to each caller that waits at a non-blocking listener, and
// hangs up. It works with no descriptor to spare. A caller that is left waiting
// keeps the listener readable, and so keeps whoever polls it busy.
void TurnAwayCallers(int listener, std::string_view farewell = {});

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_SHORTAGE_H_
