// scenarios NAME [sessions=N] [live=N] [tokens=N] [peers=N] [OPTION=VALUE...]
// prints one JSON object. `./dev bench` runs it.
#include <sys/resource.h>

#include <map>

#include "benchmarks/scenarios/scenario.h"
#include "cli/process/child.h"
#include "cli/process/hub.h"
#include "cli/support/error.h"
#include "cli/support/report.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

Figures Measure(Team& team, const Scenario& scenario) {
  if (scenario.name == "sessions") return MeasureSessions(team, scenario);
  if (scenario.name == "footprint") return MeasureFootprint(team, scenario);
  if (scenario.name == "idle") return MeasureIdle(team, scenario);
  if (scenario.name == "fairness") return MeasureFairness(team, scenario);
  if (scenario.name == "streaming") return MeasureStreaming(team, scenario);
  throw UsageError(
      "name one of sessions, footprint, idle, fairness, streaming, "
      "frozen_senders and frozen_receivers");
}

Figures Run(const Scenario& scenario) {
  if (scenario.name == "frozen_senders" || scenario.name == "frozen_receivers")
    return MeasureFrozenPeers(scenario, scenario.name == "frozen_receivers");
  return Decode<Figures>(RunTeam("scenario", Encode(scenario), {}));
}

Scenario ParseScenario(int argc, char** argv) {
  Scenario scenario{argc > 1 ? argv[1] : ""};
  const std::map<std::string_view, uint64_t*> counts = {
      {"sessions", &scenario.sessions},
      {"live", &scenario.live},
      {"tokens", &scenario.tokens},
      {"peers", &scenario.peers}};
  for (int i = 2; i < argc; ++i) {
    const std::vector<std::string_view> words = Split(argv[i], '=');
    if (words.size() != 2) {
      throw UsageError(Cat(Quoted(argv[i]), " is not NAME=VALUE"));
    }
    if (counts.contains(words[0])) {
      *counts.at(words[0]) = ParseSize(words[1]);
    } else {
      scenario.options.emplace_back(words[0], words[1]);
    }
  }
  if (scenario.sessions == 0 || scenario.live == 0 || scenario.peers == 0) {
    throw UsageError("sessions, live and peers cannot be 0");
  }
  return scenario;
}

// Hundreds of transceivers in one process pass the usual soft limit.
void AllowManyDescriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int Main(int argc, char** argv) {
  if (ChildProgram(argc, argv) == kHalfOfFleet) return ServeHalfOfFleet();
  if (!ChildProgram(argc, argv).empty()) return ServeRank(Measure);
  try {
    AllowManyDescriptors();
    Report report;
    for (const auto& [name, value] : Run(ParseScenario(argc, argv))) {
      report.fields.emplace_back(name, value);
    }
    return Publish(report, /*json=*/true);
  } catch (const std::exception& error) {
    Warn(error.what());
    return ExitStatusFor(error);
  }
}

}  // namespace
}  // namespace kvf::cli

int main(int argc, char** argv) { return kvf::cli::Main(argc, argv); }
