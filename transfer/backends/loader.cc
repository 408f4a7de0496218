#include "transfer/backends/loader.h"

#include <dlfcn.h>

#include <mutex>
#include <utility>

#include "transfer/backends/table.h"
#include "transfer/base/plugin.h"
#include "transfer/base/thread.h"

namespace kvf {
namespace {

std::string_view View(table::Text text) { return {text.data, text.size}; }
table::Text ToText(std::string_view text) { return {text.data(), text.size()}; }

table::Buffer ToTable(BackendBuffer buffer) {
  return {buffer.memory, buffer.data, buffer.length};
}

// Calls a function of the table that takes a Failure last.
template <typename Function, typename... Arguments>
auto Call(Function function, Arguments... arguments)
    -> absl::StatusOr<decltype(function(arguments..., nullptr))> {
  table::Failure failure;  // Too large to clear on every send.
  failure.code = KVF_OK;
  auto result = function(arguments..., &failure);
  if (failure.code != KVF_OK) return Error(failure.code, failure.message);
  return result;
}

class PluginBackend final : public Backend {
 public:
  explicit PluginBackend(const table::Functions& functions)
      : functions_(functions) {}
  PluginBackend(const PluginBackend&) = delete;
  PluginBackend& operator=(const PluginBackend&) = delete;
  ~PluginBackend() override {
    if (instance_ != nullptr) functions_.close(instance_);
  }

  absl::Status Open(const BackendConfig& config) {
    log_ = config.log;
    prove_ = config.prove;
    const table::Config plain = {
        .host = ToText(config.host),
        .near_pci_device = ToText(config.near_pci_device),
        .rdma_port =
            config.rdma_port ? ToText(*config.rdma_port) : table::Text{},
        .has_rdma_port = config.rdma_port.has_value(),
        .require_rdma = config.require_rdma,
        .first_port = config.ports.first,
        .last_port = config.ports.last,
        .advertised_host = ToText(config.advertised_host),
        .advertised_port = config.advertised_port,
        .context = this,
        .log =
            [](void* context, int32_t level, table::Text line) {
              const auto& log = static_cast<PluginBackend*>(context)->log_;
              if (log) log(level, View(line));
            },
        .prove =
            [](void* context, table::Text statement) noexcept {
              return static_cast<PluginBackend*>(context)->Prove(statement);
            },
    };
    KVF_ASSIGN_OR_RETURN(instance_,
                         Call(functions_.open, &plain, &description_));
    address_ = View(description_.address);
    return absl::OkStatus();
  }

  BackendTraits traits() const override {
    return {description_.tag_bits,         description_.max_message_bytes,
            description_.shares_staging,   description_.sending_is_the_limit,
            description_.uses_agents_port, description_.wait_fd_may_be_nested};
  }
  std::string address() const override { return address_; }
  bool Reaches(std::string_view address) const override {
    return functions_.reaches(instance_, ToText(address));
  }

  absl::StatusOr<EndpointId> Connect(std::string_view address) override {
    return ConnectVia(address, "");
  }
  absl::StatusOr<EndpointId> ConnectVia(std::string_view address,
                                        std::string_view via) override {
    return Call(functions_.connect, instance_, ToText(address), ToText(via));
  }
  absl::StatusOr<EndpointId> Await(std::string_view address) override {
    return Call(functions_.await, instance_, ToText(address));
  }
  void Adopt(UniqueFd& socket, std::string_view introduction) override {
    if (functions_.adopt(instance_, socket.get(), ToText(introduction)))
      socket.Release();
  }
  void HangUpOnCallers() override { functions_.hang_up_on_callers(instance_); }

  void Disconnect(EndpointId endpoint) override {
    functions_.disconnect(instance_, endpoint);
  }
  std::string Transport(EndpointId endpoint) override {
    return std::string(View(functions_.transport(instance_, endpoint)));
  }

  absl::StatusOr<MemoryId> Register(std::byte* data, size_t length) override {
    return Call(functions_.register_memory, instance_, data, length);
  }
  void Deregister(MemoryId memory) override {
    functions_.deregister(instance_, memory);
  }

  absl::StatusOr<bool> Send(EndpointId endpoint, uint64_t tag,
                            BackendBuffer buffer, OpId op) override {
    return Call(functions_.send, instance_, endpoint, tag, ToTable(buffer), op);
  }
  absl::StatusOr<bool> Receive(uint64_t tag, BackendBuffer buffer,
                               OpId op) override {
    return Call(functions_.receive, instance_, tag, ToTable(buffer), op);
  }
  void CancelReceive(OpId op) override {
    functions_.cancel_receive(instance_, op);
  }

  bool Progress(std::vector<BackendEvent>& events) override {
    table::Events plain{};
    const bool moved = functions_.progress(instance_, &plain);
    for (size_t i = 0; i < plain.size; ++i) {
      const table::Event& event = plain.data[i];
      events.push_back({static_cast<BackendEvent::Kind>(event.kind), event.id,
                        event.code == KVF_OK
                            ? absl::OkStatus()
                            : Error(event.code, View(event.message)),
                        event.length, event.peer_memory});
    }
    return moved;
  }
  int wait_fd() const override { return description_.wait_fd; }
  bool PrepareToSleep() override {
    return functions_.prepare_to_sleep(instance_);
  }

  absl::StatusOr<MemoryId> Share(EndpointId endpoint, std::byte* data,
                                 size_t length, UniqueFd memfd) override {
    return Call(functions_.share, instance_, endpoint, data, length,
                memfd.Release());
  }
  absl::StatusOr<UniqueFd> TakePeerMemory(EndpointId endpoint,
                                          MemoryId peer_memory) override {
    KVF_ASSIGN_OR_RETURN(
        const int memfd,
        Call(functions_.take_peer_memory, instance_, endpoint, peer_memory));
    return UniqueFd(memfd);
  }
  absl::StatusOr<bool> SendInPlace(EndpointId endpoint, uint64_t tag,
                                   MemoryId peer_memory, size_t length,
                                   OpId op) override {
    return Call(functions_.send_in_place, instance_, endpoint, tag, peer_memory,
                length, op);
  }

 private:
  // Without heap there is no proof, which fails that connection alone.
  table::Text Prove(table::Text statement) noexcept try {
    proof_ = prove_ ? prove_(View(statement)) : "";
    return ToText(proof_);
  } catch (const std::bad_alloc&) {
    return {};
  }

  const table::Functions& functions_;
  std::function<std::string(std::string_view)> prove_;
  std::string proof_;
  std::function<void(int32_t, std::string_view)> log_;
  table::Instance* instance_ = nullptr;
  table::Description description_{};
  std::string address_;
};

// Held while a backend's libraries load or start.
class HostShield {
 public:
  explicit HostShield(const BackendDescription& backend)
      : kept_(backend.signal_handlers_from) {}

 private:
  // One at a time, or one call could save the handlers that another's library
  // has just installed, and put them back for good.
  static inline std::mutex mutex;
  const std::lock_guard<std::mutex> lock_{mutex};
  const SignalHandlersKept kept_;
  const SignalsBlocked blocked_;
};

absl::StatusOr<const table::Functions*> Load(
    const BackendDescription& backend) {
  KVF_RETURN_IF_ERROR(backend.fault);
  KVF_ASSIGN_OR_RETURN(
      void* entry,
      LoadPlugin(backend.name, table::kEntrySymbol, backend.remedy));
  const auto* functions =
      reinterpret_cast<const table::Functions* (*)()>(entry)();
  if (functions->version != table::kVersion) {
    return Error(KVF_UNSUPPORTED, "libkvferry_", backend.name,
                 ".so is from another release of kvferry; install the one that "
                 "came with this library");
  }
  return functions;
}

bool IsLoaded(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(
    const BackendDescription& backend, const BackendConfig& config) {
  const HostShield shield(backend);
  KVF_ASSIGN_OR_RETURN(const table::Functions* functions, Load(backend));
  auto opened = std::make_unique<PluginBackend>(*functions);
  KVF_RETURN_IF_ERROR(opened->Open(config));
  return opened;
}

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(
    std::string_view name, const BackendConfig& config) {
  KVF_ASSIGN_OR_RETURN(const BackendDescription backend, DescribeBackend(name));
  return OpenBackend(backend, config);
}

PluginState InspectPlugin(const BackendDescription& backend, bool load) {
  const absl::StatusOr<std::string> path =
      FindPlugin(backend.name, backend.remedy);
  PluginState state = {backend.fault, path.value_or("")};
  state.fault.Update(path.status());
  if (!state.fault.ok() || !(load || IsLoaded(state.path))) return state;

  const HostShield shield(backend);
  const absl::StatusOr<const table::Functions*> functions = Load(backend);
  state.fault = functions.status();
  state.loaded = functions.ok();
  if (!state.loaded) return state;
  const table::Library library = (*functions)->library();
  state.library_version = library.version;
  if (Dl_info owner{}; dladdr(library.symbol, &owner) != 0)
    state.library_path = owner.dli_fname;
  return state;
}

}  // namespace kvf
