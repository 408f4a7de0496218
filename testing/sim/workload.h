#ifndef KVFERRY_TESTING_SIM_WORKLOAD_H_
#define KVFERRY_TESTING_SIM_WORKLOAD_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "testing/sim/cluster.h"

namespace kvf::sim {

// Something that callers do, with its own account of what must come of it.
class Workload {
 public:
  virtual ~Workload() = default;

  // Once the world has come to rest.
  virtual void CheckAtRest() = 0;
};
using Workloads = std::vector<std::unique_ptr<Workload>>;

inline bool HaveFeature(Node& one, Node& other, Feature feature) {
  return (Features::FromNames(one.engine().identity().info.features) &
          Features::FromNames(other.engine().identity().info.features))
      .Has(feature);
}

inline bool CannotMeet(Node& one, Node& other) {
  return (one.shape().cp_size > 1 || other.shape().cp_size > 1) &&
         !HaveFeature(one, other, Feature::kContextParallel);
}

struct RequestPlan {
  Group senders;
  Group receivers;
  Group rivals;  // Another group that asks for the same id, if any.
  // It uses the cache's `slot`th stretch of kRequestTokens.
  uint64_t slot = 0;
  Duration delay{};
  // No fault touches its ranks, so only its own callers may make it fail.
  bool healthy = false;
  // Its callers may cancel it, cut it short, or never offer it.
  bool disturbed = false;
  // Its receivers come late, and name the lives that made the offer.
  bool ticketed = false;
  // Its ranks may drain, close and be replaced, but meet no fault.
  bool in_rollout = false;
};

// A request from one group to another: whole or in slices, in any order.
inline constexpr uint64_t kRequestTokens = 24;
std::unique_ptr<Workload> StartRequest(Cluster& cluster, RequestPlan plan);

struct SharingPlan {
  Group givers;
  std::vector<Group> takers;
  uint64_t slot = 0;  // As in RequestPlan.
  Group stormy;       // The ranks that a fault may touch.
};

// One send for all the groups, which come at any time. Some of them quit.
std::unique_ptr<Workload> StartFanOut(Cluster& cluster, SharingPlan plan);
// An offer that each rank pulls a few times, whole or in part. It may be
// withdrawn, or its lease may end, under them.
std::unique_ptr<Workload> StartOffers(Cluster& cluster, SharingPlan plan);

struct RewritePlan {
  size_t from = 0;
  size_t to = 0;
  size_t bytes = 0;
  Duration timeout{};  // Of each write.
  bool healthy = false;
  bool disturbed = false;
};

// Plain writes over the same spans of a standing grant, each begun as the last
// one ends, until the grant closes. Each may have a scope, which is fenced.
std::unique_ptr<Workload> StartRewrites(Cluster& cluster,
                                        const RewritePlan& plan);

struct ReadPlan {
  size_t owner = 0;
  size_t reader = 0;
  size_t bytes = 0;    // At most.
  Duration timeout{};  // Of each read.
  bool healthy = false;
};

// A few reads at once from one grant, which may close under them. Some are
// cancelled, cut short or extended.
std::unique_ptr<Workload> StartReads(Cluster& cluster, const ReadPlan& plan);

struct MessagePlan {
  size_t from = 0;
  size_t to = 0;  // Only one workload may open a rank's inbox.
  Duration timeout{};
  bool healthy = false;
};

// A few messages at once, short and long, to an inbox that is claimed later.
std::unique_ptr<Workload> StartMessages(Cluster& cluster,
                                        const MessagePlan& plan);

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_WORKLOAD_H_
