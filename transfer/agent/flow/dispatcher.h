#ifndef KVFERRY_TRANSFER_AGENT_FLOW_DISPATCHER_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_DISPATCHER_H_

#include <cstddef>
#include <memory>
#include <string>

#include "transfer/agent/flow/flow_policy.h"
#include "transfer/agent/flow/staging_pools.h"
#include "transfer/agent/loop/reactor.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// Carries out FlowPolicy's decisions: it tells the policy what writes and peers
// do, and calls the writes whose turn has come. Loop thread only.
class Dispatcher {
 public:
  // A write. It is called only from Run(), and is not destroyed during that.
  class Client {
   public:
    virtual ~Client() = default;
    virtual void OnAdmitted() = 0;
    // Takes a buffer, or else stops waiting. Returns false if neither can be
    // done yet, because the pool or the backend is not ready.
    virtual bool TakeBuffer() = 0;
  };

  // A write's standing with the policy, for as long as the write lives.
  class Flow {
   public:
    Flow(Dispatcher& dispatcher, Client& client, const FlowSpec& spec);
    Flow(const Flow&) = delete;
    Flow& operator=(const Flow&) = delete;
    ~Flow();

    // Returns true if it need not wait. Otherwise OnAdmitted() follows.
    bool RequestAdmission();
    void SetWaiting(bool waiting);
    // From inside TakeBuffer(). As Pool::Acquire.
    absl::StatusOr<Lease> Acquire(const std::shared_ptr<BufferDomain>& domain);
    bool IsCheapToAcquire(const std::shared_ptr<BufferDomain>& domain) const {
      return dispatcher_.PoolOf(supply_)->IsCheapToAcquire(domain);
    }
    void NoteTaken();
    void NoteReturned();

   private:
    Dispatcher& dispatcher_;
    Supply supply_;
    FlowId id_;
  };

  Dispatcher(const FlowLimits& limits, Reactor& reactor, StagingPools& pools);

  const FlowLimits& limits() const { return policy_.limits(); }

  // These are as in FlowPolicy.
  void AddPeer(Incarnation peer, const std::string& host, size_t slots,
               size_t rails) {
    policy_.AddPeer(peer, host, slots, rails, reactor_.now());
  }
  void RemovePeer(Incarnation peer) { policy_.RemovePeer(peer); }
  void Hear(Incarnation peer) { due_ |= policy_.Hear(peer, reactor_.now()); }
  absl::Status CheckRoomForIncoming(Incarnation peer) const {
    return policy_.CheckRoomForIncoming(peer);
  }

  // For a rail that holds `held` already. An empty lease means "not now".
  absl::StatusOr<Lease> AcquireControlBuffer(
      Incarnation peer, size_t held,
      const std::shared_ptr<BufferDomain>& domain);

  // A pool or a backend may have room that it did not have.
  void Wake() noexcept { due_ = true; }
  // Admits and serves whoever can be. Returns false if nothing had changed.
  bool Run();

 private:
  Pool* PoolOf(Supply supply);
  void Deal(Supply supply);

  FlowPolicy policy_;
  Reactor& reactor_;
  StagingPools& pools_;
  HashMap<FlowId, Client*> clients_;
  bool due_ = false;
  Reactor::Timer timer_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_DISPATCHER_H_
