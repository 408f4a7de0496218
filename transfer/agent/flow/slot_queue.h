#ifndef KVFERRY_TRANSFER_AGENT_FLOW_SLOT_QUEUE_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_SLOT_QUEUE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <set>

#include "transfer/agent/flow/flow.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// FlowPolicy's account of one peer's slots. A write holds a slot from its
// announcement to its end, and the protocol allows only so many at once.
//
// Each kind of write has slots of its own, so that one that lasts long never
// holds up one that would not. Within a kind, waiting sessions take turns.
class SlotQueue {
 public:
  explicit SlotQueue(size_t slots);

  void Add(FlowId id, const FlowSpec& spec);
  // Whether it waits, has its slot, or was never added.
  void Remove(FlowId id) noexcept;
  // Gives a slot to the flow whose turn it is.
  std::optional<FlowId> AdmitNext();

 private:
  enum Kind : uint8_t { kSmall, kLarge, kLowPriority, kCapped, kKinds };

  // A session, or else the one flow of a plain write.
  using SessionKey = std::pair<uint64_t, FlowId>;

  struct Session {
    SessionKey key;
    std::set<FlowId> waiting;
    size_t admitted = 0;
    bool in_line = false;
  };
  using Sessions = std::list<Session>;

  struct Group {
    size_t free_slots = 0;
    size_t most_for_a_session = SIZE_MAX;
    Sessions line;  // Those that may have a slot, in turn.
    Sessions aside;
    std::map<SessionKey, Sessions::iterator> sessions;
  };
  struct Place {
    Kind kind;
    Sessions::iterator session;
  };

  static Kind KindOf(const FlowSpec& spec);
  static void Requeue(Group& group, Sessions::iterator session) noexcept;

  std::array<Group, kKinds> groups_;
  HashMap<FlowId, Place> flows_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_SLOT_QUEUE_H_
