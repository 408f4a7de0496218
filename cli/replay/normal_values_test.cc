#include "cli/replay/normal_values.h"

#include <array>
#include <bit>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

class NormalValues : public testing::Test {
 protected:
  static constexpr size_t kPage = 4096;
  static constexpr std::array<int64_t, 3> kExtents = {2, 3, kPage};
  static constexpr std::array<int64_t, 3> kStrides = {6 * kPage, 2 * kPage, 2};
  static constexpr std::array<int64_t, 1> kBlocks = {1};

  NormalValues() : elements_(6 * kPage) {
    tensor_.data = elements_.data();
    tensor_.axes = "kv block dim";
    tensor_.axis_count = kExtents.size();
    tensor_.extents = kExtents.data();
    tensor_.strides = kStrides.data();
    group_.element_type = "bfloat16";
    group_.element_size = 2;
    group_.tensors = &tensor_;
    group_.tensor_count = 1;
    FillWithNoise(1);
  }

  void FillWithNoise(uint32_t seed) {
    std::mt19937 random(seed);
    for (uint16_t& element : elements_) element = random();
  }

  std::vector<uint16_t> elements_;
  kvf_tensor tensor_{};
  kvf_group group_{};
};

TEST_F(NormalValues, HaveUnitVarianceAndStayInTheirBlocks) {
  const std::vector<uint16_t> noise = elements_;
  MakeNormal(group_, kBlocks);
  double sum = 0;
  double squares = 0;
  for (size_t i = 0; i < elements_.size(); ++i) {
    if (i / kPage % 3 != 1) {
      ASSERT_EQ(elements_[i], noise[i]);
      continue;
    }
    const double value = std::bit_cast<float>(uint32_t{elements_[i]} << 16);
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / (2 * kPage), 0, 0.05);
  EXPECT_NEAR(squares / (2 * kPage), 1, 0.1);
}

TEST_F(NormalValues, AreVerifiedToTheLastByte) {
  for (const char* type : {"bfloat16", "float16", "int16"}) {
    group_.element_type = type;
    FillWithNoise(1);
    MakeNormal(group_, kBlocks);
    std::string received = CopyOfBlocks(group_, kBlocks);
    FillWithNoise(2);
    EXPECT_FALSE(IsNormalFormOf(received, group_, kBlocks)) << type;
    FillWithNoise(1);
    EXPECT_TRUE(IsNormalFormOf(received, group_, kBlocks)) << type;
    received.back() ^= 1;
    EXPECT_FALSE(IsNormalFormOf(received, group_, kBlocks)) << type;
  }
}

}  // namespace
}  // namespace kvf::cli
