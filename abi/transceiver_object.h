#ifndef KVFERRY_ABI_TRANSCEIVER_OBJECT_H_
#define KVFERRY_ABI_TRANSCEIVER_OBJECT_H_

// What stands behind a transceiver's handle, and the arguments that its
// functions and its sessions' share.

#include <atomic>
#include <memory>
#include <string>

#include "abi/op.h"
#include "orchestration/session/transceiver.h"

namespace kvf {

struct TransceiverObject {
  static constexpr HandleKind kKind = HandleKind::kTransceiver;

  std::shared_ptr<const Cache> cache;
  std::string address;
  std::shared_ptr<Node> node;
  Incarnation incarnation = 0;
  // In the agent's service, so for its loop only.
  Transceiver* transceiver = nullptr;
  std::atomic<bool> known_writable = false;
};

absl::Status CheckWritable(TransceiverObject& rank);
// An id or a key.
absl::StatusOr<std::string> ReadName(const char* id);
absl::StatusOr<std::string> ReadAddress(const char* text);
absl::Status ReadPeers(const kvf_receive_args& args, ReceiveSpec& spec);
Op::Controls ControlsOf(Session* session);

}  // namespace kvf

#endif  // KVFERRY_ABI_TRANSCEIVER_OBJECT_H_
