#ifndef KVFERRY_TRANSFER_BASE_CPUS_H_
#define KVFERRY_TRANSFER_BASE_CPUS_H_

#include <cstddef>
#include <string>

namespace kvf {

// How many processors this thread can keep busy: those that it may run on, or
// fewer under a container's quota.
size_t UsableCpus(const std::string& quota_file = "/sys/fs/cgroup/cpu.max");

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_CPUS_H_
