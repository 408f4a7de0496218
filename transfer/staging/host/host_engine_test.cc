#include "transfer/staging/host/host_engine.h"

#include <gtest/gtest.h>

#include <semaphore>
#include <set>

#include "transfer/staging/host/heap_faults.h"
#include "transfer/staging/host/oracle.h"
#include "transfer/staging/host/scheduler.h"

namespace kvf {
namespace {

using Direction = CopyJob::Direction;

constexpr uint64_t kMiB = 1 << 20;

// Ragged, and long enough for several pieces and more than one turn.
Specimen LargeSpecimen() {
  const Shape heads{250, 1, {{{4000, 512}}}};
  return {{{4 * kMiB + 3, 3 * kMiB + 5}}, {PatternAt(heads, {2 * kMiB, 0})}};
}

// The parameter is the number of threads.
class HostEngineTest : public testing::TestWithParam<std::optional<size_t>> {
 protected:
  // Sleeps as the loop does, so a missing wake-up fails.
  std::vector<CopyDone> Await(size_t count) {
    std::vector<CopyDone> done;
    while (true) {
      const bool busy = engine_->Poll(done);
      if (done.size() >= count) return done;
      if (!busy && !woken_.try_acquire_for(std::chrono::seconds(30))) {
        throw std::runtime_error("the engine went silent");
      }
    }
  }

  CopyDone Run(CopyJob job) {
    engine_->Submit(std::move(job));
    return Await(1).front();
  }

  std::counting_semaphore<> woken_{0};
  std::unique_ptr<CopyEngine> engine_ =
      MakeHostEngine(GetParam(), [this] { woken_.release(); });
};

TEST(SpareCores, TakeTheLargeJobsOffTheLoop) {
  const Specimen specimen = LargeSpecimen();
  const Window window{0, 2 * kMiB, 0};
  for (const size_t cpus : {7, 8}) {
    std::counting_semaphore<> woken{0};
    const auto engine =
        MakeHostEngine(std::nullopt, [&] { woken.release(); }, cpus);
    const auto staging = std::make_shared<NoisyMemory>(window.length);
    const Bytes expected = specimen.Gathered(window, *staging);
    engine->Submit(JobFor(specimen, window, staging, {}));
    // Only another thread can finish it before the loop polls.
    const bool helped = woken.try_acquire_for(
        std::chrono::milliseconds(cpus == 8 ? 30'000 : 50));
    EXPECT_EQ(helped, cpus == 8);
    for (std::vector<CopyDone> done; done.empty();) engine->Poll(done);
    EXPECT_EQ(staging->FirstDifference(expected), -1);
  }
}

TEST_P(HostEngineTest, AGatherStagesItsWindowAndReportsItsChecksum) {
  const Specimen specimen = LargeSpecimen();
  for (const bool shared : {false, true}) {
    for (const bool checked : {false, true}) {
      const Window window{7, specimen.list()->bytes() - 9, 128};
      const auto staging = std::make_shared<NoisyMemory>(6 * kMiB);
      const Bytes expected = specimen.Gathered(window, *staging);
      const CopyDone done = Run(JobFor(specimen, window, staging,
                                       {.ticket = 9,
                                        .staging_is_shared = shared,
                                        .with_checksum = checked}));
      EXPECT_TRUE(done.status.ok());
      EXPECT_EQ(done.ticket, 9);
      EXPECT_LE(done.started, done.finished);
      EXPECT_EQ(staging->FirstDifference(expected), -1);
      EXPECT_EQ(staging.use_count(), 1);
      if (!checked) continue;
      EXPECT_EQ(done.checksum,
                ReferenceChecksum({&expected[128], window.length}));
    }
  }
}

TEST_P(HostEngineTest, AScatterWritesOnlyIfItsChecksumMatches) {
  const Specimen specimen = LargeSpecimen();
  const Window window = specimen.Whole();
  const auto staging = std::make_shared<NoisyMemory>(window.length);
  const CopyJob job =
      JobFor(specimen, window, staging,
             {.direction = Direction::kScatter,
              .with_checksum = true,
              .checksum = ReferenceChecksum({staging->data(), window.length})});
  const Bytes untouched = specimen.memory().Snapshot();
  const Bytes expected = specimen.Scattered(window, *staging);

  staging->data()[window.length - 1] ^= std::byte{1};
  EXPECT_EQ(CodeOf(Run(job).status), KVF_CORRUPTED);
  EXPECT_EQ(specimen.memory().FirstDifference(untouched), -1);

  staging->data()[window.length - 1] ^= std::byte{1};
  EXPECT_TRUE(Run(job).status.ok());
  EXPECT_EQ(specimen.memory().FirstDifference(expected), -1);
}

TEST_P(HostEngineTest, ConcurrentJobsOfAllSizesEachCompleteOnce) {
  const Specimen specimen = LargeSpecimen();
  const uint64_t bytes = specimen.list()->bytes();
  const auto staging = std::make_shared<NoisyMemory>(bytes);
  const Bytes expected = specimen.Scattered(specimen.Whole(), *staging);
  std::set<uint64_t> tickets;
  for (uint64_t at = 0, length = 0; at < bytes; at += length) {
    length = std::min(bytes - at, uint64_t{64} << tickets.size() % 15);
    tickets.insert(at);
    engine_->Submit(JobFor(
        specimen, {at, length, at}, staging,
        {.ticket = at,
         .direction = Direction::kScatter,
         .with_checksum = tickets.size() % 2 == 0,
         .checksum = ReferenceChecksum({staging->data() + at, length})}));
  }
  for (const CopyDone& done : Await(tickets.size())) {
    EXPECT_TRUE(done.status.ok());
    EXPECT_EQ(tickets.erase(done.ticket), 1);
  }
  EXPECT_EQ(specimen.memory().FirstDifference(expected), -1);
  std::vector<CopyDone> more;
  EXPECT_FALSE(engine_->Poll(more));
  EXPECT_TRUE(more.empty());
}

TEST_P(HostEngineTest, ItsThreadsNeedNoHeap) {
  const Specimen specimen = LargeSpecimen();
  const Window window = specimen.Whole();
  const auto staging = std::make_shared<NoisyMemory>(window.length);
  const HeapShortage shortage(0);
  const CopyDone gathered =
      Run(JobFor(specimen, window, staging, {.with_checksum = true}));
  EXPECT_TRUE(gathered.status.ok());
  for (const uint64_t damage : {0, 1}) {
    const CopyDone scattered =
        Run(JobFor(specimen, window, staging,
                   {.direction = Direction::kScatter,
                    .with_checksum = true,
                    .checksum = gathered.checksum ^ damage}));
    EXPECT_EQ(CodeOf(scattered.status), damage == 0 ? KVF_OK : KVF_CORRUPTED);
  }
  EXPECT_FALSE(HeapShortage::struck());
}

TEST_P(HostEngineTest, CudaReadinessIsRefused) {
  const absl::Status status =
      engine_->MakeFence({.kind = KVF_READY_CUDA_STREAM}).status();
  EXPECT_EQ(CodeOf(status), KVF_INVALID_ARGUMENT);
  EXPECT_NE(status.message().find("host memory"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(Threads, HostEngineTest,
                         testing::Values(std::nullopt, 0U, 1U, 3U),
                         [](const auto& info) {
                           return info.param ? std::to_string(*info.param)
                                             : "Auto";
                         });

using AutoEngineTest = HostEngineTest;

TEST_P(AutoEngineTest, ALargeJobThatTheLoopIsTooBusyForNeedsNoPoll) {
  const Specimen specimen = LargeSpecimen();
  const Window window = specimen.Whole();
  const auto staging = std::make_shared<NoisyMemory>(window.length);
  const Bytes expected = specimen.Gathered(window, *staging);
  engine_->Submit(JobFor(specimen, window, staging, {.loop_is_busy = true}));
  ASSERT_TRUE(woken_.try_acquire_for(std::chrono::seconds(30)));
  EXPECT_EQ(staging->FirstDifference(expected), -1);
  EXPECT_TRUE(Await(1).front().status.ok());
}

TEST_P(AutoEngineTest, ASmallJobStaysOnTheLoop) {
  const Specimen specimen = LargeSpecimen();
  const auto staging = std::make_shared<NoisyMemory>(4096);
  engine_->Submit(
      JobFor(specimen, {0, 4096, 0}, staging, {.loop_is_busy = true}));
  std::vector<CopyDone> done;
  engine_->Poll(done);
  EXPECT_EQ(done.size(), 1);
  EXPECT_FALSE(woken_.try_acquire());
}

INSTANTIATE_TEST_SUITE_P(Threads, AutoEngineTest,
                         testing::Values(std::nullopt));

// Pieces are claimed and completed without running, so jobs need no memory.
class SchedulerTest : public testing::Test {
 protected:
  uint64_t NextFinished() {
    while (true) {
      const auto done = scheduler_.Complete(scheduler_.Claim());
      if (done) return done->ticket;
    }
  }

  Scheduler scheduler_;
};

TEST_F(SchedulerTest, ChunksFinishInOrderSoThatTheyOverlapTheWire) {
  for (uint64_t i = 0; i < 4; ++i)
    scheduler_.Add({.ticket = i, .length = kMiB});
  for (uint64_t i = 0; i < 4; ++i) EXPECT_EQ(NextFinished(), i);
}

TEST_F(SchedulerTest, SmallerJobsDoNotWaitForAHugeOne) {
  scheduler_.Add({.ticket = 3, .length = 512 * kMiB});
  scheduler_.Add({.ticket = 2, .length = kMiB});
  scheduler_.Add({.ticket = 1, .length = 4096});
  for (uint64_t i = 1; i <= 3; ++i) EXPECT_EQ(NextFinished(), i);
}

TEST_F(SchedulerTest, SmallJobsDoNotStarveALargeOne) {
  scheduler_.Add({.ticket = 1, .length = kMiB});
  int small_jobs = 0;
  do {
    scheduler_.Add({.ticket = 0, .length = 64 << 10});
  } while (NextFinished() == 0 && ++small_jobs < 100);
  EXPECT_LT(small_jobs, 100);
}

TEST_F(SchedulerTest, ALargeJobIsSplitUnlessItIsBeingHashed) {
  scheduler_.Add({.length = kMiB,
                  .staging = std::make_shared<NoisyMemory>(kMiB),
                  .with_checksum = true});
  scheduler_.Claim();
  EXPECT_FALSE(scheduler_.has_piece());
  scheduler_.Add({.length = kMiB});
  scheduler_.Claim();
  EXPECT_TRUE(scheduler_.has_piece());
}

}  // namespace
}  // namespace kvf
