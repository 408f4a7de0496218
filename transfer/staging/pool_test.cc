#include "transfer/staging/pool.h"

#include <set>

#include "transfer/base/status_testing.h"

namespace kvf {
namespace {

using std::chrono::seconds;

constexpr Duration kTtl = seconds(120);

struct FakeMemory final : StagingMemory {
  std::byte* data() const override { return nullptr; }
  size_t size() const override { return 0; }
  UniqueFd TakeFd() override { return {}; }
  void Condemn() override { condemned = true; }

  bool condemned = false;
};

struct FakeDomain final : BufferDomain {
  std::optional<Sharing> sharing() const override { return std::nullopt; }
  bool open() const override { return is_open; }
  absl::StatusOr<uint64_t> Register(StagingMemory& /*memory*/) override {
    KVF_RETURN_IF_ERROR(failure);
    return *registered.insert(++last_id).first;
  }
  void Deregister(uint64_t id) override { EXPECT_EQ(registered.erase(id), 1); }

  bool is_open = true;
  absl::Status failure;
  uint64_t last_id = 0;
  std::set<uint64_t> registered;
};

class PoolTest : public testing::Test, MemorySource, Executor {
 protected:
  void Open(size_t capacity, size_t spare, size_t most_abandoned = 100) {
    constexpr size_t kBytes = 64;
    MemorySource& source = *this;
    Executor& executor = *this;
    pool_.emplace(
        Pool::Config{.buffer = {kBytes},
                     .capacity = capacity,
                     .spare = spare,
                     .growth = 1,
                     .quarantine_ttl = kTtl,
                     .most_abandoned_bytes = most_abandoned * kBytes},
        source, executor,
        Pool::Hooks{[this] { return now_; }, [this] { changed_ = true; },
                    [this](const StagingMemory&) { ++left_; }});
  }

  // Waits for the background, if that helps.
  absl::StatusOr<Lease> Take() {
    absl::StatusOr<Lease> lease = pool_->Acquire(domain_);
    if (!lease.ok() || *lease) return lease;
    RunBackground();
    return pool_->Acquire(domain_);
  }
  void Lose(int buffers) {
    while (buffers-- > 0) ASSERT_TRUE(Take().value());
  }
  void Pass(Duration time) {
    now_ += time;
    pool_->OnTimer();
    RunBackground();
  }
  void RunBackground() {
    for (Task& task : std::exchange(background_, {})) task();
  }

  std::shared_ptr<FakeDomain> domain_ = std::make_shared<FakeDomain>();
  std::vector<std::shared_ptr<FakeMemory>> made_;
  std::vector<Task> background_;
  Time now_;
  bool changed_ = false;
  int left_ = 0;
  std::optional<Pool> pool_;

 private:
  absl::StatusOr<std::shared_ptr<StagingMemory>> Allocate(
      const StagingSpec& /*spec*/) override {
    return made_.emplace_back(std::make_shared<FakeMemory>());
  }
  absl::StatusOr<std::shared_ptr<StagingMemory>> MapShared(
      const UniqueFd& /*memfd*/, size_t /*lead*/) override {
    return Error(KVF_UNSUPPORTED, "a pool maps nothing");
  }
  void Offload(Task work, Task then) override {
    background_.push_back(std::move(work));
    if (then != nullptr) background_.push_back(std::move(then));
  }
};

TEST_F(PoolTest, StockedBuffersNeedNoWaitAndStayWithinTheCapacity) {
  Open(2, 2);
  pool_->Stock(domain_, 5);
  EXPECT_EQ(made_.size(), 2);
  EXPECT_TRUE(pool_->Acquire(domain_).value());
  EXPECT_TRUE(background_.empty());
}

TEST_F(PoolTest, CopyEnginesHearOfABufferThatIsMadeAndNeverUsed) {
  Open(2, 2);
  domain_->failure = Error(KVF_RESOURCE_EXHAUSTED, "too much is locked");
  pool_->Stock(domain_, 2);
  EXPECT_EQ(made_.size(), 1);
  EXPECT_EQ(left_, 1);
}

TEST_F(PoolTest, MakesBuffersOffTheLoopAndReusesRecycledOnes) {
  Open(4, 4);
  EXPECT_FALSE(pool_->Acquire(domain_).value());
  EXPECT_TRUE(made_.empty());
  RunBackground();
  EXPECT_TRUE(changed_);
  for (int i = 0; i < 100; ++i) Take().value().Recycle();
  EXPECT_EQ(made_.size(), 1);
  EXPECT_EQ(pool_->ever_quarantined(), 0);
}

TEST_F(PoolTest, HoldsToItsCapacity) {
  Open(2, 2);
  Lease held[] = {Take().value(), Take().value()};
  EXPECT_FALSE(Take().value());
  changed_ = false;
  held[0].Recycle();
  EXPECT_TRUE(changed_);
  EXPECT_TRUE(Take().value());
}

TEST_F(PoolTest, ReplacesStalledBuffersAsFarAsTheSpareOnesGo) {
  Open(2, 1);
  Lease stalled[] = {Take().value(), Take().value()};
  pool_->ReplaceStalled(2);
  Lease replacement = Take().value();
  EXPECT_TRUE(replacement);
  EXPECT_FALSE(Take().value());
  EXPECT_EQ(pool_->replaced(), 1);

  pool_->ReplaceStalled(0);
  for (Lease* lease : {&stalled[0], &stalled[1], &replacement})
    lease->Recycle();
  EXPECT_EQ(pool_->allocated(), 2);
}

TEST_F(PoolTest, QuarantinesAForgottenOrOverwrittenLease) {
  Open(1, 4);
  Lose(1);
  Lease lease = Take().value();
  EXPECT_EQ(lease.buffer()->id(), 2);
  lease = Lease();
  EXPECT_EQ(pool_->quarantined(), 2);
}

TEST_F(PoolTest, DropsAQuarantinedBufferAtItsTtlAndNeverReusesIt) {
  Open(1, 2);
  auto tag = std::make_shared<int>();
  Take().value().Keep(tag);
  Pass(kTtl - seconds(1));
  EXPECT_FALSE(made_[0]->condemned);
  EXPECT_EQ(tag.use_count(), 2);

  Pass(seconds(1));
  EXPECT_TRUE(made_[0]->condemned);
  EXPECT_EQ(tag.use_count(), 1);
  EXPECT_EQ(left_, 1);
  EXPECT_FALSE(domain_->registered.contains(1));
  EXPECT_EQ(pool_->next_timer(), kNever);
  EXPECT_EQ(Take().value().buffer()->id(), 2);
}

TEST_F(PoolTest, DeregistersADroppedBufferOnlyOnceTheTransportLetsGo) {
  Open(1, 2);
  std::shared_ptr<Buffer> in_transport = Take().value().buffer();
  Pass(kTtl);
  EXPECT_TRUE(made_[0]->condemned);
  EXPECT_TRUE(domain_->registered.contains(1));
  in_transport = nullptr;
  EXPECT_FALSE(domain_->registered.contains(1));
}

TEST_F(PoolTest, DropsItsOldestEarlyWhenQuarantineIsFull) {
  Open(2, 2);
  Lose(20);
  const Lease held[] = {Take().value(), Take().value()};
  EXPECT_TRUE(held[0] && held[1]);
  EXPECT_EQ(pool_->quarantined(), 2);
  EXPECT_TRUE(made_[17]->condemned);
  EXPECT_FALSE(made_[18]->condemned);
}

TEST_F(PoolTest, ShrinksAndFailsOnlyWhileTheTransportKeepsTooMany) {
  Open(2, 1, /*most_abandoned=*/1);
  std::vector<std::shared_ptr<Buffer>> in_transport;
  for (int i = 0; i < 4; ++i) in_transport.push_back(Take().value().buffer());
  EXPECT_TRUE(Fails(Take(), KVF_RESOURCE_EXHAUSTED, "all staging"));
  EXPECT_TRUE(Fails(Take(), KVF_RESOURCE_EXHAUSTED,
                    "4 buffers, and staging_size and quarantine_size allow 3"));
  Pass(kTtl);
  EXPECT_EQ(pool_->capacity(), 0);
  EXPECT_EQ(made_.size(), 4);

  in_transport.clear();
  EXPECT_TRUE(Take().value());
}

TEST_F(PoolTest, GivesAnIdleBuffersRoomToAnotherDomain) {
  Open(1, 1);
  Take().value().Recycle();
  const auto first = std::exchange(domain_, std::make_shared<FakeDomain>());
  EXPECT_EQ(Take().value().buffer()->domain(), domain_);
  EXPECT_TRUE(first->registered.empty());
}

TEST_F(PoolTest, FreesAClosedDomainsBuffersAsTheyComeBack) {
  Open(2, 2);
  Lease busy = Take().value();
  Take().value().Recycle();
  domain_->is_open = false;
  pool_->DropClosedDomains();
  EXPECT_EQ(domain_->registered.size(), 1);
  busy.Recycle();
  EXPECT_TRUE(domain_->registered.empty());
  EXPECT_EQ(pool_->allocated(), 0);
}

TEST_F(PoolTest, PassesOnAFailureToRegisterAndTriesAgainLater) {
  Open(2, 2);
  domain_->failure = Error(KVF_RESOURCE_EXHAUSTED, "ulimit -l");
  EXPECT_TRUE(Fails(Take(), KVF_RESOURCE_EXHAUSTED, "ulimit -l"));
  domain_->failure = absl::OkStatus();
  EXPECT_TRUE(Take().value());
}

TEST_F(PoolTest, MakesDoDuringAShortageAndGrowsAgainAfterIt) {
  Open(2, 2);
  const Lease held = Take().value();
  domain_->failure = Error(KVF_RESOURCE_EXHAUSTED, "ulimit -l");
  EXPECT_FALSE(Take().value());
  domain_->failure = absl::OkStatus();
  ASSERT_LT(pool_->next_timer(), now_ + seconds(1));
  Pass(seconds(1));
  EXPECT_TRUE(Take().value());
}

TEST_F(PoolTest, InAShortageFailsOnlyThoseWhoExpectNoBufferBack) {
  Open(3, 3);
  const Lease stalled = Take().value();
  domain_ = std::make_shared<FakeDomain>();
  const Lease moving = Take().value();
  pool_->ReplaceStalled(1);
  domain_->failure = Error(KVF_RESOURCE_EXHAUSTED, "ulimit -l");
  EXPECT_FALSE(pool_->Acquire(domain_).value());
  RunBackground();
  EXPECT_FALSE(pool_->Acquire(domain_, /*expects_a_return=*/true).value());
  EXPECT_TRUE(Fails(pool_->Acquire(domain_), KVF_RESOURCE_EXHAUSTED));
}

TEST_F(PoolTest, GivesUpAnIdleBufferForADomainThatCanRegisterNone) {
  Open(4, 4);
  Take().value().Recycle();
  domain_ = std::make_shared<FakeDomain>();
  domain_->failure = Error(KVF_RESOURCE_EXHAUSTED, "ulimit -l");
  EXPECT_FALSE(Take().value());
  EXPECT_EQ(pool_->allocated(), 0);
  EXPECT_TRUE(Fails(Take(), KVF_RESOURCE_EXHAUSTED));
}

TEST_F(PoolTest, CallsItDearToMoveABufferToADomainThatHasItsShare) {
  Open(3, 3);
  const auto other = domain_;
  Take().value().Recycle();
  domain_ = std::make_shared<FakeDomain>();
  const Lease held[] = {Take().value(), Take().value()};
  EXPECT_FALSE(pool_->IsCheapToAcquire(domain_));
  EXPECT_TRUE(pool_->IsCheapToAcquire(other));
  EXPECT_TRUE(pool_->IsCheapToAcquire(std::make_shared<FakeDomain>()));
}

TEST_F(PoolTest, CondemnsWhatIsStillQuarantinedAsItCloses) {
  Open(1, 1);
  Lose(1);
  pool_.reset();
  EXPECT_TRUE(made_[0]->condemned);
}

}  // namespace
}  // namespace kvf
