#include "transfer/agent/flow/compression_chooser.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace kvf {
namespace {

// Microseconds for each chunk.
struct Path {
  double plain;
  double compressed;
  double gather = 100;
  double ratio = 1.4;
};

class CompressionChooserTest : public testing::Test {
 protected:
  static constexpr uint64_t kChunk = 1 << 20;

  // Returns the time taken, as a multiple of the faster way's.
  double Move(Path path, int chunks, int chunks_a_write = 1 << 30) {
    const auto microseconds = [](double count) {
      return FromSeconds(count / 1e6);
    };
    std::uniform_real_distribution<double> jitter(0.9, 1.1);
    std::deque<bool> window;
    double spent = 0;
    for (int left = chunks; left > 0; now_ += std::chrono::seconds(1)) {
      chooser_.NoteWriteBegan(now_);
      for (int write = std::min(left, chunks_a_write); write > 0;
           --write, --left) {
        while (std::ssize(window) < std::min(write, 4)) {
          window.push_back(chooser_.compresses());
          chooser_.NoteSent(kChunk);
        }
        const bool on = window.front();
        window.pop_front();
        const double took = on ? path.compressed : path.plain;
        spent += took;
        now_ += microseconds(took * jitter(random_));
        chooser_.NoteLanded(
            {on, kChunk, static_cast<uint64_t>(kChunk / (on ? path.ratio : 1)),
             microseconds(path.gather)},
            now_);
      }
      chooser_.NoteWriteEnded(now_);
    }
    return spent / chunks / std::min(path.plain, path.compressed);
  }

  std::minstd_rand random_;  // NOLINT(bugprone-random-generator-seed)
  Time now_;
  CompressionChooser chooser_{16 * kChunk};
};

constexpr Path kSlowLink{.plain = 8000, .compressed = 5700};
constexpr Path kSlowReceiver{.plain = 1000, .compressed = 1500};

TEST_F(CompressionChooserTest, CompressesOnASlowLinkWhateverTheWrites) {
  EXPECT_LT(Move(kSlowLink, 1000), 1.04);
  EXPECT_LT(Move(kSlowLink, 10'000, 1), 1.01);
}

TEST_F(CompressionChooserTest, WritesThatEndTogetherDoNotMisleadIt) {
  constexpr int kBursts = 200, kChunks = 32;
  int compressed = 0;
  for (int burst = 0; burst < kBursts; ++burst) {
    const bool on = chooser_.compresses();
    compressed += on ? 1 : 0;
    chooser_.NoteWriteBegan(now_);
    chooser_.NoteSent(kChunks * kChunk);
    now_ += kChunks * std::chrono::microseconds(on ? 5700 : 8000);
    for (int chunk = 0; chunk < kChunks; ++chunk)
      chooser_.NoteLanded({on, kChunk, on ? kChunk * 7 / 10 : kChunk}, now_);
    chooser_.NoteWriteEnded(now_);
  }
  EXPECT_GT(compressed, 0.85 * kBursts);
}

TEST_F(CompressionChooserTest, ASlowStartIsNoReasonToTry) {
  Move({.plain = 2000, .compressed = 2000}, 16);
  EXPECT_DOUBLE_EQ(Move({.plain = 300, .compressed = 400}, 100), 1);
}

TEST_F(CompressionChooserTest, NeverTriesWhereTheCopiesAreTheLimit) {
  EXPECT_DOUBLE_EQ(Move({.plain = 300, .compressed = 400}, 10'000, 50), 1);
}

TEST_F(CompressionChooserTest, AMachineWhoseSpeedWandersWinsItNoTrial) {
  std::uniform_real_distribution<double> slowdown(1, 1.6);
  int compressing = 0;
  for (int stretch = 0; stretch < 2000; ++stretch) {
    const double by = slowdown(random_);
    Move({.plain = 400 * by, .compressed = 440 * by, .gather = 50}, 24);
    compressing += chooser_.compresses() ? 1 : 0;
  }
  EXPECT_LT(compressing, 20);
}

TEST_F(CompressionChooserTest, ItsTrialsCostLittleWhereTheyLose) {
  EXPECT_LT(Move(kSlowReceiver, 1000), 1.02);
  EXPECT_LT(Move(kSlowReceiver, 10'000, 3), 1.01);
}

TEST_F(CompressionChooserTest, StopsSoonWhenTheBytesNoLongerShrink) {
  Move(kSlowLink, 5000);
  ASSERT_TRUE(chooser_.compresses());
  Move({.plain = 8000, .compressed = 8000, .ratio = 1}, 64);
  EXPECT_FALSE(chooser_.compresses());
}

TEST_F(CompressionChooserTest, FollowsAPathThatChanges) {
  Move(kSlowLink, 5000);
  Move(kSlowReceiver, 5000);
  EXPECT_LT(Move(kSlowReceiver, 5000), 1.01);
  Move(kSlowLink, 5000);
  EXPECT_LT(Move(kSlowLink, 5000), 1.02);
}

}  // namespace
}  // namespace kvf
