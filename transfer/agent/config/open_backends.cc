#include "transfer/agent/config/open_backends.h"

#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "transfer/backends/loader.h"
#include "transfer/base/log.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

absl::StatusOr<std::vector<BackendDescription>> Wanted(const Options& options) {
  if (options.backends.empty()) return DiscoverBackends();
  std::vector<BackendDescription> wanted;
  for (const std::string& name : options.backends) {
    absl::StatusOr<BackendDescription> backend = DescribeBackend(name);
    KVF_RETURN_IF_ERROR(Annotate(backend.status(), "option backend=",
                                 Quoted(absl::StrJoin(options.backends, ","))));
    wanted.push_back(*std::move(backend));
  }
  return wanted;
}

absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendDescription& backend,
                                              BackendConfig config) {
  // One that stays on its host has no TCP to fall back to, so there is nothing
  // to forbid it.
  config.require_rdma &= backend.reaches_other_hosts;
  if (config.require_rdma && !backend.can_use_rdma)
    return Error(KVF_UNSUPPORTED, "require_rdma is set, but it has no RDMA");
  return OpenBackend(backend, config);
}

}  // namespace

absl::StatusOr<std::vector<NamedBackend>> OpenBackends(
    const Options& options, const BackendConfig& config) {
  KVF_ASSIGN_OR_RETURN(const auto wanted, Wanted(options));
  std::vector<NamedBackend> opened;
  std::vector<std::string> faults;
  bool has_rdma = false;
  for (const BackendDescription& described : wanted) {
    const std::string& name = described.name;
    absl::StatusOr<std::unique_ptr<Backend>> backend = Open(described, config);
    if (backend.ok()) {
      opened.push_back({name, *std::move(backend)});
      has_rdma |= described.reaches_other_hosts && described.can_use_rdma;
    } else if (options.backends.empty() && !IsShortage(backend.status())) {
      // A shortage passes, but the rank would lack the backend for life.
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
  if (config.require_rdma && !has_rdma) {
    return Error(KVF_UNSUPPORTED,
                 "require_rdma is set, and no backend has RDMA. ",
                 absl::StrJoin(faults, ". "));
  }
  return opened;
}

}  // namespace kvf
