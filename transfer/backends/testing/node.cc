#include "transfer/backends/testing/node.h"

#include <poll.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "transfer/backends/loader.h"

namespace kvf::testing {

void MustBeOk(const absl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "unexpected failure: %s\n",
               std::string(status.message()).c_str());
  std::abort();
}

Node::Node(const std::string& name, const BackendConfig& config,
           int control_receives) {
  BackendConfig own = config;
  if (Must(DescribeBackend(name)).uses_agents_port) {
    port_ = Must(Port::Open({config.host}, Authenticator()));
    own.advertised_port = port_->address().port;
    callers_ = std::make_unique<BackendCallers>(
        *port_,
        [this](UniqueFd& socket, std::string_view introduction) {
          backend_->Adopt(socket, introduction);
        },
        [this] { backend_->HangUpOnCallers(); });
  }
  backend_ = Must(OpenBackend(name, own));
  for (int i = 0; i < control_receives; ++i) AddControlReceive();
}

std::byte* Node::Keep(size_t size, int memfd) {
  return memory_.emplace_back(Map(std::max<size_t>(size, 1), memfd)).get();
}

BackendBuffer Node::Allocate(size_t size) {
  std::byte* data = Keep(size);
  return {Must(backend_->Register(data, std::max<size_t>(size, 1))), data,
          size};
}

BackendBuffer Node::Copy(std::string_view bytes) {
  const BackendBuffer buffer = Allocate(bytes.size());
  bytes.copy(reinterpret_cast<char*>(buffer.data), bytes.size());
  return buffer;
}

OpId Node::Send(EndpointId endpoint, uint64_t tag, BackendBuffer buffer) {
  const OpId op = NewOp();
  absl::StatusOr<bool> posted;
  while ((posted = backend_->Send(endpoint, tag, buffer, op)).ok() && !*posted)
    Step();
  if (!posted.ok()) completed[op] = {.id = op, .status = posted.status()};
  return op;
}

OpId Node::Receive(uint64_t tag, BackendBuffer buffer) {
  const OpId op = NewOp();
  while (!Must(backend_->Receive(tag, buffer, op))) Step();
  return op;
}

void Node::AddControlReceive() {
  const BackendBuffer buffer = Allocate(kControlBufferBytes);
  control_receives_[Receive(kControlTag, buffer)] = buffer;
}

bool Node::Step() {
  std::vector<BackendEvent> events;
  bool moved = port_ && port_->Poll();
  moved |= backend_->Progress(events);
  for (const BackendEvent& event : events) {
    if (event.kind == BackendEvent::Kind::kEndpointFailed) {
      failed[event.id] = event.status;
    } else if (event.kind == BackendEvent::Kind::kPeerMemoryWithdrawn) {
      withdrawn.emplace(event.id, event.peer_memory);
    } else if (const auto control = control_receives_.extract(event.id)) {
      const BackendBuffer buffer = control.mapped();
      if (event.status.ok())
        messages.emplace_back(reinterpret_cast<char*>(buffer.data),
                              event.length);
      control_receives_[Receive(kControlTag, buffer)] = buffer;
    } else if (!completed.emplace(event.id, event).second) {
      MustBeOk(Error(KVF_INTERNAL, "an op completed twice"));
    }
  }
  return moved;
}

bool DriveUntil(const std::vector<Node*>& nodes,
                const std::function<bool()>& done, Duration limit) {
  const Time deadline = Clock::now() + limit;
  std::vector<pollfd> waits;
  for (Node* node : nodes) {
    for (const int fd : {(*node)->wait_fd(), node->port_fd()})
      waits.push_back({.fd = fd, .events = POLLIN});
  }
  while (!done()) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return false;
    bool moved = false;
    for (Node* node : nodes) moved |= node->Step();
    if (moved || !std::ranges::all_of(nodes, [](Node* node) {
          return (*node)->PrepareToSleep();
        }))
      continue;
    if (poll(waits.data(), waits.size(), static_cast<int>(left.count())) == 0)
      return false;
  }
  return true;
}

}  // namespace kvf::testing
