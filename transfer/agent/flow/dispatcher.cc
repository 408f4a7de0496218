#include "transfer/agent/flow/dispatcher.h"

#include <algorithm>

namespace kvf {

Dispatcher::Flow::Flow(Dispatcher& dispatcher, Client& client,
                       const FlowSpec& spec)
    : dispatcher_(dispatcher),
      supply_(spec.supply),
      id_(dispatcher.policy_.AddFlow(spec)) {
  dispatcher_.clients_[id_] = &client;
}

Dispatcher::Flow::~Flow() {
  dispatcher_.clients_.erase(id_);
  dispatcher_.policy_.RemoveFlow(id_);
  dispatcher_.Wake();
}

bool Dispatcher::Flow::RequestAdmission() {
  if (dispatcher_.policy_.RequestAdmission(id_)) return true;
  dispatcher_.Wake();
  return false;
}

void Dispatcher::Flow::SetWaiting(bool waiting) {
  if (dispatcher_.policy_.SetWaiting(id_, waiting)) dispatcher_.Wake();
}

absl::StatusOr<Lease> Dispatcher::Flow::Acquire(
    const std::shared_ptr<BufferDomain>& domain) {
  return dispatcher_.PoolOf(supply_)->Acquire(
      domain, dispatcher_.policy_.PeerHasMoving(id_));
}

void Dispatcher::Flow::NoteTaken() {
  dispatcher_.policy_.NoteTaken(id_, dispatcher_.reactor_.now());
}

void Dispatcher::Flow::NoteReturned() {
  dispatcher_.policy_.NoteReturned(id_, dispatcher_.reactor_.now());
  dispatcher_.Wake();
}

Dispatcher::Dispatcher(const FlowLimits& limits, Reactor& reactor,
                       StagingPools& pools)
    : policy_(limits),
      reactor_(reactor),
      pools_(pools),
      timer_(reactor, [this] { Wake(); }) {}

absl::StatusOr<Lease> Dispatcher::AcquireControlBuffer(
    Incarnation peer, size_t held,
    const std::shared_ptr<BufferDomain>& domain) {
  Pool& pool = pools_.control_send();
  if (!policy_.MayTakeControlBuffer(peer, held, pool.in_use(), reactor_.now()))
    return Lease();
  return pool.Acquire(domain);
}

bool Dispatcher::Run() {
  if (!due_) return false;
  while (const std::optional<FlowId> id = policy_.AdmitNext())
    clients_.at(*id)->OnAdmitted();
  for (const Supply supply :
       {Supply::kCredit, Supply::kSendBuffer, Supply::kInPlace})
    Deal(supply);
  // Dealing may itself hand a buffer back, which is no reason to deal again.
  due_ = false;
  timer_.SetNoLaterThan(policy_.next_change());
  return true;
}

Pool* Dispatcher::PoolOf(Supply supply) {
  if (supply == Supply::kInPlace) return nullptr;
  return supply == Supply::kCredit ? &pools_.receive() : &pools_.send();
}

void Dispatcher::Deal(Supply supply) {
  const Time now = reactor_.now();
  const size_t stalled = policy_.BeginRound(supply, now);
  Pool* pool = PoolOf(supply);
  if (pool != nullptr) pool->ReplaceStalled(stalled);
  // A buffer is kept for each flow that had its turn and could not take it.
  for (size_t kept = 0;;) {
    // A pool with no capacity left has an error for everyone who waits.
    const size_t free = pool == nullptr || pool->capacity() == 0
                            ? limits().buffers
                            : pool->available();
    const std::optional<FlowId> id =
        policy_.NextToServe(supply, free - std::min(free, kept), now);
    if (!id) return;
    if (clients_.at(*id)->TakeBuffer()) continue;
    policy_.Skip(*id);
    ++kept;
  }
}

}  // namespace kvf
