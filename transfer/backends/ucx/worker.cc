#include "transfer/backends/ucx/worker.h"

#include <net/if.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "transfer/backends/devices.h"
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
               " MiB, and `ulimit -l` leaves ", mib,
               " MiB; raise it, or name fewer ports in the option devices");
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

// An address that is on "lo", or is a network of its own, says nothing of the
// interface by which its packets leave.
absl::StatusOr<bool> IsRouted(const SocketAddress& host,
                              const std::string& interface) {
  if (host.loopback()) return false;
  KVF_ASSIGN_OR_RETURN(const auto locals, ListInterfaceAddresses());
  const std::string alone = host.Host() + (host.ipv6() ? "/128" : "/32");
  return interface == "lo" ||
         std::ranges::count(locals, alone, &InterfaceAddress::network) > 0;
}

absl::Status CheckUsable(const SocketAddress& host,
                         const std::string& interface) {
  if (host.link_local()) {
    return Error(KVF_UNSUPPORTED, "UCX cannot use ", host.Host(),
                 ", which is link-local; listen on another address of ",
                 interface, ", or use another backend");
  }
  // This release alone checks routes by a function that is not overridden.
  if (interface == "lo" && !host.loopback() &&
      std::string_view(ucp_get_version_string()).starts_with("1.20.")) {
    return Error(KVF_UNSUPPORTED, "UCX 1.20 reaches no peer from ", host.Host(),
                 ", which is on lo; use UCX 1.21 or later, or another backend");
  }
  return absl::OkStatus();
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
  KVF_RETURN_IF_ERROR(CheckUsable(host, *interface));
  std::vector<RdmaPort> ports = PortsFor(config, host);
  if (const absl::Status room = RequireRoomToPin(ports.size()); !room.ok()) {
    if (config.rdma_port || config.require_rdma) return room;
    config.log(KVF_LOG_WARNING,
               absl::StrCat("ucx goes without RDMA: ", room.message()));
    ports.clear();
  }

  KVF_ASSIGN_OR_RETURN(const bool routed, IsRouted(host, *interface));
  const bool is_first = IsFirstAddress(host, *interface);
  overrides_ = {
      .host = host,
      .interface = *interface,
      .routed_interface = routed ? if_nametoindex(interface->c_str()) : 0,
      .reuse_ports = config.ports.first != 0};
  // Where UCX chooses among adapters, rdmacm needs the choice of the source.
  needs_own_source_ = config.rdma_port.has_value() ||
                      (!host.loopback() && (ports.empty() || !is_first));

  KVF_RETURN_IF_ERROR(ListenInRange(
      host, config.ports.first, config.ports.last,
      [&](const SocketAddress& address) {
        return Start({*interface, host.loopback(), host.ipv6(), ports,
                      config.rdma_port.has_value(), address.port()});
      }));
  // With RDMA, the TCP transport may not be needed.
  if (is_first || overrides_.took_effect || !ports.empty())
    return absl::OkStatus();
  return Error(KVF_UNSUPPORTED, config.host, " is not the first address of ",
               *interface,
               ", and a UCX that was loaded before kvferry takes no other; "
               "listen on the first, open kvferry before the other user of "
               "UCX, or use another backend");
}

absl::StatusOr<bool> Worker::Start(const Host& host) {
  const TcpScope tcp = OverrideTcp();
  worker_.reset();  // Of an attempt at another port.
  ucp_config_t* read = nullptr;
  KVF_RETURN_IF_ERROR(Check("cannot read the UCX_* settings",
                            ucp_config_read(nullptr, nullptr, &read)));
  const Handle<ucp_config_t, ucp_config_release> settings(read);
  for (const auto& [name, value] : Settings(host)) {
    KVF_RETURN_IF_ERROR(
        Check(absl::StrCat("this UCX refuses ", name, "=", value),
              ucp_config_modify(settings.get(), name.c_str(), value.c_str())));
  }

  // UCX's EFA transport has no events, so asking for them would select TCP.
  const bool sleeps =
      std::ranges::count(host.rdma_ports, "efa", &RdmaPort::driver) == 0;
  const ucp_params_t wanted = {
      .field_mask = UCP_PARAM_FIELD_FEATURES,
      .features = uint64_t{UCP_FEATURE_TAG} |
                  (sleeps ? uint64_t{UCP_FEATURE_WAKEUP} : 0),
  };
  ucp_context_h context = nullptr;
  KVF_RETURN_IF_ERROR(Check(absl::StrCat("cannot start UCX; check that ",
                                         host.interface, " is up, and UCX_TLS"),
                            ucp_init(&wanted, settings.get(), &context)));
  context_.reset(context);

  // Opened on one thread and driven on another.
  const ucp_worker_params_t mode = {
      .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  const ucs_status_t created = ucp_worker_create(context, &mode, &worker);
  if (created == UCS_ERR_BUSY && host.port != 0) return false;
  KVF_RETURN_IF_ERROR(
      Check("cannot create a UCX worker; check `ulimit -n` and `ulimit -l`",
            created));
  worker_.reset(worker);
  if (sleeps) {
    KVF_RETURN_IF_ERROR(Check("UCX has no descriptor to wait on",
                              ucp_worker_get_efd(worker, &wait_fd_)));
  }
  return true;
}

}  // namespace kvf::ucx
