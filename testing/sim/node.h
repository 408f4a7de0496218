#ifndef KVFERRY_TESTING_SIM_NODE_H_
#define KVFERRY_TESTING_SIM_NODE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "orchestration/session/transceiver.h"
#include "testing/sim/fake_copy_engine.h"
#include "testing/sim/shadow.h"
#include "testing/sim/world.h"

namespace kvf::sim {

// The model that every rank serves, in bytes.
inline constexpr uint32_t kLayers = 2;
inline constexpr uint32_t kHeads = 2;
inline constexpr uint32_t kDim = 8;
inline constexpr uint64_t kCacheTokens = 192;

struct RankShape {
  std::string address;
  std::string instance;
  uint32_t tp_rank = 0;
  uint32_t tp_size = 1;
  uint32_t pp_rank = 0;
  uint32_t pp_size = 1;
  uint32_t cp_rank = 0;
  uint32_t cp_size = 1;
  uint64_t cp_interleave = 1;
  uint64_t block_tokens = 0;
  bool head_major = false;
  // All ranks of its group hold every head.
  bool replicated = false;
  // After the cache, for the sources and destinations of plain writes.
  size_t scratch_bytes = 16 << 10;

  Range layers() const {
    return {pp_rank * kLayers / pp_size, (pp_rank + 1) * kLayers / pp_size};
  }
  Range heads() const {
    return replicated ? Range{0, kHeads}
                      : Range{tp_rank * kHeads / tp_size,
                              (tp_rank + 1) * kHeads / tp_size};
  }
  // Whether it holds that token of a request of `tokens`.
  bool Holds(uint64_t token, uint64_t tokens) const;
  // How many of the earlier ones it holds.
  uint64_t SlotOf(uint64_t token, uint64_t tokens) const;
  // Where a row of kDim bytes lies. It shares nothing with the planner.
  size_t RowAt(uint64_t layer, uint64_t kv, uint64_t block, uint64_t slot,
               uint64_t head) const;
};

// One life of one rank: the real engine and transceiver, over the fakes.
class Node final : private Executor {
 public:
  Node(World& world, RankShape shape);

  const RankShape& shape() const { return shape_; }
  Life& life() { return life_; }
  Shadow& shadow() { return shadow_; }
  const std::shared_ptr<const Cache>& cache() const { return cache_; }
  Engine& engine() { return *engine_; }
  Transceiver& transceiver() { return *transceiver_; }
  // One for each of its devices.
  const std::vector<FakeBackend*>& backends() const { return backends_; }
  FakePlane& plane() { return plane_; }
  // Where in the shadow those bytes begin.
  size_t TakeScratch(size_t bytes);
  std::shared_ptr<Fence> MaybeFence();

  // Runs `task` on the node's loop, once it is not frozen, unless it has died.
  void Post(Task task);
  void Freeze(Duration duration);
  // Drains, and closes if that outlasts `patience`. The moment that nothing is
  // left, it dies without a word and calls `exited`.
  void Retire(Duration patience, Task exited);
  Time born() const { return born_; }
  bool draining() const { return exited_ != nullptr; }
  bool closed() const { return closed_; }
  // An op that is due at `deadline` must have reported by then.
  Time LatestOutcome(Time deadline) const;
  // Once the world has come to rest.
  void CheckAtRest(bool quarantine_allowed);

 private:
  static constexpr size_t kCacheBytes =
      size_t{kLayers} * 2 * kCacheTokens * kHeads * kDim;

  void Offload(Task work, Task then) override;
  Cache DescribeCache();
  void WakeAt(Time when);
  void Step();

  World& world_;
  RankShape shape_;
  Life life_;
  Time born_ = world_.schedule.now();
  Task exited_;
  bool closed_ = false;
  Duration frozen_for_{};
  Shadow shadow_;
  FakeCopyEngine copy_engine_;
  FakePlane plane_;
  ScarceMemory memory_;
  std::shared_ptr<const Cache> cache_;
  size_t scratch_taken_ = 0;
  std::vector<FakeBackend*> backends_;
  std::vector<Task> posted_;
  Time wake_at_ = kNever;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Transceiver> transceiver_;
};

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_NODE_H_
