#include "transfer/protocol/refusals.h"

#include "gtest/gtest.h"

namespace kvf {
namespace {

constexpr Duration kGrace = std::chrono::milliseconds(500);

Time At(int milliseconds) {
  return Time() + std::chrono::milliseconds(milliseconds);
}

TEST(Refusals, LoseThePeerOnceTheyHaveLastedForTheGrace) {
  Refusals refusals(1);
  refusals.NoteNewWork(At(0));
  EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(10)));
  EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(509)));
  EXPECT_TRUE(refusals.NoteRefused(0, kGrace, At(510)));
}

TEST(Refusals, TakeTwoEvenWithNoGrace) {
  Refusals refusals(1);
  EXPECT_FALSE(refusals.NoteRefused(0, {}, At(10)));
  EXPECT_TRUE(refusals.NoteRefused(0, {}, At(10)));
}

TEST(Refusals, CountAfreshOnceCleared) {
  Refusals refusals(1);
  EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(0)));
  refusals.Clear();
  EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(600)));
  EXPECT_TRUE(refusals.NoteRefused(0, kGrace, At(1100)));
}

TEST(Refusals, WaitForARailThatIsStillConnecting) {
  Refusals refusals(2);
  EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(0)));
  EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(600)));
  refusals.NoteBroken(1, At(610));
  EXPECT_TRUE(refusals.NoteRefused(0, kGrace, At(620)));
}

TEST(Refusals, OfConnectionsOlderThanTheNewestWorkDoNotFailIt) {
  Refusals refusals(2);
  for (const int time : {0, 450}) {
    for (const uint32_t rail : {0, 1})
      EXPECT_FALSE(refusals.NoteRefused(rail, kGrace, At(time)));
  }
  refusals.NoteNewWork(At(505));
  EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(510)));
  EXPECT_FALSE(refusals.NoteRefused(1, kGrace, At(520)));
  EXPECT_TRUE(refusals.NoteRefused(0, kGrace, At(570)));
}

TEST(Refusals, AreNotPutOffForEverByAStreamOfWork) {
  Refusals refusals(1);
  for (const int start : {0, 1000}) {
    EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(start)));
    refusals.NoteNewWork(At(start + 490));
    EXPECT_FALSE(refusals.NoteRefused(0, kGrace, At(start + 500)));
    refusals.NoteNewWork(At(start + 550));
    EXPECT_TRUE(refusals.NoteRefused(0, kGrace, At(start + 560)));
    refusals.Clear();
  }
}

}  // namespace
}  // namespace kvf
