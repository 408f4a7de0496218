// The C function that lists the backends.
#include <mutex>
#include <set>

#include "abi/boundary.h"
#include "transfer/backends/loader.h"
#include "transfer/base/text.h"

// The C functions must be global.
using namespace kvf;  // NOLINT(google-build-using-namespace)

namespace {

// A copy that is never freed. Equal texts share one, so asking again is free.
const char* Permanent(std::string_view text) {
  static std::mutex mutex;
  static auto& texts = *new std::set<std::string, std::less<>>;
  const std::lock_guard lock(mutex);
  return texts.emplace(text).first->c_str();
}

kvf_backend Report(const BackendDescription& backend, bool load) {
  const PluginState plugin = InspectPlugin(backend, load);
  return {
      .name = Permanent(backend.name),
      .summary = Permanent(backend.summary),
      .reaches_other_hosts = backend.reaches_other_hosts,
      .can_use_rdma = backend.can_use_rdma,
      .loaded = plugin.loaded,
      .code = CodeOf(plugin.fault),
      .message = Permanent(Printable(plugin.fault.message(), 4096)),
      .plugin_path = Permanent(plugin.path),
      .library = Permanent(backend.library),
      .library_version = Permanent(plugin.library_version),
      .library_path = Permanent(plugin.library_path),
  };
}

}  // namespace

kvf_error* kvf_backends(uint32_t flags, kvf_backend* backends, size_t capacity,
                        size_t* count) {
  return Guard([&]() -> absl::Status {
    if (flags > KVF_BACKENDS_NO_LOAD) {
      return Error(KVF_UNSUPPORTED, "flags is ", flags,
                   ", which sets a bit that kvferry ", kvf_version(),
                   " does not have");
    }
    KVF_RETURN_IF_ERROR(NotNull(count, "count"));
    if (capacity > 0) KVF_RETURN_IF_ERROR(CheckOutput(backends, "backends"));
    KVF_ASSIGN_OR_RETURN(const auto found, DiscoverBackends());

    std::vector<kvf_backend> reports(std::min(capacity, found.size()));
    for (size_t i = 0; i < reports.size(); ++i)
      reports[i] = Report(found[i], (flags & KVF_BACKENDS_NO_LOAD) == 0);
    WriteStructs(reports, backends);
    *count = found.size();
    return absl::OkStatus();
  });
}
