#ifndef KVFERRY_CLI_PROCESS_PARTNER_H_
#define KVFERRY_CLI_PROCESS_PARTNER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/process/child.h"
#include "kvferry.hpp"

namespace kvf::cli {

enum class Side : uint8_t { kPrefill, kDecode };

// Which sides of a job run here. With no `side`, both do.
struct Placement {
  std::optional<Side> side;
  std::string listen;
  std::string connect;

  bool Runs(Side wanted) const { return !side || *side == wanted; }
};

// What both sides must have been told alike, by name.
using Terms = std::vector<std::pair<std::string, std::string>>;

// The same command on another host, running the other side.
struct Partner {
  Channel channel;
  Side side;
};

// Empty if both sides run here. Otherwise finds the partner, throws UsageError
// if its terms differ, and has `options` listen on the interface that reached
// it, unless they name one.
std::optional<Partner> MeetPartner(const Placement& placement, Terms terms,
                                   kvferry::Options& options);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PROCESS_PARTNER_H_
