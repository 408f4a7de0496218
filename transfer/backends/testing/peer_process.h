#ifndef KVFERRY_TRANSFER_BACKENDS_TESTING_PEER_PROCESS_H_
#define KVFERRY_TRANSFER_BACKENDS_TESTING_PEER_PROCESS_H_

#include <string>
#include <string_view>

#include "common/process/child.h"
#include "transfer/backends/testing/node.h"

namespace kvf::testing {

// A backend in another process, which echoes any message but these orders.
class PeerProcess {
 public:
  static constexpr std::string_view kProgram = "backend-peer";
  // What the child runs. It ends with its parent, or after an idle minute.
  static int Serve();

  // Each sends more than a socket holds, and stops with a message half sent.
  static constexpr std::string_view kFloodAndFreeze = "flood";
  static constexpr std::string_view kBeginDataAndFreeze = "data";
  // Echoed, and then the process closes its backend and ends.
  static constexpr std::string_view kSayGoodbye = "goodbye";

  static constexpr uint64_t kDataTag = 77;
  static constexpr size_t kDataBytes = size_t{64} << 20;

  // Returns once `parent` has an endpoint to it that has carried a message.
  PeerProcess(const std::string& backend, Node& parent);

  // These return once the process is in that state.
  void Kill();
  void Freeze() const;
  void AwaitFrozen() const;
  void Resume() const;

  std::string address;
  EndpointId endpoint = 0;

 private:
  process::Child child_{kProgram};
};

}  // namespace kvf::testing

#endif  // KVFERRY_TRANSFER_BACKENDS_TESTING_PEER_PROCESS_H_
