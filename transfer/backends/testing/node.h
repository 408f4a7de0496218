#ifndef KVFERRY_TRANSFER_BACKENDS_TESTING_NODE_H_
#define KVFERRY_TRANSFER_BACKENDS_TESTING_NODE_H_

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "transfer/agent/port/backend_callers.h"
#include "transfer/backends/backend.h"
#include "transfer/backends/mapping.h"
#include "transfer/base/time.h"

namespace kvf::testing {

// Ends the process if `status` is an error.
void MustBeOk(const absl::Status& status);
template <typename T>
T Must(absl::StatusOr<T> result) {
  MustBeOk(result.status());
  return *std::move(result);
}

// A real backend, driven as the agent drives it, with what it has reported.
class Node {
 public:
  static constexpr int kControlReceives = 32;

  explicit Node(const std::string& name, const BackendConfig& config = {},
                int control_receives = kControlReceives);

  Backend* operator->() { return backend_.get(); }
  EndpointId Connect(const std::string& address) {
    return Must(backend_->Connect(address));
  }

  // Memory that lasts as long as the node.
  std::byte* Keep(size_t size, int memfd = -1);
  BackendBuffer Allocate(size_t size);
  BackendBuffer Copy(std::string_view bytes);

  OpId NewOp() { return ++last_op_; }
  // A refusal is recorded as the op's completion.
  OpId Send(EndpointId endpoint, uint64_t tag, BackendBuffer buffer);
  OpId Say(EndpointId endpoint, std::string_view text) {
    return Send(endpoint, kControlTag, Copy(text));
  }
  OpId Receive(uint64_t tag, BackendBuffer buffer);
  // It is posted again whenever it completes.
  void AddControlReceive();

  // Returns whether anything moved.
  bool Step();
  uint16_t port_number() const { return port_->address().port; }
  int port_fd() const { return port_ ? port_->wait_fd() : -1; }

  std::deque<std::string> messages;
  std::map<OpId, BackendEvent> completed;
  std::map<EndpointId, absl::Status> failed;
  std::set<std::pair<EndpointId, MemoryId>> withdrawn;

 private:
  std::vector<Mapping> memory_;
  std::unique_ptr<Port> port_;  // For a backend that uses one.
  std::unique_ptr<BackendCallers> callers_;
  std::unique_ptr<Backend> backend_;
  std::map<OpId, BackendBuffer> control_receives_;
  OpId last_op_ = 0;
};

// Drives the nodes until `done`, and returns false at the limit. It sleeps
// whenever they allow, so a lost wake-up is a failure too.
bool DriveUntil(const std::vector<Node*>& nodes,
                const std::function<bool()>& done,
                Duration limit = std::chrono::seconds(30));

inline void DriveFor(const std::vector<Node*>& nodes, Duration time) {
  DriveUntil(nodes, [] { return false; }, time);
}

}  // namespace kvf::testing

#endif  // KVFERRY_TRANSFER_BACKENDS_TESTING_NODE_H_
