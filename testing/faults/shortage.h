// Shortages that a test imposes on a child process, and lifts again.
#ifndef KVFERRY_TESTING_FAULTS_SHORTAGE_H_
#define KVFERRY_TESTING_FAULTS_SHORTAGE_H_

#include <cstdint>
#include <ostream>

#include "testing/harness/process.h"

namespace kvf::test {

struct Shortage {
  enum class Of : uint8_t {
    kDescriptors,
    kAddressSpace,  // In KiB.
    kThreads,
    // After `spare` mappings of shared memory, one fails.
    kSharedMappings,
    // After `spare` of kvferry's allocations on its loop, all those fail.
    kLoopAllocations,
  };

  Of what;
  int64_t spare;

  // These two act on the calling process.
  void Impose() const;
  static void Lift();

  // What an error must say to name this limit.
  const char* limit() const;
};

std::ostream& operator<<(std::ostream& out, const Shortage& shortage);

void Impose(Process& process, Shortage shortage);
void Lift(Process& process);

// Counts what the child writes to standard output and error from now on.
void CaptureOutput(Process& process);
std::string CapturedOutput(Process& process);

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_FAULTS_SHORTAGE_H_
