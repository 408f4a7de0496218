#include "testing/sim/node.h"

#include <array>
#include <utility>

#include "transfer/base/check.h"

namespace kvf::sim {

bool RankShape::Holds(uint64_t token, uint64_t tokens) const {
  if (cp_interleave != KVF_CP_CONTIGUOUS)
    return token / cp_interleave % cp_size == cp_rank;
  // Each rank has as many blocks as dealing them in turn would give it.
  Range own;
  for (uint64_t block = 0; block * block_tokens < tokens; ++block) {
    own.begin += block % cp_size < cp_rank ? 1 : 0;
    own.end += block % cp_size <= cp_rank ? 1 : 0;
  }
  return own.Contains(token / block_tokens);
}

uint64_t RankShape::SlotOf(uint64_t token, uint64_t tokens) const {
  if (cp_size == 1) return token;
  uint64_t slot = 0;
  while (token-- > 0) slot += Holds(token, tokens) ? 1 : 0;
  return slot;
}

size_t RankShape::RowAt(uint64_t layer, uint64_t kv, uint64_t block,
                        uint64_t slot, uint64_t head) const {
  const uint64_t local_heads = heads().size();
  const uint64_t local_head = head - heads().begin;
  const uint64_t in_block = head_major ? local_head * block_tokens + slot
                                       : slot * local_heads + local_head;
  return (((layer * 2 + kv) * kCacheTokens + block * block_tokens) *
              local_heads +
          in_block) *
         kDim;
}

Node::Node(World& world, RankShape shape)
    : world_(world),
      shape_(std::move(shape)),
      life_{.wake =
                [this] {
                  WakeAt(world_.schedule.now() +
                         world_.schedule.UpTo(microseconds(100)));
                }},
      shadow_(world.schedule, kCacheBytes + shape_.scratch_bytes),
      copy_engine_(world.schedule, life_, shadow_),
      plane_(world.exchange, life_, shape_.address),
      memory_(world.memory, world.schedule, life_),
      cache_(std::make_shared<const Cache>(DescribeCache())) {
  Schedule& schedule = world.schedule;
  Engine::Config config = world.ChooseConfig(shape_.address, shape_.instance);
  if (shape_.cp_size > 1) config.features = Features::All();
  const bool has_rails = config.features.Has(Feature::kRails) &&
                         !world.weather.shared_staging && !schedule.OneIn(3);
  for (uint64_t devices = has_rails ? 2 + schedule.Below(2) : 1; devices > 0;
       --devices) {
    auto backend = std::make_unique<FakeBackend>(world.fabric, life_);
    const uint64_t network = backends_.empty() ? 0 : 1 + schedule.Below(3);
    backends_.push_back(backend.get());
    config.backends.push_back(
        {"fake", std::move(backend), network < 3 ? absl::StrCat(network) : ""});
  }
  const auto random = [&schedule](std::span<uint8_t> bytes) {
    for (uint8_t& byte : bytes) byte = schedule.Next();
  };
  Executor& executor = *this;
  engine_ = Engine::Create(std::move(config),
                           {memory_, executor, executor, random,
                            [&schedule] { return schedule.now(); }},
                           schedule.now())
                .value();
  engine_->AddCopyEngine({}, copy_engine_);
  transceiver_ =
      std::make_unique<Transceiver>(*engine_, plane_, cache_->layout());
  life_.wake();
}

size_t Node::TakeScratch(size_t bytes) {
  scratch_taken_ += bytes;
  KVF_CHECK(scratch_taken_ <= shape_.scratch_bytes);
  return kCacheBytes + scratch_taken_ - bytes;
}

std::shared_ptr<Fence> Node::MaybeFence() {
  return world_.schedule.OneIn(4) ? copy_engine_.MakeFence({}).value()
                                  : nullptr;
}

void Node::Post(Task task) {
  posted_.push_back(std::move(task));
  life_.wake();
}

void Node::Freeze(Duration duration) {
  life_.frozen_until =
      std::max(life_.frozen_until, world_.schedule.now() + duration);
  frozen_for_ += duration;
}

void Node::Retire(Duration patience, Task exited) {
  Post([this, exited = std::move(exited)]() mutable {
    exited_ = std::move(exited);
    transceiver_->BeginDrain();
  });
  world_.schedule.After(patience, [this] {
    Post([this] {
      closed_ = true;
      transceiver_->Shutdown(Error(KVF_CANCELLED, "closed"));
    });
  });
}

Time Node::LatestOutcome(Time deadline) const {
  return deadline + frozen_for_ + FakeCopyEngine::kLongestCopy +
         milliseconds(1);
}

void Node::CheckAtRest(bool quarantine_allowed) {
  if (life_.dead) return;
  const kvf_stats stats = transceiver_->Stats();
  Schedule& schedule = world_.schedule;
  schedule.Require(stats.live_writes + stats.live_sessions +
                           stats.orphaned_requests +
                           engine_->receiver().grants() ==
                       0,
                   "promise 5: work outlived its deadline");
  schedule.Require(!draining(), "promise 5: a drain never ended");
  schedule.Require(stats.tombstones + stats.quarantine_bytes + stats.peers == 0,
                   "promise 7: something never expired");
  schedule.Require(
      stats.staging_in_use_bytes == 0 &&
          stats.staging_capacity_bytes == engine_->options().staging_size,
      "promise 7: the pool is not whole");
  schedule.Require(quarantine_allowed ||
                       stats.buffers_quarantined + stats.links_retired == 0,
                   "with no fault, a buffer was quarantined or a link retired");
}

void Node::Offload(Task work, Task then) {
  world_.schedule.Soon(
      [this, work = std::move(work), then = std::move(then)]() mutable {
        work();
        if (then != nullptr) Post(std::move(then));
      });
}

Cache Node::DescribeCache() {
  const auto tokens = static_cast<int64_t>(shape_.block_tokens);
  const auto heads = static_cast<int64_t>(shape_.heads().size());
  const std::array<int64_t, 5> extents = {
      2, static_cast<int64_t>(kCacheTokens) / tokens,
      shape_.head_major ? heads : tokens, shape_.head_major ? tokens : heads,
      kDim};
  std::vector<kvf_tensor> tensors;
  for (uint32_t layer = shape_.layers().begin; layer < shape_.layers().end;
       ++layer) {
    tensors.push_back(
        {.data = shadow_.data() +
                 shape_.RowAt(layer, 0, 0, 0, shape_.heads().begin),
         .layer = layer,
         .axes = shape_.head_major ? "kv block head token dim"
                                   : "kv block token head dim",
         .axis_count = extents.size(),
         .extents = extents.data()});
  }
  const kvf_group group{.element_size = 1,
                        .tensors = tensors.data(),
                        .tensor_count = tensors.size(),
                        .total_heads = kHeads};
  return Cache::From({.groups = &group,
                      .group_count = 1,
                      .tp_rank = shape_.tp_rank,
                      .tp_size = shape_.tp_size,
                      .pp_rank = shape_.pp_rank,
                      .pp_size = shape_.pp_size,
                      .cp_rank = shape_.cp_rank,
                      .cp_size = shape_.cp_size,
                      .cp_interleave = shape_.cp_interleave})
      .value();
}

void Node::WakeAt(Time when) {
  when = std::max(when, world_.schedule.now());
  if (life_.dead || when >= wake_at_) return;
  wake_at_ = when;
  world_.schedule.At(when, [this, when] {
    if (when == wake_at_) Step();
  });
}

void Node::Step() {
  Schedule& schedule = world_.schedule;
  wake_at_ = kNever;
  if (life_.dead || schedule.now() < life_.frozen_until)
    return WakeAt(life_.frozen_until);
  engine_->reactor().AdvanceTo(schedule.now());
  for (Task& task : std::exchange(posted_, {})) task();
  transceiver_->Poll();
  int rounds = 0;
  bool exits = false;
  do {
    exits = draining() && transceiver_->SettleDrain();
  } while (!exits && engine_->Step(schedule.now(), true) && ++rounds < 1000);
  schedule.Require(rounds < 1000, "promise 8: the loop spins");

  const Options& options = engine_->options();
  const kvf_stats stats = engine_->Stats();
  schedule.Require(
      stats.staging_allocated_bytes <= options.staging_size &&
          stats.staging_allocated_bytes + stats.quarantine_bytes <=
              options.staging_size + options.quarantine_size.value_or(0),
      "promise 7: staging and quarantine are over their caps");
  if (!exits) return WakeAt(engine_->reactor().next_due());
  life_.dead = true;
  exited_();
}

}  // namespace kvf::sim
