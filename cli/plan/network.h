#ifndef KVFERRY_CLI_PLAN_NETWORK_H_
#define KVFERRY_CLI_PLAN_NETWORK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cli/plan/traffic.h"

namespace kvf::cli {

// What joins the two sides. Speeds are in bytes a second.
struct Network {
  double link_speed = 0;
  // The share of that which is left after packet headers.
  double efficiency = 0.95;
  // Neighbouring ranks share a link. By default a whole side does.
  uint32_t ranks_per_link = UINT32_MAX;
  double round_trip_seconds = 1e-4;
  // TCP connections do not share a link equally, and a request waits for its
  // slowest. Each time that a pair of ranks becomes busy it gets a random
  // weight, whose logarithm has this standard deviation.
  double unevenness = 0.75;
  // The most that one rank can copy to or from staging, if that is known.
  std::optional<double> rank_speed;

  double payload_speed() const { return link_speed * efficiency; }
};

// How much the traffic asks of each resource: each link, and each rank's
// copying, on both sides.
class Demand {
 public:
  Demand(const Traffic& traffic, const Network& network, bool compressed);

  size_t resources() const { return seconds_.size(); }
  // The busiest of the four resources that the write passes through.
  size_t BottleneckOf(const Write& write) const;
  bool IsLink(size_t resource) const { return resource < first_rank_; }
  // How long the write would take, if it had the resource to itself.
  double SecondsOn(size_t resource, const Write& write) const;

  // These are summed over all requests.
  double busiest_link_seconds() const;
  double busiest_rank_seconds() const;
  double busiest_rank_bytes() const;

 private:
  std::array<size_t, 4> PathOf(const Write& write) const;

  Network network_;
  bool compressed_;
  // Resources are numbered: prefill's links, decode's links, prefill's ranks,
  // decode's ranks.
  size_t first_decode_link_;
  size_t first_rank_;
  size_t first_decode_rank_;
  std::vector<double> seconds_;
  std::vector<double> bytes_;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_NETWORK_H_
