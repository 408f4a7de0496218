#include "testing/addresses/hosts.h"

#include <algorithm>
#include <cstdio>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "common/process/network.h"

namespace kvf::test {

void Hosts::SetUp() {
  for (Process& host : hosts_) {
    if (!host.Run([] { return process::EnterNetwork(); }))
      GTEST_SKIP() << "making a network namespace needs root";
  }
  if (!Lay("cable", "192.0.2."))
    GTEST_SKIP() << "this needs iproute2, and a kernel with veth";
}

AssertionResult Hosts::Lay(const std::string& cable,
                           const std::string& network) {
  AssertionResult laid =
      Shell(1, "ip link add " + cable + " type veth peer name " + cable +
                   " netns " + std::to_string(hosts_[1].pid()));
  if (laid) {
    laid = OnBoth("ip link set lo up && ip address add " + network +
                  "@/24 dev " + cable + " && ip link set " + cable + " up");
  }
  if (!laid) return laid;
  return Eventually([&]() -> bool {
    return OnBoth("ip link show " + cable + " | grep -q 'state UP'");
  });
}

std::string Hosts::Output(int host, const std::string& command) {
  return hosts_[host - 1].Run(
      [](const std::string& line) {
        std::string output;
        FILE* pipe = popen(line.c_str(), "r");
        if (pipe == nullptr) return output;
        for (int c = 0; (c = fgetc(pipe)) != EOF;)
          output += static_cast<char>(c);
        pclose(pipe);
        return output;
      },
      "(" + Expand(host, command) + ") 2>&1; printf 'status %d' $?");
}

AssertionResult Hosts::Shell(int host, const std::string& command) {
  const std::string output = Output(host, command);
  if (output.ends_with("status 0")) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << command << ": " << output;
}

AssertionResult Hosts::OnBoth(const std::string& command) {
  const AssertionResult first = Shell(1, command);
  return first ? Shell(2, command) : first;
}

AssertionResult Hosts::AllowOnly(const std::string& ports) {
  return OnBoth(
      "nft 'add table inet wall; add chain inet wall in { type filter hook "
      "input priority 0; }; add rule inet wall in tcp flags & (syn | ack) == "
      "syn tcp dport != { " +
      ports + " } drop'");
}

std::shared_ptr<Process> Hosts::NewProcess(int host) {
  auto child = std::make_shared<Process>();
  if (!child->Run(
          [](const std::string& path) { return process::EnterNetwork(path); },
          "/proc/" + std::to_string(hosts_[host - 1].pid()) + "/ns/net"))
    throw std::runtime_error("cannot enter the host's network");
  return child;
}

std::unique_ptr<Rank> Hosts::Open(int host, const std::string& listen,
                                  kvferry::Options more,
                                  std::shared_ptr<Process> process) {
  more.insert(more.begin(), {{"listen", Expand(host, listen)},
                             {"secret", "shared"},
                             {"peer_timeout", "20s"}});
  return std::make_unique<Rank>(
      PlainCache(64), Patient(more),
      process ? std::move(process) : NewProcess(host));
}

AssertionResult Hosts::MoveBothWays(Rank& one, Rank& other) {
  const AssertionResult there =
      Moves(one, other, PlainRequest(std::to_string(++requests_), 0, 64));
  if (!there) return there;
  return Moves(other, one, PlainRequest(std::to_string(++requests_), 0, 64));
}

std::vector<std::string> Hosts::Listeners(int host) {
  std::istringstream lines(Output(host, "ss -Hltn | awk '{print $4}'"));
  std::vector<std::string> listeners;
  for (std::string line;
       std::getline(lines, line) && !line.starts_with("status");)
    listeners.push_back(line);
  return listeners;
}

std::string Hosts::Expand(int host, std::string text) {
  std::ranges::replace(text, '@', host == 1 ? '1' : '2');
  std::ranges::replace(text, '~', host == 1 ? '2' : '1');
  return text;
}

std::vector<std::string> LibraryBackends() {
  std::vector<std::string> names;
  for (const kvf_backend& backend : kvferry::Backends(KVF_BACKENDS_NO_LOAD)) {
    if (backend.reaches_other_hosts != 0 && *backend.library != '\0')
      names.emplace_back(backend.name);
  }
  return names;
}

}  // namespace kvf::test
