#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <string>

#include "transfer/plan/chunk_stage.h"
#include "transfer/staging/codec/samples.h"

namespace kvf::codec {
namespace {

class Codec : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    for (const Kernels* kernels : SupportedKernels()) {
      if (kernels->name == GetParam()) kernels_ = kernels;
    }
    if (kernels_ == nullptr) GTEST_SKIP() << "this processor lacks it";
  }

  double RatioOf(const Bytes& plain) const {
    const Bytes chunk = Compressed(plain, *kernels_);
    EXPECT_TRUE(Expanded(chunk, plain.size(), *kernels_) == plain);
    return static_cast<double>(plain.size()) /
           static_cast<double>(chunk.size());
  }

  std::mt19937_64 random_;  // NOLINT(bugprone-random-generator-seed)
  const Kernels* kernels_ = nullptr;
};

TEST_P(Codec, NormalValuesOfEachTypeShrink) {
  for (const auto& [type, least] : {std::pair(ElementType::kBfloat16, 1.42),
                                    std::pair(ElementType::kFloat32, 1.17),
                                    std::pair(ElementType::kFloat16, 1.12),
                                    std::pair(ElementType::kE4m3, 1.11),
                                    std::pair(ElementType::kE5m2, 1.29)}) {
    EXPECT_GT(RatioOf(NormalValues(type, 128 << 10, random_, 8)), least)
        << NameOf(type);
  }
}

TEST_P(Codec, NoiseGrowsByUnderAHundredth) {
  for (const size_t length : {8192, 8193, 16385, 1 << 20}) {
    Bytes noise(length);
    for (std::byte& byte : noise) byte = static_cast<std::byte>(random_());
    EXPECT_GT(RatioOf(noise), 1 / 1.01) << length;
  }
}

TEST_P(Codec, EveryPatternSurvivesEveryMode) {
  for (const ElementType type :
       {ElementType::kBfloat16, ElementType::kFloat32, ElementType::kFloat16,
        ElementType::kE4m3, ElementType::kE5m2}) {
    const size_t width = SizeOf(type), step = 64 * width;
    const size_t patterns = width == 1 ? 256 : 65536;
    Bytes plain = NormalValues(type, kPieceBytes, random_, 8);
    for (size_t pattern = 0; pattern < patterns;) {
      for (size_t at = step; at < kPieceBytes; at += step, ++pattern) {
        plain[at - 1] = static_cast<std::byte>(pattern);
        if (width > 1) plain[at - 2] = static_cast<std::byte>(pattern >> 8);
      }
      ASSERT_GT(RatioOf(plain), 1) << NameOf(type) << " " << pattern;
    }
  }
}

TEST_P(Codec, AnyLengthGivesTheSameChunkAsThePortableCode) {
  for (int round = 0; round < 300; ++round) {
    const Bytes plain =
        MixedValues(1 + random_() % (round < 200 ? 1200 : 400'000), random_);
    const Bytes chunk = Compressed(plain, *kernels_);
    ASSERT_TRUE(chunk == Compressed(plain, kPortableKernels)) << round;
    ASSERT_NE(chunk.size(), plain.size());
    ASSERT_TRUE(Expanded(chunk, plain.size(), *kernels_) == plain) << round;
  }
}

TEST_P(Codec, NothingOfWhatStagingHeldIsSent) {
  for (size_t length = 100; length < 700; ++length) {
    const Bytes plain = NormalValues(ElementType::kBfloat16, length, random_);
    Bytes used(length + kCompressionGrowth.Of(length), std::byte{0xee});
    ChunkCompressor compressor(used.data(), length, *kernels_);
    compressor.Add(0, plain);
    used.resize(compressor.Finish());
    ASSERT_TRUE(used == Compressed(plain, *kernels_)) << length;
    ASSERT_NE(used.size(), length);
  }
}

TEST_P(Codec, ADamagedChunkIsRefusedOrExpandsAsThePortableCodeHasIt) {
  int refused = 0;
  for (int round = 0; round < 600; ++round) {
    const Bytes plain = MixedValues(1 + random_() % 20'000, random_);
    Bytes chunk = Compressed(plain, *kernels_);
    chunk[random_() % (round % 2 == 0 ? sizeof(Entry) : chunk.size())] =
        static_cast<std::byte>(random_());
    const auto expanded = Expanded(chunk, plain.size(), *kernels_);
    ASSERT_TRUE(expanded == Expanded(chunk, plain.size(), kPortableKernels));
    refused += expanded ? 0 : 1;
  }
  EXPECT_GT(refused, 200);
}

// bindings/python/tests/test_conversion.py holds the values to another library.
TEST_P(Codec, ConvertsAsThePortableCodeDoes) {
  std::vector<uint16_t> patterns(65536);
  std::iota(patterns.begin(), patterns.end(), 0);
  const auto converted = [&](const Kernels& kernels, Encoding from,
                             Encoding to) {
    const size_t count = 2 * patterns.size() / SizeOf(from.type) - 1;
    std::vector<uint8_t> out(count * SizeOf(to.type));
    kernels.convert(reinterpret_cast<const uint8_t*>(patterns.data()), from,
                    out.data(), to, count);
    return out;
  };
  for (size_t pair = 0; pair < 50; ++pair) {
    const Encoding from{static_cast<ElementType>(pair % 5)};
    const Encoding to{static_cast<ElementType>(pair / 5 % 5),
                      pair < 25 ? 1 : 0.37F};
    EXPECT_TRUE(converted(*kernels_, from, to) ==
                converted(kPortableKernels, from, to))
        << NameOf(from.type) << " to " << NameOf(to.type);
  }
}

INSTANTIATE_TEST_SUITE_P(, Codec, testing::Values("portable", "avx2", "avx512"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace kvf::codec
