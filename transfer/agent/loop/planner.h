#ifndef KVFERRY_TRANSFER_AGENT_LOOP_PLANNER_H_
#define KVFERRY_TRANSFER_AGENT_LOOP_PLANNER_H_

#include <cstdint>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "transfer/agent/loop/reactor.h"
#include "transfer/base/executor.h"
#include "transfer/base/status.h"
#include "transfer/plan/copy_list.h"

namespace kvf {

using PlannedList = absl::StatusOr<std::shared_ptr<const CopyList>>;

// How to make a copy list. `make` may run on another thread, and after its
// write has ended, so it owns or shares all that it reads.
struct ListJob {
  // About how many descriptors or offsets it handles.
  uint64_t steps = 0;
  absl::AnyInvocable<PlannedList()> make;
};

// Makes copy lists: short ones on the loop, where they cost no wake-up, and
// long ones beside it, where they keep no peer waiting. Loop thread only.
class Planner {
 public:
  static constexpr uint64_t kUsualStepsPerTurn = 32 << 10;

  Planner(Reactor& reactor, Executor& thread, uint64_t steps_per_turn)
      : reactor_(reactor), thread_(thread), steps_per_turn_(steps_per_turn) {}

  // `then` runs on the loop, perhaps before this returns.
  void Run(ListJob job, absl::AnyInvocable<void(PlannedList)> then);

 private:
  bool FitsOnLoop(uint64_t steps);

  Reactor& reactor_;
  Executor& thread_;
  uint64_t steps_per_turn_;
  Time turn_;
  uint64_t steps_in_turn_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LOOP_PLANNER_H_
