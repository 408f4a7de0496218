#include "transfer/protocol/rail_health.h"

#include "gtest/gtest.h"

namespace kvf {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

class Health : public testing::Test {
 protected:
  Health() { health_.NoteUp(now_); }

  // Nothing answers.
  Duration TimeUntil(RailHealth::Verdict verdict, bool urgent = false) {
    const Time began = now_;
    do {
      now_ = std::max(now_, health_.next_check(urgent));
    } while (health_.Check(now_, urgent) != verdict);
    return now_ - began;
  }
  Duration FallSilent() {
    const Duration taken = TimeUntil(RailHealth::Verdict::kSilent);
    health_.NoteBroken(now_, /*by_silence=*/true);
    health_.NoteUp(now_);
    return taken;
  }

  Time now_{seconds(1000)};
  RailHealth health_{seconds(5), /*may_fall_silent=*/true};
};

TEST_F(Health, GivesASlowRailMoreTimeAfterEachBreakAndForgetsThatLater) {
  EXPECT_EQ(FallSilent(), milliseconds(1500));
  EXPECT_EQ(FallSilent(), milliseconds(2750));
  health_.NoteLife(now_ += seconds(61));
  EXPECT_EQ(FallSilent(), milliseconds(1500));
}

TEST_F(Health, ReplacesAConnectionThatWasForgottenWhileIdleAsSoonEveryTime) {
  for (int i = 0; i < 3; ++i) {
    health_.NoteWorkBegun(now_);
    EXPECT_EQ(FallSilent(), milliseconds(1500));
  }
}

TEST_F(Health, RestsARailThatKeepsFailingUnlessItIsTheOnlyHope) {
  for (int i = 0; i < 20; ++i) health_.NoteBroken(now_, false);
  EXPECT_EQ(TimeUntil(RailHealth::Verdict::kPing), seconds(4));
  health_.NoteBroken(now_, false);
  EXPECT_LT(TimeUntil(RailHealth::Verdict::kPing, /*urgent=*/true),
            milliseconds(100));
}

}  // namespace
}  // namespace kvf
