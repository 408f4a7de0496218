#include "transfer/agent/config/open_backends.h"

#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "transfer/backends/loader.h"
#include "transfer/base/log.h"

namespace kvf {

absl::StatusOr<std::vector<NamedBackend>> OpenBackends(
    const Options& options, const BackendConfig& config) {
  const bool automatic = options.backends.empty();
  std::vector<NamedBackend> opened;
  std::vector<std::string> faults;
  for (const std::string& name :
       automatic ? std::vector<std::string>{"shm", "ucx", "ofi"}
                 : options.backends) {
    // It has no TCP to fall back to, so there is nothing to forbid it.
    BackendConfig own = config;
    own.require_rdma = config.require_rdma && name != "shm";
    absl::StatusOr<std::unique_ptr<Backend>> backend = OpenBackend(name, own);
    if (backend.ok()) {
      opened.push_back({name, *std::move(backend)});
    } else if (automatic) {
      Log(KVF_LOG_INFO, "going without backend ", name, ": ",
          backend.status().message());
      faults.push_back(absl::StrCat(name, ": ", backend.status().message()));
    } else {
      return Annotate(backend.status(), "backend ", name);
    }
  }
  if (opened.empty())
    return Error(KVF_UNSUPPORTED, "no backend could be opened. ",
                 absl::StrJoin(faults, ". "));
  if (config.require_rdma && opened.size() == 1 && opened[0].name == "shm") {
    return Error(KVF_UNSUPPORTED,
                 "require_rdma is set, and no backend has RDMA. ",
                 absl::StrJoin(faults, ". "));
  }
  return opened;
}

}  // namespace kvf
