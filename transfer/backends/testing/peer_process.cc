#include "transfer/backends/testing/peer_process.h"

#include <csignal>
#include <utility>

#include "common/process/archive.h"

namespace kvf::testing {
namespace {

// The backend's name, and the parent's address.
using Greeting = std::pair<std::string, std::string>;

std::string NextMessage(Node& node) {
  if (!DriveUntil({&node}, [&] { return !node.messages.empty(); }))
    MustBeOk(Error(KVF_PEER_LOST, "the peer process is silent"));
  std::string message = std::move(node.messages.front());
  node.messages.pop_front();
  return message;
}

}  // namespace

PeerProcess::PeerProcess(const std::string& backend, Node& parent) {
  child_.channel().Send(process::Encode(Greeting(backend, parent->address())));
  address = NextMessage(parent);
  endpoint = parent.Connect(address);
  parent.Say(endpoint, "hello");
  NextMessage(parent);
}

void PeerProcess::Kill() { child_.Kill(); }

void PeerProcess::Freeze() const {
  child_.Signal(SIGSTOP);
  AwaitFrozen();
}

void PeerProcess::AwaitFrozen() const {
  child_.AwaitStop(60);
  if (!child_.IsStopped())
    MustBeOk(Error(KVF_PEER_LOST, "the peer process did not freeze"));
}

void PeerProcess::Resume() const { child_.Signal(SIGCONT); }

int PeerProcess::Serve() {
  const auto [backend, address] =
      process::Decode<Greeting>(process::ChannelToParent().Receive());
  Node node(backend);
  const EndpointId parent = node.Connect(address);
  node.Say(parent, node->address());
  while (DriveUntil(
      {&node}, [&] { return !node.messages.empty(); },
      std::chrono::minutes(1))) {
    const std::string order = std::move(node.messages.front());
    node.messages.pop_front();
    if (order == kFloodAndFreeze) {
      const BackendBuffer message = node.Allocate(kControlBufferBytes);
      for (int i = 0; i < 200; ++i) node.Send(parent, kControlTag, message);
      raise(SIGSTOP);
    } else if (order == kBeginDataAndFreeze) {
      node.Send(parent, kDataTag, node.Allocate(kDataBytes));
      raise(SIGSTOP);
    } else if (order == kSayGoodbye) {
      const OpId op = node.Say(parent, order);
      return DriveUntil({&node}, [&] { return node.completed.contains(op); })
                 ? 0
                 : 1;
    } else {
      node.Say(parent, order);
    }
  }
  return 1;
}

}  // namespace kvf::testing
