// What is found at a TCP port, with no help from the library.
#ifndef KVFERRY_CLI_DOCTOR_PORT_H_
#define KVFERRY_CLI_DOCTOR_PORT_H_

#include <string>

namespace kvf::cli {

struct PortFinding {
  // How far it got, from worst to best.
  enum Kind { kNoRoute, kNotConnected, kNotARank, kRank };

  std::string address;
  Kind kind = kRank;
  std::string detail;  // A sentence that names the address.
  std::string remedy;  // Unless it is a rank.
};

// Connects to the numeric `address` and listens. A server that says nothing is
// asked for /metrics. It waits `patience` seconds for each of the two.
PortFinding ExaminePort(const std::string& address, double patience);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_DOCTOR_PORT_H_
