#include "transfer/staging/host/copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "transfer/staging/host/oracle.h"
#include "transfer/staging/host/store_chooser.h"

namespace kvf {
namespace {

// The parameter names an instruction set.
class CopyTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    for (const Kernels* kernels : SupportedKernels()) {
      if (kernels->name == GetParam()) kernels_ = kernels;
    }
    if (kernels_ == nullptr)
      GTEST_SKIP() << "this processor lacks " << GetParam();
  }

  void CheckGather(const Specimen& specimen, Window window, Stores stores,
                   bool hashed) const {
    const NoisyMemory staging(window.staging_offset + window.length);
    const Bytes expected = specimen.Gathered(window, staging);
    std::byte* staged = staging.data() + window.staging_offset;
    HashState hash;
    kernels_->hash_start(hash, staged, window.length);
    Gather(*specimen.list(), window.position, window.length, staged, stores,
           hashed ? &hash : nullptr, *kernels_);
    EXPECT_EQ(staging.FirstDifference(expected), -1);
    if (!hashed) return;
    EXPECT_EQ(kernels_->hash_value(hash),
              ReferenceChecksum({staged, window.length}));
  }

  void CheckScatter(const Specimen& specimen, Window window,
                    Stores stores) const {
    const NoisyMemory staging(window.staging_offset + window.length);
    const Bytes expected = specimen.Scattered(window, staging);
    Scatter(*specimen.list(), window.position, window.length,
            staging.data() + window.staging_offset, stores, *kernels_);
    EXPECT_EQ(specimen.memory().FirstDifference(expected), -1);
  }

  void Check(const Specimen& specimen, Window window) const {
    for (const Stores stores :
         {Stores::kCached, Stores::kInterleaved, Stores::kStreaming}) {
      CheckGather(specimen, window, stores, /*hashed=*/false);
      CheckGather(specimen, window, stores, /*hashed=*/true);
      CheckScatter(specimen, window, stores);
    }
  }

 private:
  const Kernels* kernels_ = nullptr;
};

TEST_P(CopyTest, RandomWindowsOfRandomListsMatchTheOracle) {
  for (uint64_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const Specimen specimen = Specimen::Random(random, seed % 5 == 0 ? 64 : 1);
    Check(specimen, specimen.RandomWindow(random, 1));
  }
}

TEST_P(CopyTest, EveryShortLengthIsCopiedAtEveryAlignment) {
  std::vector<Extent> extents;
  for (uint64_t length = 1; length <= 330; ++length) {
    for (uint64_t shift = 0; shift < 64; shift += 7) {
      extents.push_back({extents.size() * 448 + shift, length});
    }
  }
  const Specimen specimen(extents, {});
  Check(specimen, specimen.Whole());
}

TEST_P(CopyTest, LongRunsAreCopiedAtAnyAlignment) {
  const Specimen specimen(
      {{0, 16384}, {20001, 16384}, {40063, 16640}, {65536, 70001}}, {});
  Check(specimen, specimen.Whole());
}

TEST(StoreChooser, FollowsTheFasterStoresWhenThatChanges) {
  StoreChooser chooser;
  const auto interleaved_of_320 = [&](double its_cost) {
    int count = 0;
    for (int job = 0; job < 320; ++job) {
      const Stores stores = chooser.Next();
      count += stores == Stores::kInterleaved ? 1 : 0;
      chooser.Record(stores, stores == Stores::kInterleaved ? its_cost : 1);
    }
    return count;
  };
  EXPECT_EQ(interleaved_of_320(2), 10);
  EXPECT_EQ(interleaved_of_320(0.95), 10);
  EXPECT_EQ(interleaved_of_320(0.7), 280);
  EXPECT_EQ(interleaved_of_320(2), 40);
}

TEST_P(CopyTest, NothingIsTouchedPastTheEndOfAMapping) {
  constexpr uint64_t kEnd = 64 << 10;
  for (const uint64_t length : {1, 3, 33, 63, 65, 257, 4095, 4096}) {
    const Specimen specimen({{kEnd - length, length}, {0, length}}, {});
    Check(specimen, specimen.Whole());
  }
}

TEST_P(CopyTest, TransposesWithRaggedEdgesMatchTheOracle) {
  for (const uint64_t run : {1, 2, 4, 8}) {
    for (const uint64_t rows : {16, 21}) {
      const Shape shape{run, 2, {{{rows, run}, {37, rows * run}}}};
      const Specimen specimen({}, {PatternAt(shape, {8192, 1, 16384})});
      Check(specimen, specimen.Whole());
      Check(specimen, {5, specimen.list()->bytes() - 11});
    }
  }
}

TEST_P(CopyTest, AGatherMayReadTheSameBytesRepeatedly) {
  const Shape shape{2, 2, {{{16, 2}, {16, 0}}}};
  const Specimen specimen({{0, 100}, {0, 100}}, {PatternAt(shape, {4, 4})});
  CheckGather(specimen, specimen.Whole(), Stores::kCached, /*hashed=*/false);
}

INSTANTIATE_TEST_SUITE_P(, CopyTest,
                         testing::Values("avx512", "avx2", "portable"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace kvf
