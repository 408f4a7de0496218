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
  bool shareable() const override { return false; }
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
  void Open(size_t capacity, size_t peer_share, size_t quarantine_capacity) {
    MemorySource& source = *this;
    Executor& executor = *this;
    pool_.emplace(
        Pool::Config{64, capacity, peer_share, quarantine_capacity, 1, kTtl},
        source, executor,
        Pool::Hooks{[this] { return now_; }, [this] { changed_ = true; },
                    [this](const StagingMemory&) { ++left_; }});
  }

  // Waits for the background, if that helps.
  absl::StatusOr<Lease> Take(uint64_t peer = 1) {
    absl::StatusOr<Lease> lease = pool_->Acquire(domain_, peer);
    if (!lease.ok() || *lease) return lease;
    RunBackground();
    return pool_->Acquire(domain_, peer);
  }
  void Lose(int buffers, uint64_t peer = 1) {
    while (buffers-- > 0) ASSERT_TRUE(Take(peer).value());
  }
  void Pass(Duration time) {
    now_ += time;
    pool_->Expire();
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
      size_t /*bytes*/, bool /*shareable*/) override {
    return made_.emplace_back(std::make_shared<FakeMemory>());
  }
  absl::StatusOr<std::shared_ptr<StagingMemory>> MapShared(
      const UniqueFd& /*memfd*/) override {
    return Error(KVF_UNSUPPORTED, "a pool maps nothing");
  }
  void Offload(Task work, Task then) override {
    background_.push_back(std::move(work));
    if (then != nullptr) background_.push_back(std::move(then));
  }
};

TEST_F(PoolTest, MakesBuffersOffTheLoopAndReusesRecycledOnes) {
  Open(4, 4, 4);
  EXPECT_FALSE(pool_->Acquire(domain_, 1).value());
  EXPECT_TRUE(made_.empty());
  RunBackground();
  EXPECT_TRUE(changed_);
  for (int i = 0; i < 100; ++i) Take().value().Recycle();
  EXPECT_EQ(made_.size(), 1);
  EXPECT_EQ(pool_->ever_quarantined(), 0);
}

TEST_F(PoolTest, HoldsEachPeerToItsShareAndAllToTheCapacity) {
  Open(3, 2, 3);
  Lease held[] = {Take(1).value(), Take(1).value()};
  EXPECT_FALSE(Take(1).value());
  const Lease other = Take(2).value();
  EXPECT_TRUE(other);
  EXPECT_FALSE(Take(3).value());
  changed_ = false;
  held[0].Recycle();
  EXPECT_TRUE(changed_);
  EXPECT_TRUE(Take(3).value());
}

TEST_F(PoolTest, QuarantinesAForgottenOrOverwrittenLeaseAndRefills) {
  Open(1, 1, 4);
  Lose(1);
  RunBackground();
  EXPECT_EQ(pool_->allocated(), 1);
  Lease lease = Take().value();
  EXPECT_EQ(lease.buffer()->id(), 2);
  lease = Lease();
  EXPECT_EQ(pool_->quarantined(), 2);
}

TEST_F(PoolTest, DropsAQuarantinedBufferAtItsTtlAndNeverReusesIt) {
  Open(1, 1, 2);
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
  EXPECT_EQ(pool_->next_expiry(), kNever);
  EXPECT_EQ(Take().value().buffer()->id(), 2);
}

TEST_F(PoolTest, DeregistersADroppedBufferOnlyOnceTheTransportLetsGo) {
  Open(1, 1, 2);
  std::shared_ptr<Buffer> in_transport = Take().value().buffer();
  Pass(kTtl);
  EXPECT_TRUE(made_[0]->condemned);
  EXPECT_TRUE(domain_->registered.contains(1));
  in_transport = nullptr;
  EXPECT_FALSE(domain_->registered.contains(1));
}

TEST_F(PoolTest, ShrinksAtQuarantinesCapThenFailsThenRecoversAlone) {
  Open(2, 2, 2);
  for (const uint64_t peer : {1, 2, 3}) Lose(1, peer);
  EXPECT_EQ(pool_->capacity(), 1);
  Lose(1, 4);
  EXPECT_TRUE(Fails(Take(5), KVF_RESOURCE_EXHAUSTED, "all staging"));
  RunBackground();
  EXPECT_EQ(made_.size(), 4);

  changed_ = false;
  Pass(kTtl);
  EXPECT_TRUE(changed_);
  EXPECT_EQ(pool_->capacity(), 2);
  EXPECT_TRUE(Take(5).value());
}

TEST_F(PoolTest, CutsOffASickPeerBeforeTheOthersLoseAnything) {
  Open(8, 2, 8);
  Lose(6);
  EXPECT_TRUE(Fails(Take(1), KVF_RESOURCE_EXHAUSTED, "this peer's share"));
  EXPECT_EQ(pool_->capacity(), 8);
  EXPECT_TRUE(Take(2).value());
  Pass(kTtl);
  EXPECT_TRUE(Take(1).value());
}

TEST_F(PoolTest, GivesAnIdleBuffersRoomToAnotherDomain) {
  Open(1, 1, 1);
  Take().value().Recycle();
  const auto first = std::exchange(domain_, std::make_shared<FakeDomain>());
  EXPECT_EQ(Take().value().buffer()->domain(), domain_);
  EXPECT_TRUE(first->registered.empty());
}

TEST_F(PoolTest, FreesAClosedDomainsBuffersAsTheyComeBack) {
  Open(2, 2, 2);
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
  Open(2, 2, 2);
  domain_->failure = Error(KVF_RESOURCE_EXHAUSTED, "ulimit -l");
  EXPECT_TRUE(Fails(Take(), KVF_RESOURCE_EXHAUSTED, "ulimit -l"));
  domain_->failure = absl::OkStatus();
  Pass(seconds(5));
  EXPECT_TRUE(Take().value());
}

TEST_F(PoolTest, CondemnsWhatIsStillQuarantinedAsItCloses) {
  Open(1, 1, 1);
  Lose(1);
  pool_.reset();
  EXPECT_TRUE(made_[0]->condemned);
}

}  // namespace
}  // namespace kvf
