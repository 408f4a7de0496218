#include "transfer/backends/ucx/worker.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "transfer/backends/devices.h"
#include "transfer/backends/ucx/settings.h"
#include "transfer/base/process_limits.h"
#include "transfer/base/shortage.h"

namespace kvf::ucx {
namespace {

// UCX aborts if it cannot start its thread, and goes on without a transport or
// a module that it cannot open.
constexpr Headroom kRoomToOpen = {
    .descriptors = 24, .bytes = size_t{48} << 20, .threads = 1};

// UCX has one thread, which runs while the process has any worker. A forked
// child lacks that thread, but UCX takes it to be running.
std::atomic<int> open_workers = 0;
std::atomic<bool> forked_while_open = false;

absl::Status CheckNotForked() {
  [[maybe_unused]] static const int registered = pthread_atfork(
      nullptr, nullptr, [] { forked_while_open = open_workers > 0; });
  if (!forked_while_open) return absl::OkStatus();
  return Error(KVF_UNSUPPORTED,
               "this process is a fork of one that had UCX open, and UCX does "
               "not survive a fork; start it with exec (in Python, the spawn "
               "method), fork before opening, or use the ofi or shm backend");
}

absl::Status Check(std::string_view what, ucs_status_t status) {
  if (status == UCS_OK) return absl::OkStatus();
  KVF_RETURN_IF_ERROR(RequireHeadroom(what, kRoomToConnect));
  return Failure(KVF_UNSUPPORTED, what, status);
}

// UCX retries for ever if it cannot pin its receive pools, which take about 70
// MiB.
absl::Status RequireRoomToPin(size_t ports) {
  constexpr uint64_t kMibAPort = 96;
  const uint64_t mib = ports == 0 ? 0 : PinnableBytes() >> 20;
  if (mib >= ports * kMibAPort) return absl::OkStatus();
  return Error(KVF_UNSUPPORTED, "UCX needs to pin ", ports * kMibAPort,
               " MiB, and `ulimit -l` leaves ", mib, "; raise it");
}

std::vector<RdmaPort> PortsFor(const BackendConfig& config,
                               const SocketAddress& host) {
  if (host.loopback()) return {};
  std::vector<RdmaPort> ports = ListRdmaPorts();
  if (!config.rdma_port)
    return NearestRdmaPorts(std::move(ports), config.near_pci_device);
  std::erase_if(ports, [&](const RdmaPort& port) {
    return port.name != config.rdma_port;
  });
  return ports;
}

}  // namespace

absl::Status Failure(kvf_code code, std::string_view what,
                     ucs_status_t status) {
  const bool path_is_down =
      code == KVF_PEER_LOST && status == UCS_ERR_UNREACHABLE;
  return Error(path_is_down ? KVF_DEADLINE_EXCEEDED : code, what, ": ",
               ucs_status_string(status));
}

Worker::Counted::Counted() { ++open_workers; }
Worker::Counted::~Counted() { --open_workers; }

absl::Status Worker::Open(const BackendConfig& config,
                          const SocketAddress& host) {
  KVF_RETURN_IF_ERROR(CheckNotForked());
  KVF_RETURN_IF_ERROR(RequireHeadroom("cannot start UCX", kRoomToOpen));
  const absl::StatusOr<std::string> interface = host.Interface();
  KVF_RETURN_IF_ERROR(Annotate(interface.status(), config.host));
  std::vector<RdmaPort> ports = PortsFor(config, host);
  if (const absl::Status room = RequireRoomToPin(ports.size()); !room.ok()) {
    if (config.rdma_port || config.require_rdma) return room;
    config.log(KVF_LOG_WARNING,
               absl::StrCat("ucx goes without RDMA: ", room.message()));
    ports.clear();
  }

  ucp_config_t* read = nullptr;
  KVF_RETURN_IF_ERROR(Check("cannot read the UCX_* settings",
                            ucp_config_read(nullptr, nullptr, &read)));
  const Handle<ucp_config_t, ucp_config_release> settings(read);
  for (const auto& [name, value] :
       Settings({*interface, host.loopback(), host.ipv6(), ports,
                 config.rdma_port.has_value()})) {
    KVF_RETURN_IF_ERROR(
        Check(absl::StrCat("this UCX refuses ", name, "=", value),
              ucp_config_modify(settings.get(), name.c_str(), value.c_str())));
  }

  // UCX's EFA transport has no events, so asking for them would select TCP.
  const bool sleeps = std::ranges::count(ports, "efa", &RdmaPort::driver) == 0;
  const ucp_params_t wanted = {
      .field_mask = UCP_PARAM_FIELD_FEATURES,
      .features = uint64_t{UCP_FEATURE_TAG} |
                  (sleeps ? uint64_t{UCP_FEATURE_WAKEUP} : 0),
  };
  ucp_context_h context = nullptr;
  KVF_RETURN_IF_ERROR(Check(absl::StrCat("cannot start UCX; check that ",
                                         *interface, " is up, and UCX_TLS"),
                            ucp_init(&wanted, settings.get(), &context)));
  context_.reset(context);

  // Opened on one thread and driven on another.
  const ucp_worker_params_t mode = {
      .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  KVF_RETURN_IF_ERROR(
      Check("cannot create a UCX worker; check `ulimit -n` and `ulimit -l`",
            ucp_worker_create(context, &mode, &worker)));
  worker_.reset(worker);
  return sleeps ? Check("UCX has no descriptor to wait on",
                        ucp_worker_get_efd(worker, &wait_fd_))
                : absl::OkStatus();
}

}  // namespace kvf::ucx
