#ifndef KVFERRY_CLI_PROCESS_TEAM_H_
#define KVFERRY_CLI_PROCESS_TEAM_H_

#include <cstddef>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "cli/process/child.h"
#include "cli/process/team_message.h"

namespace kvf::cli {

// A rank's view of a job in which every rank is a process that runs the same
// function. Prefill's ranks are numbered first. See hub.h for the parent.
class Team {
 public:
  Team(Channel& hub, const Enrolment& enrolment)
      : hub_(hub), rank_(enrolment.rank), leads_(enrolment.leads) {}

  size_t rank() const { return rank_; }
  // True for one rank on each host. Its outcome is the job's.
  bool leads() const { return leads_; }

  // Waits for every rank to call it, and returns their values by rank.
  template <typename T>
  std::vector<T> AllGather(const T& value) {
    std::vector<T> values;
    for (const std::string& part : Exchange(Encode(value))) {
      values.push_back(Decode<T>(part));
    }
    return values;
  }
  void Barrier() { Exchange({}); }

 private:
  std::vector<std::string> Exchange(std::string part);

  Channel& hub_;
  size_t rank_;
  bool leads_;
};

TeamMessage FailureMessage(const std::exception& error);

int ServeEncodedRank(
    const std::function<std::string(Team&, const std::string&)>& run);

// A rank's whole `main`. What `run` throws becomes the job's error.
template <typename Settings, typename Outcome>
int ServeRank(Outcome (*run)(Team&, const Settings&)) {
  return ServeEncodedRank([run](Team& team, const std::string& settings) {
    return Encode(run(team, Decode<Settings>(settings)));
  });
}

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PROCESS_TEAM_H_
