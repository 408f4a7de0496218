#ifndef KVFERRY_TRANSFER_BACKENDS_OFI_MEMORY_MONITOR_H_
#define KVFERRY_TRANSFER_BACKENDS_OFI_MEMORY_MONITOR_H_

namespace kvf::ofi {

// To cache registrations, libfabric patches munmap, over the patch of any other
// libfabric or UCX in the process, whose own cache then goes stale. Staging is
// registered once, and needs no cache. So the bundled libfabric, which nothing
// else uses, is given a monitor that watches nothing. Call it before a domain
// is opened.
void KeepBundledLibraryFromPatching();

}  // namespace kvf::ofi

#endif  // KVFERRY_TRANSFER_BACKENDS_OFI_MEMORY_MONITOR_H_
