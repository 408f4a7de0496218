#include "transfer/backends/ofi/memory_monitor.h"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include <string_view>

namespace kvf::ofi {
namespace {

bool IsBundled() {
  Dl_info library{};
  return dladdr(reinterpret_cast<const void*>(&fi_version), &library) != 0 &&
         std::string_view(library.dli_fname).find("libfabric-kvferry") !=
             std::string_view::npos;
}

// What cannot be watched is not cached.
fi_ops_mem_monitor watch_nothing = {
    .size = sizeof(fi_ops_mem_monitor),
    .start = [](fid_mem_monitor*) { return 0; },
    .stop = [](fid_mem_monitor*) {},
    .subscribe = [](fid_mem_monitor*, const void*,
                    size_t) { return -FI_ENOSYS; },
    .unsubscribe = [](fid_mem_monitor*, const void*, size_t) {},
    .valid = [](fid_mem_monitor*, const void*, size_t) { return false; },
};

}  // namespace

void KeepBundledLibraryFromPatching() {
  static fid_mem_monitor monitor = {.fid = {.fclass = FI_CLASS_MEM_MONITOR},
                                    .export_ops = &watch_nothing};
  [[maybe_unused]] static const bool imported =
      IsBundled() && fi_import(fi_version(), "mr_cache", nullptr, 0, 0,
                               &monitor.fid, nullptr) == 0;
}

}  // namespace kvf::ofi
