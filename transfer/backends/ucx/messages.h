#ifndef KVFERRY_TRANSFER_BACKENDS_UCX_MESSAGES_H_
#define KVFERRY_TRANSFER_BACKENDS_UCX_MESSAGES_H_

#include <ucp/api/ucp.h>

#include <unordered_map>
#include <utility>
#include <vector>

#include "transfer/backends/events.h"

namespace kvf::ucx {

// A worker's tagged sends and receives that are in flight.
class Messages {
 public:
  // The top bit of a UCP tag marks DATA.
  static constexpr uint32_t kTagBits = 63;

  explicit Messages(EventQueue& events) : events_(events) {}

  void Send(ucp_ep_h endpoint, uint64_t tag, BackendBuffer buffer,
            ucp_mem_h memory, OpId id);
  void Receive(ucp_worker_h worker, uint64_t tag, BackendBuffer buffer,
               ucp_mem_h memory, OpId id);
  void CancelReceive(ucp_worker_h worker, OpId id);

  // Turns the ops that have finished into events, outside UCX's callbacks.
  void Report();
  bool has_reports() const { return !finished_.empty(); }

  // Drops DATA that no receive awaits, which UCX would keep for ever.
  static void DiscardStrayData(ucp_worker_h worker);
  // Whether a receive has found its message waiting, since the last call.
  bool FoundBacklog() { return std::exchange(found_backlog_, false); }

  // For closing: cancels receives, and drops every waiting message.
  void CancelAll(ucp_worker_h worker);
  bool empty() const { return ops_.empty(); }

 private:
  struct Op {
    Messages* owner;
    OpId id;
    void* request = nullptr;
    bool finished = false;
  };
  struct Finished {
    OpId id;
    ucs_status_t status;
    size_t length;
    bool cancelled;
  };

  ucp_request_param_t Begin(OpId id, ucp_mem_h memory);
  // Returns whether the op is over already.
  bool Track(OpId id, ucs_status_ptr_t request, size_t length);
  // It allocates nothing, since no exception may pass through UCX.
  void Finish(Op& op, ucs_status_t status, size_t length);

  EventQueue& events_;
  std::unordered_map<OpId, Op> ops_;
  std::vector<Finished> finished_;
  OpId cancelling_ = 0;
  bool found_backlog_ = false;
};

}  // namespace kvf::ucx

#endif  // KVFERRY_TRANSFER_BACKENDS_UCX_MESSAGES_H_
