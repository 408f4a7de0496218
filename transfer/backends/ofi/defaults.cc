#include "transfer/backends/ofi/defaults.h"

#include <dlfcn.h>
#include <rdma/fabric.h>

#include <cstdlib>
#include <string_view>
#include <utility>

#include "kvferry.h"

namespace kvf::ofi {
namespace {

// docs/backends-ofi.md gives the reasons.
constexpr std::pair<std::string_view, const char*> kDefaults[] = {
    {"FI_MR_CACHE_MAX_COUNT", "0"}, {"FI_MR_CACHE_MONITOR", "disabled"},
    {"FI_OFI_RXM_USE_SRX", "1"},    {"FI_OFI_RXM_MSG_RX_SIZE", "512"},
    {"FI_OFI_RXM_SAR_LIMIT", "0"},  {"FI_UNIVERSE_SIZE", "128"},
};

}  // namespace

bool IsBundled() {
  Dl_info library{};
  return dladdr(reinterpret_cast<const void*>(&fi_version), &library) != 0 &&
         std::string_view(library.dli_fname).find("libfabric-kvferry") !=
             std::string_view::npos;
}

}  // namespace kvf::ofi

// NOLINTNEXTLINE(readability-identifier-naming): a C symbol.
extern "C" KVF_API const char* kvferry_ofi_getenv(const char* name) {
  if (const char* given = secure_getenv(name)) return given;
  for (const auto& [variable, value] : kvf::ofi::kDefaults) {
    if (variable == name) return value;
  }
  return nullptr;
}
