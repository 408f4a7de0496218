#ifndef KVFERRY_CLI_CHAOS_CHAOS_H_
#define KVFERRY_CLI_CHAOS_CHAOS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/chaos/messages.h"
#include "cli/support/report.h"

namespace kvf::cli {

struct ChaosFlags {
  double seconds = 60;
  std::optional<uint64_t> seed;
  uint32_t workers = 4;
  std::vector<Fault> faults;  // Empty means all that the network allows.
  // The arguments of Network::Isolated if `links` is not 0, or else of
  // Existing.
  uint32_t links = 0;
  std::vector<std::string> hosts;
  std::vector<std::string> links_to_cut;
  // How long a worker may take beyond a deadline, or to give everything back.
  double patience = 30;
  // Its options outrank those that chaos sets.
  WorkerSettings worker;
};

Report Chaos(ChaosFlags flags);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_CHAOS_CHAOS_H_
