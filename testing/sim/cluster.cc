#include "testing/sim/cluster.h"

namespace kvf::sim {

// The ranks go in no useful order, so their fakes must not call each other.
Cluster::~Cluster() {
  world_.fabric.closing = true;
  for (const auto& node : lives_) node->life().dead = true;
  world_.schedule.Clear();
}

void Cluster::AddGroup(uint32_t ranks, size_t scratch_bytes) {
  Schedule& schedule = world_.schedule;
  const bool sharded = ranks > 1 && schedule.OneIn(3);
  const bool pipelined = !sharded && schedule.OneIn(3);
  if (sharded) ranks += schedule.Below(2);
  RankShape shape{.instance = schedule.OneIn(2)
                                  ? ""
                                  : absl::StrCat("group ", groups_.size()),
                  .tp_size = pipelined || sharded ? 1 : ranks,
                  .pp_size = pipelined ? ranks : 1,
                  .block_tokens = 2 + schedule.Below(3),
                  .head_major = schedule.OneIn(2),
                  .replicated = ranks > 1 && !pipelined && schedule.OneIn(3),
                  .scratch_bytes = scratch_bytes};
  if (sharded) {
    shape.cp_size = ranks;
    shape.cp_interleave = schedule.OneIn(4)
                              ? KVF_CP_CONTIGUOUS
                              : 1 + schedule.Below(schedule.OneIn(2) ? 1 : 7);
    shape.replicated = false;
  }
  Group& group = groups_.emplace_back();
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    (sharded     ? shape.cp_rank
     : pipelined ? shape.pp_rank
                 : shape.tp_rank) = rank;
    shape.address = absl::StrCat("host", schedule.Below(groups_.size()), ":",
                                 ranks_.size());
    group.push_back(ranks_.size());
    ranks_.push_back(
        lives_.emplace_back(std::make_unique<Node>(world_, shape)).get());
  }
}

void Cluster::Restart(size_t number) {
  Node& old = rank(number);
  ranks_[number] =
      lives_.emplace_back(std::make_unique<Node>(world_, old.shape())).get();
  rank(number).life().stormy = old.life().stormy;
}

}  // namespace kvf::sim
