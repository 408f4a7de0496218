#ifndef KVFERRY_ABI_AGENT_RESOURCES_H_
#define KVFERRY_ABI_AGENT_RESOURCES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "abi/node.h"
#include "abi/op.h"
#include "transfer/agent/drain.h"
#include "transfer/agent/write/standing_grant.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// What callers have opened on a bare agent, and which work uses which of it, so
// that a release can stop that work and wait for it. Regions, peers, grants and
// scopes go by their handles. Loop thread only.
class AgentResources final : public NodeService {
 public:
  // Stands for the inbox where a grant's handle would. No handle is 0.
  static constexpr uint64_t kInbox = 0;

  explicit AgentResources(Engine& engine);

  void AddRegion(uint64_t region) { regions_.insert(region); }
  absl::Status AddPeer(uint64_t peer, std::string_view info);
  absl::Status OpenGrant(uint64_t grant, const Token& token,
                         std::shared_ptr<const GrantedRanges> ranges,
                         std::shared_ptr<Fence> ready, Access access);
  absl::Status OpenScope(uint64_t scope, uint64_t number);
  // Null if it is closed or closing.
  StandingGrant* FindGrant(uint64_t grant);
  // `regions` are this side's. A request may have failed by the return.
  Op::Controls Start(uint64_t peer, std::vector<uint64_t> regions,
                     WriteRequest request);
  Op::Controls Start(uint64_t peer, std::vector<uint64_t> regions,
                     ReadRequest request);

  // Ends the region, peer, grant or scope, and all that uses it. `released`
  // runs when none of that can touch memory any more.
  void Release(uint64_t handle, Task released);
  kvf_stats Stats() const override;
  void BeginDrain() override;
  bool SettleDrain() override { return transfers_.empty() && drain_.Settle(); }
  void Shutdown(const absl::Status& cause) override;

 private:
  // A release that waits for some grants, writes and reads to end.
  struct Waiter {
    Task released;
    size_t awaited = 1;
  };
  using Waiters = std::vector<std::shared_ptr<Waiter>>;

  struct Grant {
    std::unique_ptr<StandingGrant> grant;
    Waiters waiters;
    bool closing = false;
  };
  // A write or a read.
  struct Transfer {
    std::function<void(const absl::Status&)> cancel;
    std::vector<uint64_t> uses;
    Waiters waiters;
  };

  // `start` begins the request with the peer, and returns its controls.
  template <typename Request, typename Starter>
  Op::Controls Track(uint64_t peer, std::vector<uint64_t> regions,
                     Request request, Starter start);
  static void CountDown(const Waiters& waiters);
  absl::Status CheckRegions(const std::vector<uint64_t>& regions) const;
  void CloseGrant(uint64_t handle, Grant& grant, const absl::Status& cause);

  Engine& engine_;
  HashSet<uint64_t> regions_;
  std::map<uint64_t, std::unique_ptr<Peer::Hold>> peers_;
  std::map<uint64_t, Grant> grants_;
  HashMap<uint64_t, uint64_t> scope_numbers_;
  std::map<uint64_t, Transfer> transfers_;
  uint64_t last_transfer_ = 0;
  Drain drain_;
  absl::Status closed_;
};

}  // namespace kvf

#endif  // KVFERRY_ABI_AGENT_RESOURCES_H_
