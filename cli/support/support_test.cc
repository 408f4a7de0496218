#include <string>

#include "cli/support/error.h"
#include "cli/support/measure.h"
#include "cli/support/options.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

TEST(Size, ThatIsNotOneIsAUsageError) {
  EXPECT_EQ(ParseSize("512 mb"), 512 * kMiB);
  EXPECT_THROW(ParseSize("12 parsecs"), UsageError);
  EXPECT_THROW(ParseSize("1.5"), UsageError);
}

TEST(Size, IsShownInTheLargestUnit) {
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(32 * kKiB), "32 KiB");
  EXPECT_EQ(FormatSize(3 * kGiB / 2), "1.50 GiB");
}

TEST(Text, GroupsDigitsByThree) {
  EXPECT_EQ(Grouped(999), "999");
  EXPECT_EQ(Grouped(18736029696), "18,736,029,696");
}

TEST(Text, QuotingDefusesControlsAndCutsLongText) {
  EXPECT_EQ(Quoted("a\x1b[2J\n\u009b\u00e9"), "'a?[2J??\u00e9'");
  EXPECT_LT(Quoted(std::string(10000, 'x')).size(), 100U);
}

TEST(Options, ASecretMayBeInAFile) {
  EXPECT_TRUE(HasSecret({{"secret", "word"}}));
  EXPECT_TRUE(HasSecret({{"secret_file", "/etc/secrets"}}));
  EXPECT_FALSE(HasSecret({{"secret", "word"}, {"secret", ""}}));
}

TEST(Percentile, IsTheNearestRank) {
  const std::vector<double> samples = {5, 1, 4, 2, 3};
  EXPECT_EQ(Percentile(samples, 0), 1);
  EXPECT_EQ(Percentile(samples, 50), 3);
  EXPECT_EQ(Percentile(samples, 99), 5);
  EXPECT_EQ(Percentile({}, 50), 0);
}

}  // namespace
}  // namespace kvf::cli
