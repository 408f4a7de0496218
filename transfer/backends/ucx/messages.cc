#include "transfer/backends/ucx/messages.h"

#include <bit>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "transfer/backends/ucx/worker.h"

namespace kvf::ucx {
namespace {

constexpr ucp_tag_t kDataBit = ucp_tag_t{1} << Messages::kTagBits;

ucp_tag_t WireTag(uint64_t tag) {
  return tag == kControlTag ? tag : tag | kDataBit;
}

// An empty receive truncates each, and a rendezvous then moves no payload.
void DiscardWaiting(ucp_worker_h worker, ucp_tag_t required_bits) {
  ucp_tag_recv_info_t info;
  while (ucp_tag_message_h message = ucp_tag_probe_nb(
             worker, required_bits, required_bits, /*remove=*/1, &info)) {
    const ucp_request_param_t param{};
    ucs_status_ptr_t request =
        ucp_tag_msg_recv_nbx(worker, nullptr, 0, message, &param);
    if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
  }
}

}  // namespace

void Messages::Send(ucp_ep_h endpoint, uint64_t tag, BackendBuffer buffer,
                    ucp_mem_h memory, OpId id) {
  ucp_request_param_t param = Begin(id, memory);
  param.cb.send = [](void* request, ucs_status_t status, void* argument) {
    Op& op = *static_cast<Op*>(argument);
    // A receive that was too short is the receiver's to report.
    op.owner->Finish(op, status == UCS_ERR_MESSAGE_TRUNCATED ? UCS_OK : status,
                     0);
    ucp_request_free(request);
  };
  Track(id,
        ucp_tag_send_nbx(endpoint, buffer.data, buffer.length, WireTag(tag),
                         &param),
        0);
}

void Messages::Receive(ucp_worker_h worker, uint64_t tag, BackendBuffer buffer,
                       ucp_mem_h memory, OpId id) {
  ucp_request_param_t param = Begin(id, memory);
  ucp_tag_recv_info_t waiting{};
  param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
  param.recv_info.tag_info = &waiting;
  param.cb.recv = [](void* request, ucs_status_t status,
                     const ucp_tag_recv_info_t* info, void* argument) {
    Op& op = *static_cast<Op*>(argument);
    op.owner->Finish(op, status, status == UCS_OK ? info->length : 0);
    ucp_request_free(request);
  };
  // Whatever is not DATA counts as control, so that no tag is kept for ever.
  const ucp_tag_t mask = tag == kControlTag ? kDataBit : ~ucp_tag_t{0};
  ucs_status_ptr_t request = ucp_tag_recv_nbx(
      worker, buffer.data, buffer.length, WireTag(tag), mask, &param);
  found_backlog_ |= Track(id, request, waiting.length);
}

void Messages::CancelReceive(ucp_worker_h worker, OpId id) {
  const auto found = ops_.find(id);
  if (found == ops_.end() || found->second.finished) return;
  cancelling_ = id;
  ucp_request_cancel(worker, found->second.request);
  cancelling_ = 0;
}

void Messages::DiscardStrayData(ucp_worker_h worker) {
  DiscardWaiting(worker, kDataBit);
}

void Messages::CancelAll(ucp_worker_h worker) {
  std::vector<OpId> ids;
  ids.reserve(ops_.size());
  for (const auto& [id, op] : ops_) ids.push_back(id);
  for (const OpId id : ids) CancelReceive(worker, id);
  DiscardWaiting(worker, 0);
}

ucp_request_param_t Messages::Begin(OpId id, ucp_mem_h memory) {
  finished_.reserve(std::bit_ceil(ops_.size() + 1));
  Op& op = ops_[id] = {this, id};
  return {
      .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                      UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_MEMH,
      .user_data = &op,
      .memory_type = UCS_MEMORY_TYPE_HOST,
      .memh = memory};
}

bool Messages::Track(OpId id, ucs_status_ptr_t request, size_t length) {
  // Before UCX 1.17, a receive may call back and still return its request.
  Op& op = ops_.at(id);
  if (op.finished) return true;
  if (UCS_PTR_IS_PTR(request)) {
    op.request = request;
    return false;
  }
  Finish(op, UCS_PTR_STATUS(request), length);
  return true;
}

void Messages::Finish(Op& op, ucs_status_t status, size_t length) {
  op.finished = true;
  finished_.push_back({op.id, status, length, op.id == cancelling_});
}

void Messages::Report() {
  auto next = finished_.begin();
  const absl::Cleanup forget = [&] {
    finished_.erase(finished_.begin(), next);
  };
  for (; next != finished_.end(); ++next) {
    const auto [id, status, length, cancelled] = *next;
    if (status == UCS_OK) {
      events_.Completed(id, absl::OkStatus(), length);
    } else if (status == UCS_ERR_MESSAGE_TRUNCATED) {
      events_.Truncated(id);
    } else if (status == UCS_ERR_CANCELED && cancelled) {
      // At any other time, UCX's "cancelled" means that a connection has
      // closed.
      events_.Cancelled(id);
    } else {
      events_.Completed(
          id, Failure(KVF_PEER_LOST, "the UCX connection ended", status));
    }
    ops_.erase(id);
  }
}

}  // namespace kvf::ucx
