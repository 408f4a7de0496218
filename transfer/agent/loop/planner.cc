#include "transfer/agent/loop/planner.h"

#include <new>
#include <utility>

namespace kvf {
namespace {

// Making a list changes nothing else, so running out of heap fails only it.
PlannedList Make(ListJob& job) try {
  return job.make();
} catch (const std::bad_alloc&) {
  return Error(KVF_RESOURCE_EXHAUSTED, "out of memory for a list of about ",
               job.steps, " descriptors");
}

}  // namespace

void Planner::Run(ListJob job, absl::AnyInvocable<void(PlannedList)> then) {
  if (FitsOnLoop(job.steps)) return then(Make(job));
  auto list = std::make_shared<PlannedList>();
  thread_.Offload(
      [list, job = std::move(job)]() mutable { *list = Make(job); },
      [list, then = std::move(then)]() mutable { then(std::move(*list)); });
}

// Many middling lists in one turn are as bad as a long one. The shortest always
// fit, or they would queue behind the long ones.
bool Planner::FitsOnLoop(uint64_t steps) {
  if (turn_ != reactor_.now()) steps_in_turn_ = 0;
  turn_ = reactor_.now();
  if (steps > steps_per_turn_ / 32 && steps_in_turn_ + steps > steps_per_turn_)
    return false;
  steps_in_turn_ += steps;
  return true;
}

}  // namespace kvf
