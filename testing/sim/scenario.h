#ifndef KVFERRY_TESTING_SIM_SCENARIO_H_
#define KVFERRY_TESTING_SIM_SCENARIO_H_

#include <cstdint>
#include <vector>

#include "testing/sim/workload.h"

namespace kvf::sim {

// What happens in one run, and which work must survive it.
//
// A small world begins with a *storm*: work everywhere, while some ranks fail
// in every way. Then a random set of groups is healed. A *siege* follows: the
// other ranks freeze or die in mid-transfer with the healed ones, whose own
// work must succeed within kPatience. A fleet meets only sieges, one wave after
// another. In some worlds only the links fail, and all work must succeed.
// In a *rollout* nothing fails, but ranks drain and are replaced.
class Scenario {
 public:
  // If `all_stormy`, no rank is spared the storm.
  Scenario(Cluster& cluster, bool all_stormy);

  void CheckAtRest();

 private:
  void PlanSmallWorld(bool all_stormy);
  void PlanFleet();
  void PlanRotation();
  void StartRollout();
  void Replace(size_t rank, Duration patience);
  void StartStorm();
  SharingPlan PlanSharing();
  void Strike(size_t rank);
  void StrikeLink(size_t rank, bool may_be_silent);
  void RoughenLinks();
  void Heal();
  void Besiege(const std::vector<Group>& healthy,
               const std::vector<size_t>& victims);
  void StartHealthyWork(const Group& one, const Group& other);

  bool IsHealthy(const Group& group) const;
  template <typename Item>
  const Item& AnyOf(const std::vector<Item>& items) {
    return items[schedule_.Below(items.size())];
  }

  Cluster& cluster_;
  World& world_;
  Schedule& schedule_;
  Workloads workloads_;
  uint64_t slots_used_ = 0;
  bool rolls_out_ = false;
};

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_SCENARIO_H_
