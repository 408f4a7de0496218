#include "cli/chaos/debts.h"
#include "cli/chaos/leaks.h"
#include "cli/chaos/watched_cache.h"
#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

TEST(Debts, TimeSpentFrozenIsNoHang) {
  Debts debts;
  debts.Add(7, 1);
  for (int i = 0; i < 100; ++i) debts.Advance(0.1, /*frozen=*/true);
  EXPECT_FALSE(debts.Overdue());
  for (int i = 0; i < 11; ++i) debts.Advance(0.1, /*frozen=*/false);
  EXPECT_EQ(debts.Overdue(), 7U);
  debts.Add(7, 5);
  EXPECT_FALSE(debts.Overdue(4));
  EXPECT_TRUE(debts.Overdue(6));
  debts.Settle(7);
  EXPECT_FALSE(debts.Overdue());
}

TEST(Debts, AStalledSupervisorIsNoHang) {
  Debts debts;
  debts.Add(7, 1);
  debts.Advance(3600, /*frozen=*/false);
  EXPECT_FALSE(debts.Overdue());
}

TEST(Leaks, EachLevelIsWatched) {
  Levels before{.descriptors = 20};
  before.stats.staging_capacity_bytes = 50;
  EXPECT_TRUE(FindLeaks(before, before, 3).empty());
  for (const auto level :
       {&kvf_stats::live_sessions, &kvf_stats::live_writes,
        &kvf_stats::orphaned_requests, &kvf_stats::staging_in_use_bytes,
        &kvf_stats::staging_allocated_bytes, &kvf_stats::quarantine_bytes,
        &kvf_stats::peers}) {
    Levels after = before;
    after.stats.*level = 100;
    EXPECT_EQ(FindLeaks(before, after, 3).size(), 1U);
  }
  Levels after = before;
  after.descriptors = 100;
  after.stats.staging_capacity_bytes = 49;
  EXPECT_EQ(FindLeaks(before, after, 3).size(), 2U);
}

TEST(WatchedCache, ALateWriteShowsOnceOnPatrolOrOnReuse) {
  std::vector<std::string> alarms;
  WatchedCache watched(
      Model::Dense("test", 1, 1, 8), {}, 64, 1, {},
      [&](const std::string& owner) { alarms.push_back(owner); });
  const std::vector<int64_t> blocks = watched.Claim(64);
  watched.Park(blocks, "first");
  watched.Patrol();
  EXPECT_TRUE(alarms.empty());

  watched.cache().Fill(blocks, {63, 64}, Pattern(0));
  watched.Patrol();
  watched.Patrol();
  EXPECT_EQ(alarms, std::vector<std::string>{"first"});

  watched.cache().Fill(blocks, {0, 1}, Pattern(0));
  watched.Claim(1);
  EXPECT_EQ(alarms.size(), 2U);
}

}  // namespace
}  // namespace kvf::cli
