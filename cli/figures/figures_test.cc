#include "cli/figures/figures.h"

#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

TEST(Figures, KeepAboutThreeDigits) {
  EXPECT_EQ(Rounded(0), "0");
  EXPECT_EQ(Rounded(0.012345), "0.0123");
  EXPECT_EQ(Rounded(10), "10");
  EXPECT_EQ(Rounded(99.99), "100");
  EXPECT_EQ(Rounded(12345.6), "12,346");
}

TEST(Figures, TakeTheUnitThatSuitsThemOnceRounded) {
  EXPECT_EQ(WithMultiple(12.5e9, "B/s"), "12.5 GB/s");
  EXPECT_EQ(WithMultiple(999.9e6, "bit/s"), "1 Gbit/s");
  EXPECT_EQ(FormatSeconds(0.00085), "850 µs");
  EXPECT_EQ(FormatSeconds(0.0125), "12.5 ms");
  EXPECT_EQ(FormatSeconds(0.9999), "1 s");
}

}  // namespace
}  // namespace kvf::cli
