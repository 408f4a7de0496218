// What the kernel says about the host's network and limits.
#ifndef KVFERRY_CLI_DOCTOR_MACHINE_H_
#define KVFERRY_CLI_DOCTOR_MACHINE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cli/doctor/finding.h"

namespace kvf::cli {

struct RdmaPort {
  std::string name;  // "mlx5_0:1"
  bool active = false;
  std::string description;
  std::string verbs_file;  // "uverbs0"
};

// Those that are down too. `sysfs` and `dev` are the folders /sys and /dev.
std::vector<RdmaPort> FindRdmaPorts(const std::string& sysfs);
Findings CheckRdma(const std::vector<RdmaPort>& ports, const std::string& dev);
// `transports` are those that the self-tests took.
Findings CheckFallback(const std::vector<RdmaPort>& ports,
                       const std::vector<std::string>& transports);

Findings CheckInterfaces();

// UINT64_MAX if there is no limit.
uint64_t LockableBytes();
Finding CheckLockedMemory(uint64_t lockable, uint64_t staging, bool rdma);

Finding CheckNumaBinding();
Finding CheckDescriptors();

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_DOCTOR_MACHINE_H_
