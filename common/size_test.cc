#include "common/size.h"

#include "gtest/gtest.h"

namespace kvf {
namespace {

TEST(Size, TakesTheUsualSpellings) {
  for (const char* text :
       {"32768", "32KiB", "32 kib", "32K", "32k", "32Ki", " 32 KiB ", "32,768",
        "32_768 B", "32768 bytes", "0.03125MiB", "32kB", "32 kibibytes",
        "32 KBs", "3.2e1k", "32767.6", ".03125 megabytes"}) {
    EXPECT_EQ(ReadSize(text), 32768U) << text;
  }
  EXPECT_EQ(ReadSize("1.5 Gigabytes"), 3U << 29);
  EXPECT_EQ(ReadSize("8192T"), uint64_t{1} << 53);
  EXPECT_EQ(ReadSize("1e9"), 1'000'000'000U);
}

TEST(Size, MayRefuseAFractionThatHasNoUnit) {
  EXPECT_EQ(ReadSize("1.5", FractionOfBytes::kRefuse), std::nullopt);
  EXPECT_EQ(ReadSize("1.5K", FractionOfBytes::kRefuse), 1536U);
}

TEST(Size, RefusesWhatIsNotOne) {
  for (const char* text :
       {"", " ", "MiB", "-1", "1,5GB", "1.2.3", "12 parsecs", "5 s", "5 ms",
        "nan", "inf", "1 M B", "1M 1K", "4k!", "8193T", "1e999", "0x10"}) {
    EXPECT_EQ(ReadSize(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace kvf
