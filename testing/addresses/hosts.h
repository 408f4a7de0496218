// Two hosts, as network namespaces that live and die with their processes.
#ifndef KVFERRY_TESTING_ADDRESSES_HOSTS_H_
#define KVFERRY_TESTING_ADDRESSES_HOSTS_H_

#include <memory>
#include <string>
#include <vector>

#include "testing/faults/fixture.h"

namespace kvf::test {

// Hosts 1 and 2 are 192.0.2.1 and 192.0.2.2 on the interface "cable". In a
// command or an address, "@" is the host's own number, and "~" the other's.
class Hosts : public FaultTest {
 protected:
  void SetUp() override;

  // Another cable, between `network` + "1" and `network` + "2".
  AssertionResult Lay(const std::string& cable, const std::string& network);
  // Its standard output and error, and then "status N".
  std::string Output(int host, const std::string& command);
  AssertionResult Shell(int host, const std::string& command);
  AssertionResult OnBoth(const std::string& command);
  bool HasNftables() { return Shell(1, "nft list ruleset"); }
  // Both hosts drop every new connection but those to these TCP ports.
  AssertionResult AllowOnly(const std::string& ports);

  std::shared_ptr<Process> NewProcess(int host);
  // In a process of its own, unless one is given.
  std::unique_ptr<Rank> Open(int host, const std::string& listen,
                             kvferry::Options more = {},
                             std::shared_ptr<Process> process = nullptr);
  AssertionResult MoveBothWays(Rank& one, Rank& other);
  // Each "ADDRESS:PORT" that a TCP socket listens at.
  std::vector<std::string> Listeners(int host);

  static std::string Expand(int host, std::string text);

 private:
  Process hosts_[2];
  int requests_ = 0;
};

// Those that are built on a library, which listens on ports of its own.
std::vector<std::string> LibraryBackends();

#define KVF_FOR_BACKENDS(Suite, ...)                                       \
  INSTANTIATE_TEST_SUITE_P(                                                \
      , Suite, ::testing::ValuesIn(std::vector<std::string>{__VA_ARGS__}), \
      [](const auto& info) { return info.param; })

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_ADDRESSES_HOSTS_H_
