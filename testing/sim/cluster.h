#ifndef KVFERRY_TESTING_SIM_CLUSTER_H_
#define KVFERRY_TESTING_SIM_CLUSTER_H_

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "testing/sim/node.h"

namespace kvf::sim {

// The ranks that serve one copy of the model together, by their numbers.
using Group = std::vector<size_t>;

// The ranks of one run, through all their lives.
class Cluster {
 public:
  explicit Cluster(World& world) : world_(world) {}
  ~Cluster();

  World& world() const { return world_; }
  const std::vector<Group>& groups() const { return groups_; }
  size_t ranks() const { return ranks_.size(); }
  // Its present life: a restart replaces it.
  Node& rank(size_t number) const { return *ranks_[number]; }
  const std::vector<std::unique_ptr<Node>>& lives() const { return lives_; }
  std::map<kvf_code, uint64_t>& outcomes() { return outcomes_; }

  // Of any layout, on any hosts. One that shares out tokens may have a rank
  // more.
  void AddGroup(uint32_t ranks,
                size_t scratch_bytes = RankShape().scratch_bytes);
  void Restart(size_t number);

 private:
  World& world_;
  std::vector<Group> groups_;
  std::vector<Node*> ranks_;
  std::vector<std::unique_ptr<Node>> lives_;
  std::map<kvf_code, uint64_t> outcomes_;
};

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_CLUSTER_H_
