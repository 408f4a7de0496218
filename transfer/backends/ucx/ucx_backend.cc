// The backend over UCX's tagged API.

#include <chrono>
#include <new>
#include <thread>
#include <unordered_map>

#include "transfer/backends/address.h"
#include "transfer/backends/export.h"
#include "transfer/backends/ucx/connections.h"
#include "transfer/backends/ucx/log.h"
#include "transfer/backends/ucx/messages.h"
#include "transfer/backends/ucx/worker.h"
#include "transfer/base/time.h"

namespace kvf {
namespace ucx {
namespace {

constexpr auto kClosingStep = std::chrono::milliseconds(200);
constexpr auto kSelfTestLimit = std::chrono::seconds(20);

class UcxBackend final : public Backend {
 public:
  explicit UcxBackend(BackendConfig config) : config_(std::move(config)) {}
  UcxBackend(const UcxBackend&) = delete;
  UcxBackend& operator=(const UcxBackend&) = delete;

  ~UcxBackend() override {
    if (worker_.get() == nullptr) return;
    const LogScope log(config_, KVF_LOG_DEBUG);
    const TcpScope tcp = worker_.OverrideTcp();
    // A peer drops what it has not read once it sees the connection end.
    const ucp_request_param_t plain{};
    ucs_status_ptr_t flush = ucp_worker_flush_nbx(worker_.get(), &plain);
    try {
      ProgressUntil(kClosingStep,
                    [&] { return StatusOf(flush) != UCS_INPROGRESS; });
      connections_.CloseAll();
      ProgressUntil(kClosingStep, [&] {
        messages_.CancelAll(worker_.get());
        return messages_.empty() && StatusOf(flush) != UCS_INPROGRESS;
      });
      ProgressUntil(kClosingStep,
                    [&] { return connections_.HangUpOnCallers(); });
    } catch (const std::bad_alloc&) {
      connections_.CloseAll();
    }
    connections_.StopListening();
    if (UCS_PTR_IS_PTR(flush)) ucp_request_free(flush);
    worker_.Stop();
    for (const auto& [id, memory] : memories_)
      ucp_mem_unmap(worker_.context(), memory);
  }

  absl::Status Open() {
    const LogScope log(config_, KVF_LOG_WARNING);
    KVF_ASSIGN_OR_RETURN(SocketAddress host,
                         SocketAddress::FromHost(config_.host));
    // UCX finds a device by its exact address, and "lo" lists only this one.
    if (host.loopback() && !host.ipv6())
      host = *SocketAddress::FromHost("127.0.0.1");
    KVF_RETURN_IF_ERROR(worker_.Open(config_, host));
    const TcpScope tcp = worker_.OverrideTcp();
    KVF_ASSIGN_OR_RETURN(
        listening_, connections_.Listen(worker_.get(), host, config_.ports));
    if (worker_.needs_own_source()) connections_.DialFrom(host);
    realm_ = "ucx over " + host.Realm();
    return host.loopback() && !config_.require_rdma ? absl::OkStatus()
                                                    : TestConnection();
  }

  BackendTraits traits() const override {
    return {.tag_bits = Messages::kTagBits, .wait_fd_may_be_nested = true};
  }
  std::string address() const override {
    return PackAddress({realm_, listening_.Pack()});
  }
  bool Reaches(std::string_view address) const override {
    return PayloadInRealm(address, realm_).ok();
  }

  absl::StatusOr<EndpointId> Connect(std::string_view address) override {
    KVF_ASSIGN_OR_RETURN(const std::string_view payload,
                         PayloadInRealm(address, realm_));
    KVF_ASSIGN_OR_RETURN(const SocketAddress peer,
                         listening_.UnpackPeer(payload));
    const LogScope log = Enter();
    return connections_.Connect(peer);
  }

  void Disconnect(EndpointId endpoint) override {
    const LogScope log = Enter();
    connections_.Close(endpoint);
  }

  std::string Transport(EndpointId endpoint) override {
    std::string transport = connections_.Transport(endpoint);
    return transport.empty() ? usual_transport_ : transport;
  }

  absl::StatusOr<MemoryId> Register(std::byte* data, size_t length) override {
    const LogScope log(config_, KVF_LOG_WARNING);
    const ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                      UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = data,
        .length = length,
        .memory_type = UCS_MEMORY_TYPE_HOST};
    ucp_mem_h memory = nullptr;
    const ucs_status_t status =
        ucp_mem_map(worker_.context(), &params, &memory);
    if (status != UCS_OK)
      return RegistrationFailed(length, ucs_status_string(status));
    memories_[++last_memory_] = memory;
    return last_memory_;
  }

  void Deregister(MemoryId memory) override {
    const LogScope log(config_);
    if (const auto found = memories_.extract(memory))
      ucp_mem_unmap(worker_.context(), found.mapped());
  }

  absl::StatusOr<bool> Send(EndpointId endpoint, uint64_t tag,
                            BackendBuffer buffer, OpId op) override {
    KVF_ASSIGN_OR_RETURN(ucp_ep_h connection, connections_.Find(endpoint));
    KVF_ASSIGN_OR_RETURN(ucp_mem_h memory, MemoryOf(buffer));
    // The self-test vouches for this host, but the peer may lack an adapter.
    if (config_.require_rdma && tag != kControlTag &&
        Transport(endpoint) == "tcp") {
      return Error(
          KVF_UNSUPPORTED,
          "require_rdma is set, but UCX reaches this peer only over TCP");
    }
    const LogScope log = Enter();
    messages_.Send(connection, tag, buffer, memory, op);
    return true;
  }

  absl::StatusOr<bool> Receive(uint64_t tag, BackendBuffer buffer,
                               OpId op) override {
    KVF_ASSIGN_OR_RETURN(ucp_mem_h memory, MemoryOf(buffer));
    const LogScope log = Enter();
    messages_.Receive(worker_.get(), tag, buffer, memory, op);
    return true;
  }

  void CancelReceive(OpId op) override {
    messages_.CancelReceive(worker_.get(), op);
  }

  bool Progress(std::vector<BackendEvent>& events) override {
    const LogScope log(config_);
    const TcpScope tcp = worker_.OverrideTcp();
    // UCX buffers without limit, so it reads no more while messages are
    // waiting.
    const bool moved =
        messages_.FoundBacklog() || ucp_worker_progress(worker_.get()) > 0;
    Messages::DiscardStrayData(worker_.get());
    messages_.Report();
    connections_.Settle();
    busy_ = events_.MoveTo(events) || moved;
    return busy_;
  }

  int wait_fd() const override { return worker_.wait_fd(); }

  bool PrepareToSleep() override {
    if (busy_ || !events_.empty() || messages_.has_reports()) return false;
    return wait_fd() < 0 || ucp_worker_arm(worker_.get()) == UCS_OK;
  }

 private:
  static ucs_status_t StatusOf(ucs_status_ptr_t request) {
    return UCS_PTR_IS_PTR(request) ? ucp_request_check_status(request)
                                   : UCS_PTR_STATUS(request);
  }

  // For a call that may leave UCX work which its descriptor does not show.
  LogScope Enter() {
    busy_ = true;
    return LogScope(config_);
  }

  absl::StatusOr<ucp_mem_h> MemoryOf(BackendBuffer buffer) const {
    const auto found = memories_.find(buffer.memory);
    if (found == memories_.end()) return UnregisteredBuffer();
    return found->second;
  }

  // Only while opening or closing, since it drops events.
  template <typename Done>
  void ProgressUntil(Duration limit, const Done& done) {
    const Time deadline = Clock::now() + limit;
    std::vector<BackendEvent> dropped;
    while (!done() && Clock::now() < deadline) {
      const bool moved = ucp_worker_progress(worker_.get()) > 0;
      messages_.Report();
      connections_.Settle();
      events_.MoveTo(dropped);
      if (!moved) std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  // Only a connection shows whether the settings work, and what they select.
  absl::Status TestConnection() {
    KVF_ASSIGN_OR_RETURN(const EndpointId self,
                         connections_.Connect(listening_));
    KVF_ASSIGN_OR_RETURN(ucp_ep_h endpoint, connections_.Find(self));
    const ucp_request_param_t plain{};
    ucs_status_ptr_t flush = ucp_ep_flush_nbx(endpoint, &plain);
    // The flush of an endpoint that fails while it connects may never end.
    const auto failed = [&] { return !connections_.Find(self).ok(); };
    ProgressUntil(kSelfTestLimit, [&] {
      return StatusOf(flush) != UCS_INPROGRESS || failed();
    });
    ucs_status_t status = StatusOf(flush);
    if (status == UCS_INPROGRESS)
      status = failed() ? UCS_ERR_NOT_CONNECTED : UCS_ERR_TIMED_OUT;
    if (UCS_PTR_IS_PTR(flush)) ucp_request_free(flush);
    usual_transport_ = connections_.Transport(self);
    connections_.Close(self);
    if (status != UCS_OK) {
      return Failure(
          KVF_UNSUPPORTED,
          absl::StrCat("UCX cannot connect to itself at ", config_.host,
                       "; UCX_TLS must allow tcp, unless that address belongs "
                       "to an RDMA adapter, and a firewall must let this host "
                       "reach itself"),
          status);
    }
    if (!config_.rdma_port.value_or("").empty() && usual_transport_ == "tcp")
      return Error(KVF_UNSUPPORTED,
                   "UCX has no transport for it; see `ucx_info -d`");
    if (config_.require_rdma && usual_transport_ == "tcp") {
      return Error(KVF_UNSUPPORTED,
                   "require_rdma is set, but UCX offers only TCP at ",
                   config_.host,
                   listening_.loopback() ? ", a loopback address"
                                         : "; see `ucx_info -d`");
    }
    return absl::OkStatus();
  }

  const BackendConfig config_;
  EventQueue events_;
  Worker worker_;
  Connections connections_{events_};
  Messages messages_{events_};
  std::unordered_map<MemoryId, ucp_mem_h> memories_;
  MemoryId last_memory_ = 0;
  SocketAddress listening_;
  std::string realm_;
  // Stands in for an endpoint's own while that is unknown.
  std::string usual_transport_ = "tcp";
  bool busy_ = true;
};

}  // namespace
}  // namespace ucx

absl::StatusOr<std::unique_ptr<Backend>> OpenThisBackend(
    const BackendConfig& config) {
  ucx::InstallLogHandler();
  auto backend = std::make_unique<ucx::UcxBackend>(config);
  KVF_RETURN_IF_ERROR(backend->Open());
  return backend;
}

}  // namespace kvf
