#ifndef KVFERRY_TRANSFER_AGENT_DRAIN_H_
#define KVFERRY_TRANSFER_AGENT_DRAIN_H_

#include "transfer/agent/engine.h"

namespace kvf {

// An agent's way from taking work to having nothing that a close would lose.
// Its owner refuses the new work. Loop thread only.
class Drain {
 public:
  explicit Drain(Engine& engine)
      : engine_(engine), wake_(engine.reactor(), [] {}) {}

  // Returns false if it had begun already.
  bool Begin();
  bool begun() const { return !refusal_.ok(); }
  // What new work fails with. OK until it has begun.
  const absl::Status& refusal() const { return refusal_; }
  // To be asked at each turn of the loop, once the owner has no work left.
  // Returns whether every write has settled, and the peers have heard so or
  // have been silent for `peer_timeout`.
  bool Settle();

 private:
  Engine& engine_;
  absl::Status refusal_;
  Time farewells_end_ = kNever;  // Until they have begun.
  Reactor::Timer wake_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_DRAIN_H_
