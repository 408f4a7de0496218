#include "transfer/agent/loop/planner.h"

#include <new>
#include <vector>

#include "transfer/base/status_testing.h"

namespace kvf {
namespace {

class PlannerTest : public testing::Test, Executor {
 protected:
  // Returns whether the loop made the list itself.
  bool RunsOnLoop(uint64_t steps) {
    const size_t before = made_;
    planner_.Run({steps,
                  [this]() -> PlannedList {
                    ++made_;
                    return nullptr;
                  }},
                 [this](const PlannedList&) { ++delivered_; });
    return made_ > before;
  }

  Reactor reactor_;
  Planner planner_{reactor_, *this, Planner::kUsualStepsPerTurn};
  std::vector<Task> background_;
  size_t made_ = 0;
  size_t delivered_ = 0;

 private:
  void Offload(Task work, Task then) override {
    background_.push_back(std::move(work));
    background_.push_back(std::move(then));
  }
};

TEST_F(PlannerTest, MakesAHugeListBesideTheLoopWhileShortOnesPass) {
  EXPECT_FALSE(RunsOnLoop(1 << 24));
  EXPECT_TRUE(RunsOnLoop(100));
  EXPECT_EQ(delivered_, 1);
  for (Task& task : background_) task();
  EXPECT_EQ(delivered_, 2);
}

TEST_F(PlannerTest, LimitsTheMiddlingListsOfOneTurn) {
  constexpr uint64_t kHalfATurn = Planner::kUsualStepsPerTurn / 2;
  EXPECT_TRUE(RunsOnLoop(kHalfATurn));
  EXPECT_TRUE(RunsOnLoop(kHalfATurn));
  EXPECT_FALSE(RunsOnLoop(kHalfATurn));
  EXPECT_TRUE(RunsOnLoop(100));
  reactor_.AdvanceTo(reactor_.now() + Duration(1));
  EXPECT_TRUE(RunsOnLoop(kHalfATurn));
}

TEST_F(PlannerTest, FailsOnlyTheListThatThereIsNoHeapFor) {
  PlannedList result = nullptr;
  planner_.Run({1, []() -> PlannedList { throw std::bad_alloc(); }},
               [&](PlannedList list) { result = std::move(list); });
  EXPECT_TRUE(Fails(result, KVF_RESOURCE_EXHAUSTED, "out of memory"));
}

}  // namespace
}  // namespace kvf
