#include "cli/chaos/chaos.h"

#include <unistd.h>

#include <algorithm>
#include <random>
#include <stdexcept>
#include <utility>

#include "cli/chaos/findings.h"
#include "cli/chaos/fleet.h"
#include "cli/chaos/leaks.h"
#include "cli/chaos/storm.h"
#include "cli/support/error.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr size_t kMostNamedOfAKind = 10;

void AddDefaults(kvferry::Options& options) {
  const auto is_set = [&](const std::string& name) {
    return std::ranges::count(options, name, [](const auto& option) {
             return option.first;
           }) > 0;
  };
  if (is_set("listen") || is_set("advertise")) {
    throw UsageError("chaos chooses its own addresses; see --host and --links");
  }
  // Small chunks and a small pool make for many moments at which to be hurt.
  for (const auto& option : kvferry::Options{
           {"timeout", Fixed(kChaosSessionTimeout, 3) + "s"},
           {"peer_timeout", Fixed(kChaosPeerTimeout, 3) + "s"},
           {"quarantine_ttl", Fixed(kChaosQuarantineTtl, 3) + "s"},
           {"chunk_size", "128KiB"},
           {"staging_size", "6MiB"},
       }) {
    if (!is_set(option.first)) options.push_back(option);
  }
}

void SettleNetwork(ChaosFlags& flags) {
  const bool may_cut = flags.links > 0 || !flags.links_to_cut.empty();
  if (flags.faults.empty()) {
    flags.faults = {Fault::kFreeze, Fault::kKill, Fault::kReset};
    if (may_cut) flags.faults.push_back(Fault::kCut);
  }
  if (!may_cut && std::ranges::count(flags.faults, Fault::kCut) > 0)
    throw UsageError("the fault 'cut' needs --links or --cut");
  // Nothing else can reach those namespaces.
  if (flags.links > 0) flags.worker.options.emplace_back("insecure", "on");
}

// Has every worker send to every other. Returns the pairs that cannot.
std::vector<std::string> BrokenPairs(Fleet& fleet, double patience,
                                     const Findings& findings) {
  constexpr int kLeastAttempts = 3;
  const Order order{.tokens = 256, .timeout = kChaosSessionTimeout};
  std::vector<std::string> broken;
  fleet.Drain();
  const double deadline = Now() + patience;
  for (uint32_t from = 0; from < fleet.size(); ++from) {
    for (uint32_t to = 0; to < fleet.size(); ++to) {
      const uint64_t before = findings.succeeded;
      for (int tries = 0; from != to && findings.succeeded == before; ++tries) {
        if (tries >= kLeastAttempts && Now() > deadline) {
          broken.push_back(Cat("worker ", from, " cannot send to worker ", to));
          break;
        }
        if (tries > 0) AwaitInput({}, 0.1);
        fleet.Launch(from, order, to, order);
        fleet.Drain();
      }
    }
  }
  return broken;
}

// What the workers still hold once they have had `patience` to let go.
std::vector<std::string> LastingLeaks(Fleet& fleet, const Levels& before,
                                      double patience) {
  constexpr double kPause = 0.1;
  for (int audits = 0;; ++audits) {
    fleet.Audit();
    std::vector<std::string> leaks;
    for (uint32_t worker = 0; worker < fleet.size(); ++worker) {
      for (const std::string& leak :
           FindLeaks(before, fleet.levels(worker), fleet.size() - 1)) {
        leaks.push_back(Cat("worker ", worker, " has ", leak));
      }
    }
    if (leaks.empty() || audits * kPause >= patience) return leaks;
    AwaitInput({}, kPause);
  }
}

Findings Run(const ChaosFlags& flags) {
  Findings findings;
  Network network =
      flags.links > 0
          ? Network::Isolated(flags.workers, flags.links)
          : Network::Existing(flags.workers, flags.hosts, flags.links_to_cut);
  Fleet fleet(network.places(), flags.worker, flags.patience, findings);
  if (const auto broken = BrokenPairs(fleet, flags.patience, findings);
      !broken.empty()) {
    throw std::runtime_error(Cat("before any fault, ", broken.front(),
                                 "; --verbose gives the cause"));
  }
  fleet.Audit();
  // The last worker is never the saboteur.
  const Levels before = fleet.levels(fleet.size() - 1);

  RunStorm(fleet, network, flags.faults, flags.seconds, flags.worker.seed,
           findings);

  fleet.Note("the faults are over");
  for (const std::string& pair : BrokenPairs(fleet, flags.patience, findings)) {
    findings.hangs.push_back("after the faults, " + pair);
  }
  findings.leaks = LastingLeaks(fleet, before, flags.patience);
  fleet.Note("the audit is over");
  for (const std::string& file : fleet.Dismiss()) {
    if (access(file.c_str(), F_OK) != 0) continue;
    findings.leaks.push_back(file + " was left behind");
  }
  return findings;
}

}  // namespace

Report Chaos(ChaosFlags flags) {
  const uint64_t seed = flags.seed ? *flags.seed : std::random_device()();
  flags.worker.seed = seed;
  AddDefaults(flags.worker.options);
  SettleNetwork(flags);
  const Findings found = Run(flags);

  const std::string transport =
      Join({found.transports.begin(), found.transports.end()}, "+");
  std::vector<std::string> outcomes;
  for (const auto& [code, count] : found.outcomes) {
    outcomes.push_back(Cat(Grouped(count), " ", code));
  }
  Report report{
      {
          {"seed", seed},
          {"seconds", flags.seconds},
          {"transport", transport},
          {"sessions", found.sessions},
          {"succeeded", found.succeeded},
          {"undisturbed", found.undisturbed},
          {"collateral", found.collateral},
          {"faults", found.kills + found.freezes + found.resets + found.cuts},
          {"kills", found.kills},
          {"freezes", found.freezes},
          {"resets", found.resets},
          {"cuts", found.cuts},
          {"writes_resumed", found.writes_resumed},
          {"cancels", found.cancels},
          {"buffers_quarantined", found.buffers_quarantined},
          {"outcomes", found.outcomes},
      },
      {
          Cat("run        ", flags.workers, " processes for ",
              Fixed(flags.seconds, 1), " s over ", transport, ", seed ", seed),
          Cat("sessions   ", Grouped(found.sessions), ", of which ",
              Grouped(found.succeeded), " succeeded on both sides; ",
              found.collateral, " of the ", Grouped(found.undisturbed),
              " undisturbed ones failed"),
          Cat("outcomes   ", Join(outcomes, ", ")),
          Cat("faults     ", found.kills, " kills, ", found.freezes,
              " freezes, ", found.resets, " resets and ", found.cuts,
              " cuts, beside ", Grouped(found.cancels), " cancels; ",
              Grouped(found.writes_resumed), " writes resumed, and ",
              Grouped(found.buffers_quarantined), " buffers were quarantined"),
      }};
  std::vector<std::string> counts;
  for (const auto& [key, list] : {std::pair("corruptions", &found.corruptions),
                                  {"late_writes", &found.late_writes},
                                  {"hangs", &found.hangs},
                                  {"leaks", &found.leaks},
                                  {"crashes", &found.crashes}}) {
    report.fields.emplace_back(key, list->size());
    counts.push_back(Cat(list->size(), " ", key));
    for (size_t i = 0; i < std::min(list->size(), kMostNamedOfAKind); ++i) {
      report.problems.push_back(Cat(key, ": ", (*list)[i]));
    }
  }
  // A few are no fault: a busy machine starves a worker past peer_timeout.
  if (found.collateral >= 10 && found.collateral * 4 > found.undisturbed) {
    report.problems.push_back(
        Cat(found.collateral, " of ", found.undisturbed,
            " sessions that no fault came near failed; --verbose names them"));
  }
  report.lines.push_back(Cat("found      ", Join(counts, ", ")));
  return report;
}

}  // namespace kvf::cli
