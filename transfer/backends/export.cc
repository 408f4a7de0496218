#include "transfer/backends/export.h"

#include <cerrno>
#include <exception>
#include <new>
#include <set>
#include <type_traits>
#include <utility>

#include "transfer/backends/table.h"
#include "transfer/base/shortage.h"
#include "transfer/base/thread.h"

[[gnu::weak]] kvf::LinkedLibrary kvf::LibraryOfThisBackend() { return {}; }

namespace kvf::table {

// A backend, and the storage behind what its calls return.
struct Instance {
  std::unique_ptr<Backend> backend;
  std::string address;
  std::string transport;
  std::vector<BackendEvent> events;
  std::vector<Event> exported_events;
  bool events_exported = false;
  std::set<EndpointId> endpoints;
  // A call has thrown, so an event may have been lost.
  bool threw = false;
  // Made in advance, so that reporting it needs no heap.
  const absl::Status out_of_heap =
      SystemError("the backend cannot allocate", ENOMEM);
};

namespace {

std::string_view View(Text text) { return {text.data, text.size}; }
Text ToText(std::string_view text) { return {text.data(), text.size()}; }

BackendBuffer FromTable(Buffer buffer) {
  return {buffer.memory, static_cast<std::byte*>(buffer.data), buffer.length};
}

void Report(Failure* failure, kvf_code code, std::string_view message) {
  failure->code = code;
  failure
      ->message[message.copy(failure->message, sizeof failure->message - 1)] =
      '\0';
}

// Runs `call`, which returns a StatusOr, and reports its error or exception.
template <typename Call>
auto Fallible(const Instance* self, Failure* failure, const Call& call) noexcept
    -> typename std::invoke_result_t<Call>::value_type {
  try {
    auto result = call();
    if (result.ok()) return *std::move(result);
    Report(failure, CodeOf(result.status()), result.status().message());
  } catch (const std::bad_alloc&) {
    Report(failure, KVF_RESOURCE_EXHAUSTED,
           self == nullptr ? "out of memory" : self->out_of_heap.message());
  } catch (const std::exception& exception) {
    Report(failure, KVF_INTERNAL, exception.what());
  }
  return {};
}

// For calls that cannot report a failure. Only allocation throws, and the next
// Progress tells the agent.
template <typename Call>
auto Infallible(Instance* self, const Call& call) noexcept
    -> std::invoke_result_t<Call> {
  try {
    return call();
  } catch (const std::exception&) {
    if (self != nullptr) self->threw = true;
    return std::invoke_result_t<Call>();
  }
}

Library DescribeLibrary() noexcept {
  try {
    const LinkedLibrary linked = LibraryOfThisBackend();
    Library library = {.symbol = linked.symbol};
    linked.version.copy(library.version, sizeof library.version - 1);
    return library;
  } catch (const std::exception&) {
    return {};
  }
}

absl::StatusOr<Instance*> Open(const Config& config, Description& description) {
  PrepareToThrow();
  auto instance = std::make_unique<Instance>();
  KVF_ASSIGN_OR_RETURN(
      instance->backend,
      OpenThisBackend({
          .host = std::string(View(config.host)),
          .require_rdma = config.require_rdma,
          .near_pci_device = std::string(View(config.near_pci_device)),
          .rdma_port = config.has_rdma_port
                           ? std::optional<std::string>(View(config.rdma_port))
                           : std::nullopt,
          .log =
              [log = config.log, context = config.context](
                  int32_t level, std::string_view line) {
                log(context, level, ToText(line));
              },
          .ports = {config.first_port, config.last_port},
          .advertised_host = std::string(View(config.advertised_host)),
          .advertised_port = config.advertised_port,
          .prove =
              [prove = config.prove,
               context = config.context](std::string_view statement) {
                return std::string(View(prove(context, ToText(statement))));
              },
      }));
  instance->address = instance->backend->address();
  const BackendTraits traits = instance->backend->traits();
  description = {ToText(instance->address),
                 traits.max_message_bytes,
                 traits.tag_bits,
                 traits.shares_staging,
                 traits.sending_is_the_limit,
                 traits.uses_agents_port,
                 traits.wait_fd_may_be_nested,
                 instance->backend->wait_fd()};
  return instance.release();
}

template <typename Make>
absl::StatusOr<EndpointId> AddEndpoint(Instance& self, const Make& make) {
  // The entry is made first, so that no endpoint is left out.
  auto entry = std::set<EndpointId>{0}.extract(0);
  KVF_ASSIGN_OR_RETURN(const EndpointId id, make());
  entry.value() = id;
  self.endpoints.insert(std::move(entry));
  return id;
}

// If it throws, the events so far are kept for the next call.
bool Progress(Instance& self, Events& events) {
  PrepareToThrow();
  if (std::exchange(self.events_exported, false)) self.events.clear();
  self.exported_events.clear();
  const bool moved = self.backend->Progress(self.events);
  if (self.threw) {
    // There is no telling whose event it was, and its work would wait for ever.
    self.events.reserve(self.events.size() + self.endpoints.size());
    for (const EndpointId id : std::exchange(self.endpoints, {})) {
      self.events.push_back(
          {BackendEvent::Kind::kEndpointFailed, id, self.out_of_heap});
    }
    self.threw = false;
  }
  for (const BackendEvent& event : self.events) {
    self.exported_events.push_back({static_cast<uint8_t>(event.kind),
                                    CodeOf(event.status),
                                    ToText(event.status.message()), event.id,
                                    event.length, event.peer_memory});
  }
  events = {self.exported_events.data(), self.exported_events.size()};
  self.events_exported = true;
  return moved;
}

constexpr Functions kFunctions = {
    .version = kVersion,
    .library = DescribeLibrary,
    .open =
        [](const Config* config, Description* description, Failure* failure) {
          return Fallible(nullptr, failure,
                          [&] { return Open(*config, *description); });
        },
    .close = [](Instance* self) { delete self; },
    .reaches =
        [](const Instance* self, Text address) {
          return Infallible(
              nullptr, [&] { return self->backend->Reaches(View(address)); });
        },
    .connect =
        [](Instance* self, Text address, Text via, Failure* failure) {
          return Fallible(self, failure, [&] {
            return AddEndpoint(*self, [&] {
              return self->backend->ConnectVia(View(address), View(via));
            });
          });
        },
    .await =
        [](Instance* self, Text address, Failure* failure) {
          return Fallible(self, failure, [&] {
            return AddEndpoint(
                *self, [&] { return self->backend->Await(View(address)); });
          });
        },
    .adopt =
        [](Instance* self, int socket, Text introduction) {
          UniqueFd offered(socket);
          Infallible(
              self, [&] { self->backend->Adopt(offered, View(introduction)); });
          return offered.Release() < 0;
        },
    .hang_up_on_callers =
        [](Instance* self) {
          Infallible(self, [&] { self->backend->HangUpOnCallers(); });
        },
    .disconnect =
        [](Instance* self, uint64_t endpoint) {
          self->endpoints.erase(endpoint);
          Infallible(self, [&] { self->backend->Disconnect(endpoint); });
        },
    .transport =
        [](Instance* self, uint64_t endpoint) {
          return Infallible(self, [&] {
            self->transport = self->backend->Transport(endpoint);
            return ToText(self->transport);
          });
        },
    .register_memory =
        [](Instance* self, void* data, size_t length, Failure* failure) {
          return Fallible(self, failure, [&] {
            return self->backend->Register(static_cast<std::byte*>(data),
                                           length);
          });
        },
    .deregister =
        [](Instance* self, uint64_t memory) {
          Infallible(self, [&] { self->backend->Deregister(memory); });
        },
    .send =
        [](Instance* self, uint64_t endpoint, uint64_t tag, Buffer buffer,
           uint64_t op, Failure* failure) {
          return Fallible(self, failure, [&] {
            return self->backend->Send(endpoint, tag, FromTable(buffer), op);
          });
        },
    .receive =
        [](Instance* self, uint64_t tag, Buffer buffer, uint64_t op,
           Failure* failure) {
          return Fallible(self, failure, [&] {
            return self->backend->Receive(tag, FromTable(buffer), op);
          });
        },
    .cancel_receive =
        [](Instance* self, uint64_t op) {
          Infallible(self, [&] { self->backend->CancelReceive(op); });
        },
    .progress =
        [](Instance* self, Events* events) {
          return Infallible(self, [&] { return Progress(*self, *events); });
        },
    .prepare_to_sleep =
        [](Instance* self) {
          return Infallible(self, [&] {
            return !self->threw && self->backend->PrepareToSleep();
          });
        },
    .share =
        [](Instance* self, uint64_t endpoint, void* data, size_t length,
           int memfd, Failure* failure) {
          return Fallible(self, failure, [&] {
            return self->backend->Share(endpoint, static_cast<std::byte*>(data),
                                        length, UniqueFd(memfd));
          });
        },
    .take_peer_memory =
        [](Instance* self, uint64_t endpoint, uint64_t peer_memory,
           Failure* failure) {
          return Fallible(self, failure,
                          [&] {
                            return self->backend->TakePeerMemory(endpoint,
                                                                 peer_memory);
                          })
              .Release();
        },
    .send_in_place =
        [](Instance* self, uint64_t endpoint, uint64_t tag,
           uint64_t peer_memory, size_t length, uint64_t op, Failure* failure) {
          return Fallible(self, failure, [&] {
            return self->backend->SendInPlace(endpoint, tag, peer_memory,
                                              length, op);
          });
        },
};

}  // namespace
}  // namespace kvf::table

// NOLINTNEXTLINE(readability-identifier-naming): a C symbol.
extern "C" KVF_API const kvf::table::Functions* kvferry_backend_table() {
  return &kvf::table::kFunctions;
}
