#include "transfer/agent/flow/rail_chooser.h"

#include <algorithm>
#include <map>

#include "gtest/gtest.h"

namespace kvf {
namespace {

using std::chrono::milliseconds;

constexpr uint64_t kChunk = 1 << 20;

// Links that carry one chunk at a time, under a window of four for each.
class Links {
 public:
  explicit Links(std::vector<Duration> chunk_times)
      : chunk_times_(std::move(chunk_times)),
        free_at_(chunk_times_.size()),
        chooser_(chunk_times_.size()) {}

  Duration TimeToMove(size_t chunks, RailChooser::Rails up = ~0U) {
    const Time began = now_;
    std::multimap<Time, uint32_t> arrivals;
    while (chunks > 0 || !arrivals.empty()) {
      for (; chunks > 0 && arrivals.size() < 4 * free_at_.size(); --chunks) {
        const uint32_t rail = chooser_.Choose(up, kChunk, now_).value();
        chooser_.NoteAwaited(rail, kChunk, now_);
        free_at_[rail] = std::max(free_at_[rail], now_) + chunk_times_[rail];
        arrivals.emplace(free_at_[rail], rail);
      }
      const auto arrival = arrivals.extract(arrivals.begin());
      now_ = arrival.key();
      chooser_.NoteArrived(arrival.mapped(), kChunk, now_);
    }
    return now_ - began;
  }
  void SetChunkTime(size_t rail, Duration time) { chunk_times_[rail] = time; }

 private:
  std::vector<Duration> chunk_times_;
  std::vector<Time> free_at_;
  RailChooser chooser_;
  Time now_;
};

TEST(RailChooser, FillsEqualLinksEqually) {
  Links links({milliseconds(1), milliseconds(1), milliseconds(1)});
  EXPECT_EQ(links.TimeToMove(30), milliseconds(10));
}

TEST(RailChooser, LetsUnequalLinksFinishTogether) {
  Links links({milliseconds(1), milliseconds(2), milliseconds(8)});
  links.TimeToMove(100);
  // Together they carry 13 chunks in 8 ms.
  EXPECT_LE(links.TimeToMove(52), milliseconds(33));
}

TEST(RailChooser, UsesOnlyRailsThatAreUp) {
  Links links({milliseconds(1), milliseconds(2)});
  EXPECT_EQ(links.TimeToMove(10, 0b10), milliseconds(20));
  EXPECT_FALSE(RailChooser(2).Choose({}, kChunk, Time()));
}

TEST(RailChooser, ShunsARailThatTwiceCarriedNothingUnlessItIsTheLast) {
  RailChooser chooser(2);
  Time now;
  const auto get_stuck = [&] {
    chooser.NoteAwaited(1, kChunk, now);
    chooser.NoteBreak(now += milliseconds(1500));
    chooser.NoteDropped(1, kChunk);
  };
  get_stuck();
  EXPECT_EQ(chooser.Trusted(0b11, now), 0b11);
  get_stuck();
  EXPECT_EQ(chooser.Trusted(0b11, now), 0b01);
  EXPECT_EQ(chooser.Trusted(0b10, now), 0b10);
  EXPECT_EQ(chooser.Trusted(0b11, now + milliseconds(15'000)), 0b11);
}

TEST(RailChooser, ReturnsToARailThatWasTooSlowToUse) {
  Links links({milliseconds(1), milliseconds(100)});
  links.TimeToMove(1000);
  links.SetChunkTime(1, milliseconds(1));
  links.TimeToMove(3000);
  EXPECT_EQ(links.TimeToMove(100), milliseconds(50));
}

}  // namespace
}  // namespace kvf
