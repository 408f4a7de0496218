// Our own backend for TCP. It listens on no port: the agent hands it the
// callers of its own, and a connection carries both directions, so one side
// need never be dialled.

#include <sys/random.h>

#include <cstring>
#include <utility>

#include "transfer/backends/address.h"
#include "transfer/backends/export.h"
#include "transfer/backends/socket_address.h"
#include "transfer/backends/tcp/switchboard.h"

namespace kvf {
namespace tcp {
namespace {

// Changes with wire.h. Any two realms that begin so may reach each other,
// since a proxy or a NAT can join any two addresses.
constexpr std::string_view kRealmPrefix = "tcp 2 on ";

struct Address {
  InstanceId instance;
  uint16_t port;
  // It is at this host alone, and not wherever the peer's port was reached.
  uint16_t of_one_device;
  std::array<char, 64> host;
};

absl::StatusOr<Address> Unpack(std::string_view bytes) {
  KVF_ASSIGN_OR_RETURN(const BackendAddress packed, UnpackAddress(bytes));
  if (!packed.realm.starts_with(kRealmPrefix))
    return PayloadInRealm(bytes, kRealmPrefix).status();
  Address address{};
  if (packed.payload.size() != sizeof address) return MalformedAddress();
  std::memcpy(&address, packed.payload.data(), sizeof address);
  address.host.back() = '\0';
  return address;
}

class TcpBackend final : public Backend {
 public:
  TcpBackend(const BackendConfig& config, const Address& own, std::string realm)
      : sockets_{config}, own_(own), realm_(std::move(realm)) {}

  absl::Status Open() { return sockets_.poller.Open(); }

  BackendTraits traits() const override {
    return {.max_message_bytes = UINT32_MAX,
            .uses_agents_port = true,
            .wait_fd_may_be_nested = true};
  }
  std::string address() const override {
    return PackAddress(
        {realm_, {reinterpret_cast<const char*>(&own_), sizeof own_}});
  }
  bool Reaches(std::string_view address) const override {
    return Unpack(address).ok();
  }

  absl::StatusOr<EndpointId> Connect(std::string_view address) override {
    return ConnectVia(address, "");
  }
  absl::StatusOr<EndpointId> ConnectVia(std::string_view address,
                                        std::string_view via) override {
    KVF_ASSIGN_OR_RETURN(const Address peer, Unpack(address));
    HostPort to{peer.host.data(), peer.port};
    if (!via.empty() && peer.of_one_device == 0) {
      KVF_ASSIGN_OR_RETURN(to, ParseHostPort(via));
    }
    return switchboard_.Dial(peer.instance, to);
  }
  absl::StatusOr<EndpointId> Await(std::string_view address) override {
    KVF_ASSIGN_OR_RETURN(const Address peer, Unpack(address));
    return switchboard_.Await(peer.instance);
  }
  void Adopt(UniqueFd& socket, std::string_view bytes) override {
    Introduction introduction{};
    bytes.copy(reinterpret_cast<char*>(&introduction), sizeof introduction);
    if (introduction.callee == own_.instance)
      switchboard_.Adopt(introduction, std::move(socket));
  }
  void HangUpOnCallers() override { switchboard_.HangUpOnCallers(); }

  void Disconnect(EndpointId endpoint) override {
    switchboard_.Disconnect(endpoint);
  }
  std::string Transport(EndpointId /*endpoint*/) override { return "tcp"; }

  absl::StatusOr<MemoryId> Register(std::byte* /*data*/,
                                    size_t /*length*/) override {
    return ++last_memory_;
  }
  void Deregister(MemoryId /*memory*/) override {}

  absl::StatusOr<bool> Send(EndpointId endpoint, uint64_t tag,
                            BackendBuffer buffer, OpId op) override {
    const FrameHead head{FrameHead::Kind::kMessage,
                         static_cast<uint32_t>(buffer.length), tag};
    KVF_RETURN_IF_ERROR(switchboard_.Send(endpoint, {head, buffer.data, op}));
    return true;
  }
  absl::StatusOr<bool> Receive(uint64_t tag, BackendBuffer buffer,
                               OpId op) override {
    sockets_.receives.Post(tag, buffer, op);
    return true;
  }
  void CancelReceive(OpId op) override { sockets_.receives.Cancel(op); }

  bool Progress(std::vector<BackendEvent>& events) override {
    const std::span<const epoll_event> ready = sockets_.poller.Ready();
    for (const epoll_event& one : ready)
      switchboard_.OnReady(one.data.u64, one.events);
    if (!sockets_.receives.backed_up()) switchboard_.ReportFailures();
    return sockets_.events.MoveTo(events) || !ready.empty();
  }
  int wait_fd() const override { return sockets_.poller.fd(); }
  bool PrepareToSleep() override {
    return sockets_.events.empty() && !switchboard_.has_failures();
  }

 private:
  Sockets sockets_;
  const Address own_;
  const std::string realm_;
  Switchboard switchboard_{sockets_, own_.instance};
  MemoryId last_memory_ = 0;
};

}  // namespace
}  // namespace tcp

absl::StatusOr<std::unique_ptr<Backend>> OpenThisBackend(
    const BackendConfig& config) {
  if (config.require_rdma)
    return Error(KVF_UNSUPPORTED, "require_rdma is set, but it has no RDMA");
  const std::string& host =
      config.advertised_host.empty() ? config.host : config.advertised_host;
  KVF_ASSIGN_OR_RETURN(const SocketAddress local,
                       SocketAddress::FromHost(host));
  tcp::Address own{.port = config.advertised_port,
                   .of_one_device = config.rdma_port.has_value()};
  host.copy(own.host.data(), own.host.size() - 1);
  if (getentropy(own.instance.data(), own.instance.size()) != 0)
    return SystemError("getentropy");
  auto backend = std::make_unique<tcp::TcpBackend>(
      config, own, absl::StrCat(tcp::kRealmPrefix, local.Realm()));
  KVF_RETURN_IF_ERROR(backend->Open());
  return backend;
}

}  // namespace kvf
