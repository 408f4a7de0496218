#include "cli/doctor/peer.h"

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include "cli/doctor/port.h"
#include "cli/process/tcp.h"
#include "cli/support/options.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr double kPatienceSeconds = 5;
constexpr kvf_code kThisSideFailed = -1;

// In order. At kStart, this side opens a rank of its own.
enum Step { kResolve, kConnect, kAnswer, kStart, kSecret, kBackend };
constexpr std::array kStepNames = {"resolve", "connect", "answer",
                                   "start",   "secret",  "backend"};

struct Fault {
  Step step;
  std::string verdict;
  std::string cause;
  std::string remedy;
};

Finding Passed(Step step, std::string detail) {
  return {kStepNames.at(step), Finding::kOk, std::move(detail)};
}

PeerFindings Failed(Findings findings, const Fault& fault) {
  const std::string step = kStepNames.at(fault.step);
  findings.push_back({"peer", Finding::kFault,
                      Cat("the step '", step, "' failed: ", fault.cause),
                      fault.remedy});
  return {fault.verdict, step, std::move(findings)};
}

Fault FaultAt(const PortFinding& port) {
  return {port.kind == PortFinding::kNotARank ? kAnswer : kConnect,
          "unreachable", port.detail, port.remedy};
}

// All at once, since each may be silent.
std::vector<PortFinding> ExamineAll(const std::vector<std::string>& addresses) {
  std::vector<std::future<PortFinding>> pending;
  pending.reserve(addresses.size());
  for (const std::string& address : addresses) {
    pending.push_back(
        std::async(std::launch::async, ExaminePort, address, kPatienceSeconds));
  }
  std::vector<PortFinding> ports;
  ports.reserve(pending.size());
  for (auto& port : pending) ports.push_back(port.get());
  return ports;
}

kvferry::Result Probe(const std::string& address,
                      const kvferry::Options& options) try {
  // A probe compares no caches, so any will do.
  uint8_t byte = 0;
  const int64_t extents[] = {1, 1, 1};
  const kvf_tensor tensor{sizeof tensor,     &byte, 0,
                          "block token dim", 3,     extents};
  const kvf_group group{sizeof group, nullptr, "uint8", 1, &tensor, 1};
  const kvferry::Transceiver self({sizeof(kvf_cache), &group, 1}, options);
  return self.Probe(address).Wait();
} catch (const kvferry::Error& error) {
  if (error.code() == KVF_INVALID_ARGUMENT) throw;
  return {kThisSideFailed, error.what()};
}

Fault BackendIsUnreachable(const kvferry::Result& result) {
  const std::string name =
      result.transport.substr(0, result.transport.find('/'));
  const bool has_own_ports = std::ranges::any_of(
      kvferry::Backends(KVF_BACKENDS_NO_LOAD), [&](const kvf_backend& backend) {
        return backend.name == name && *backend.library != '\0';
      });
  return {kBackend, "unreachable", result.message,
          has_own_ports
              ? "this backend dials ports of its own, in both directions: set "
                "port_range on both sides and allow it in the firewall, or "
                "use the tcp backend, which needs only the listen port"
              : "check that the address always leads to that one rank, and "
                "see the rank's log"};
}

Fault FaultOf(const kvferry::Result& result) {
  const std::string& cause = result.message;
  if (result.code == kThisSideFailed) {
    return {kStart, "failed", cause,
            "the fault is on this host: run `kvferry doctor` without --peer"};
  }
  // It has no code of its own.
  if ((result.code == KVF_UNSUPPORTED || result.code == KVF_UNAUTHENTICATED) &&
      cause.find("encrypt") != std::string::npos) {
    return {kSecret, "no common encryption", cause,
            "give both sides the same encrypt option, and upgrade a side that "
            "cannot encrypt"};
  }
  switch (result.code) {
    case KVF_PEER_LOST:
    case KVF_DEADLINE_EXCEEDED:
      if (!result.transport.empty()) return BackendIsUnreachable(result);
      return {kAnswer, "unreachable", cause,
              "it greets, but does not reply: it is another ZeroMQ server, or "
              "a rank that is stuck or needs a longer peer_timeout"};
    case KVF_WRONG_VERSION:
      return {kAnswer, "wrong version", cause, "upgrade the older side"};
    case KVF_DRAINING:
      return {kAnswer, "draining", cause,
              "it takes no new work; use another rank, or its successor"};
    case KVF_UNAUTHENTICATED:
      return {kSecret, "wrong secret", cause,
              "give both sides the same KVFERRY_SECRET; with "
              "KVFERRY_SECRET_FILE, each side's first line must be among the "
              "other's lines"};
    case KVF_UNSUPPORTED:
      return {kBackend, "no common backend", cause,
              "put one backend in both sides' backend option; `kvferry "
              "doctor` on each host shows which work"};
    default:
      return {kBackend, "failed", cause,
              Cat("see ", kvf_code_name(result.code), " in docs/errors.md")};
  }
}

}  // namespace

PeerFindings CheckPeer(const std::string& address, kvferry::Options options) {
  std::vector<std::string> addresses;
  try {
    addresses = ResolveAll(address);
  } catch (const UnknownName& error) {
    return Failed({}, {kResolve, "unreachable", error.what(),
                       "check the spelling and this host's DNS; a headless "
                       "Service names a pod that is not ready only with "
                       "publishNotReadyAddresses"});
  }
  Findings findings = {Passed(kResolve, Join(addresses, ", "))};

  const std::vector<PortFinding> ports = ExamineAll(addresses);
  const PortFinding& best =
      *std::ranges::max_element(ports, {}, &PortFinding::kind);
  for (const PortFinding& port : ports) {
    if (&port == &best || port.kind == PortFinding::kRank) continue;
    findings.push_back({kStepNames.at(FaultAt(port).step), Finding::kWarning,
                        port.detail, port.remedy});
  }
  if (best.kind >= PortFinding::kNotARank)
    findings.push_back(Passed(kConnect, best.address));
  if (best.kind != PortFinding::kRank) return Failed(findings, FaultAt(best));

  if (!FindOption(options, "listen")) {
    // Some backends need the peer to reach this side too.
    if (const auto local = LocalAddressTowards(best.address))
      options.emplace_back("listen", OnAnyPort(*local));
  }
  const kvferry::Result result = Probe(address, options);
  const std::optional<Fault> fault =
      result.ok() ? std::nullopt : std::optional(FaultOf(result));
  if (!fault || fault->step > kAnswer)
    findings.push_back(Passed(kAnswer, best.detail));
  if (!fault || fault->step > kSecret) {
    findings.push_back(Passed(kSecret, HasSecret(options)
                                           ? "each side accepts the other's"
                                           : "neither side has one"));
  }
  if (fault) return Failed(findings, *fault);
  findings.push_back(Passed(kBackend, result.transport));
  findings.push_back({"peer", Finding::kOk,
                      Cat(address, " answered over ", result.transport, " in ",
                          Fixed(result.seconds.total * 1e3, 1), " ms")});
  return {"ok", "", findings};
}

}  // namespace kvf::cli
