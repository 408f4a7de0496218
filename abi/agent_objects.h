#ifndef KVFERRY_ABI_AGENT_OBJECTS_H_
#define KVFERRY_ABI_AGENT_OBJECTS_H_

// What stands behind the handles of an agent and its children.

#include <memory>
#include <set>
#include <shared_mutex>
#include <utility>

#include "abi/agent_resources.h"
#include "abi/handles.h"
#include "absl/functional/function_ref.h"

namespace kvf {

struct AgentObject {
  static constexpr HandleKind kKind = HandleKind::kAgent;

  std::shared_ptr<Node> node;
  AgentResources* resources =
      nullptr;  // The agent's service, so for its loop only.

  std::shared_mutex mutex;
  RegionTable regions;
  std::set<std::pair<HandleKind, uint64_t>> children;
  bool closed = false;
};

template <HandleKind kind>
struct Child {
  static constexpr HandleKind kKind = kind;

  std::shared_ptr<AgentObject> parent;
  std::shared_ptr<const GrantedRanges> ranges;  // Of a grant.
};
using RegionObject = Child<HandleKind::kRegion>;
using PeerObject = Child<HandleKind::kPeer>;
using GrantObject = Child<HandleKind::kGrant>;
using ScopeObject = Child<HandleKind::kScope>;

// Checks the `used` parts of some regions. A region that is writable throughout
// is looked at only once.
absl::Status CheckWritable(AgentObject& parent, const RegionTable& regions,
                           kvf_memory memory,
                           absl::FunctionRef<std::vector<Extent>()> used);

template <typename Object>
void Disown(AgentObject& parent, uint64_t id) {
  Withdraw<Object>(id).IgnoreError();
  const std::lock_guard lock(parent.mutex);
  parent.children.erase({Object::kKind, id});
  parent.regions.erase(id);
}

// The child's handle goes when its agent closes.
template <typename Object>
absl::StatusOr<uint64_t> PublishChild(Object object) {
  AgentObject& parent = *object.parent;
  const auto child = std::make_shared<Object>(std::move(object));
  const std::lock_guard lock(parent.mutex);
  if (parent.closed) return Agent::Closed();
  const uint64_t id = Publish(child);
  parent.children.emplace(Object::kKind, id);
  return id;
}

}  // namespace kvf

#endif  // KVFERRY_ABI_AGENT_OBJECTS_H_
