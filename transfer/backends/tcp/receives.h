#ifndef KVFERRY_TRANSFER_BACKENDS_TCP_RECEIVES_H_
#define KVFERRY_TRANSFER_BACKENDS_TCP_RECEIVES_H_

#include <deque>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "transfer/backends/control_receives.h"

namespace kvf::tcp {

// The receives that no message has matched yet.
class Receives {
 public:
  struct Posted {
    OpId op;
    BackendBuffer buffer;
  };

  explicit Receives(EventQueue& events) : events_(events), control_(events) {}

  EventQueue& events() const { return events_; }

  void Post(uint64_t tag, BackendBuffer buffer, OpId op);
  void Cancel(OpId op);
  // The caller completes it.
  std::optional<Posted> Match(uint64_t tag);

  void DeliverControl(std::span<const std::byte> message);
  void RefuseControl();
  // Control messages wait for a receive, so no more should be read.
  bool backed_up() const { return !waiting_.empty(); }

 private:
  EventQueue& events_;
  ControlReceives control_;
  std::deque<std::vector<std::byte>> waiting_;
  std::unordered_map<uint64_t, Posted> by_tag_;
};

}  // namespace kvf::tcp

#endif  // KVFERRY_TRANSFER_BACKENDS_TCP_RECEIVES_H_
