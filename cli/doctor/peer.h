#ifndef KVFERRY_CLI_DOCTOR_PEER_H_
#define KVFERRY_CLI_DOCTOR_PEER_H_

#include <string>

#include "cli/doctor/finding.h"
#include "kvferry.hpp"

namespace kvf::cli {

// docs/cli.md lists the verdicts and the steps.
struct PeerFindings {
  std::string verdict;
  std::string failed_step;  // Empty if none did.
  // The steps that passed, and then the check "peer" with the outcome.
  Findings findings;
};

// Follows the way to the transceiver at `address`, from its name to a write.
PeerFindings CheckPeer(const std::string& address, kvferry::Options options);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_DOCTOR_PEER_H_
