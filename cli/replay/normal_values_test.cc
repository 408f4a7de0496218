#include "cli/replay/normal_values.h"

#include <bit>
#include <numeric>
#include <vector>

#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

TEST(NormalValues, HaveUnitVariance) {
  std::vector<uint16_t> elements(1 << 16);
  std::iota(elements.begin(), elements.end(), 0);
  NormalValues({"bfloat16", 2})(std::as_writable_bytes(std::span(elements)));
  double sum = 0;
  double squares = 0;
  for (const uint32_t element : elements) {
    const double value = std::bit_cast<float>(element << 16);
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / 65536, 0, 0.02);
  EXPECT_NEAR(squares / 65536, 1, 0.03);
}

TEST(NormalValues, AreVerifiedToTheLastByte) {
  const CacheGroup group = Model::Dense("small", 1, 2, 16).groups[0];
  const Recode normal = NormalValues(group.shape.element);
  GroupPages pages(group, {}, 0, 1, {});
  const std::vector<int64_t> blocks = {0};
  pages.Fill({blocks}, {0, 16}, Pattern(1), normal);
  EXPECT_EQ(pages.Check({blocks}, {0, 16}, Pattern(1), normal).right_bytes,
            2048U);
  EXPECT_EQ(pages.Check({blocks}, {0, 16}, Pattern(2), normal).right_bytes, 0U);
  EXPECT_EQ(pages.Check({blocks}, {0, 16}, Pattern(1)).right_bytes, 0U);
  static_cast<char*>(pages.description().tensors[0].data)[2047] ^= 1;
  EXPECT_FALSE(pages.Check({blocks}, {0, 16}, Pattern(1), normal).ok());
}

}  // namespace
}  // namespace kvf::cli
