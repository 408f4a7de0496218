#ifndef KVFERRY_TRANSFER_BASE_THREAD_H_
#define KVFERRY_TRANSFER_BASE_THREAD_H_

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

#include "absl/functional/any_invocable.h"

namespace kvf {

// Threads started in this scope inherit a mask that leaves the host's signals
// to the host's threads, and that makes SIGPIPE an error return.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF})
      sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

// `name` is a literal of at most 15 characters. Throws a std::system_error that
// names the limit if there is no room for the thread. `body` must not throw.
std::thread StartThread(const char* name, absl::AnyInvocable<void()> body);

// A thread's first exception allocates the C++ runtime's state for it, and the
// C library ends the process if that fails. This does it ahead of any shortage.
// Each plugin has a runtime of its own.
void PrepareToThrow();

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_THREAD_H_
