#ifndef KVFERRY_TRANSFER_AGENT_WRITE_GRANT_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_GRANT_H_

#include <cstdint>
#include <memory>
#include <string>

#include "transfer/agent/loop/planner.h"
#include "transfer/agent/telemetry/outcome.h"
#include "transfer/plan/granted_ranges.h"
#include "transfer/protocol/messages.h"
#include "transfer/staging/copy_engine.h"

namespace kvf {

struct IncomingWrite {
  Incarnation peer = 0;
  TransferId transfer = 0;
  uint64_t bytes = 0;
  uint64_t notice_bytes = 0;
  bool extends_read = false;  // It begins no new work.
};

// Whoever opened a grant. It is called on the loop thread until the grant has
// closed, and from the first two calls it must not call the engine.
class GrantOwner {
 public:
  virtual ~GrantOwner() = default;

  // May refuse a write as it is announced.
  virtual absl::Status Admit(const IncomingWrite& write) = 0;
  // Says where a labelled write lands, or what a labelled read takes. `label`
  // is the peer's, and unchecked.
  virtual absl::StatusOr<ListJob> Resolve(const IncomingWrite& write,
                                          std::string_view label) = 0;
  // Once for each admitted write. The outcome's aux is its notice.
  virtual void OnWriteEnded(const IncomingWrite& write, Outcome outcome) = 0;
  // The grant's fence has fired, or failed.
  virtual void OnReady(const absl::Status& /*status*/) {}
};

// What a grant lets peers do.
struct Access {
  bool write = true;
  bool read = false;
};

struct GrantTerms {
  GrantOwner* owner = nullptr;
  // Where descriptors may point. Without one, only labels are accepted.
  std::shared_ptr<const GrantedRanges> ranges;
  // Nothing lands, or is read, before this has fired. Optional.
  std::shared_ptr<Fence> ready;
  std::string name;  // For the timeline.
  Access access;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_GRANT_H_
