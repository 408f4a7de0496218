#include "transfer/agent/link/rail_pairs.h"

#include <utility>

#include "transfer/protocol/features.h"

namespace kvf {
namespace {

struct End {
  size_t entry;
  const std::string& network;
  size_t rails = 0;
};

std::vector<End> EndsOf(const AgentInfo& info, const std::string& backend,
                        size_t most) {
  std::vector<End> ends;
  for (size_t i = 0; i < info.backends.size() && ends.size() < most; ++i) {
    if (info.backends[i].name == backend)
      ends.push_back({i, info.backends[i].network});
  }
  return ends;
}

}  // namespace

std::vector<RailPair> PairRails(const AgentInfo& self, const AgentInfo& peer,
                                const std::string& backend,
                                absl::FunctionRef<bool(RailPair)> reaches) {
  const Features features =
      Features::FromNames(self.features) & Features::FromNames(peer.features);
  const size_t most = features.Has(Feature::kRails) ? kMaxDevices : 1;
  std::vector<End> ours = EndsOf(self, backend, most);
  std::vector<End> theirs = EndsOf(peer, backend, most);

  std::vector<RailPair> pairs;
  const auto pair_unused = [&](bool of_ours, bool on_one_network) {
    const auto pair_of = [of_ours](const End& end, const End& other) {
      return of_ours ? RailPair{end.entry, other.entry}
                     : RailPair{other.entry, end.entry};
    };
    for (End& end : of_ours ? ours : theirs) {
      if (end.rails > 0 || (on_one_network && end.network.empty())) continue;
      End* least_used = nullptr;
      for (End& other : of_ours ? theirs : ours) {
        if ((least_used == nullptr || other.rails < least_used->rails) &&
            (!on_one_network || other.network == end.network) &&
            reaches(pair_of(end, other)))
          least_used = &other;
      }
      if (least_used == nullptr) continue;
      ++end.rails;
      ++least_used->rails;
      pairs.push_back(pair_of(end, *least_used));
    }
  };
  const bool ours_first = self.incarnation <= peer.incarnation;
  // The rest may be routed to each other, which only a probe can tell.
  for (const bool on_one_network : {true, false}) {
    pair_unused(ours_first, on_one_network);
    pair_unused(!ours_first, on_one_network);
  }
  return pairs;
}

}  // namespace kvf
