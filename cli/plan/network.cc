#include "cli/plan/network.h"

#include <algorithm>
#include <span>

#include "cli/support/size.h"

namespace kvf::cli {

Demand::Demand(const Traffic& traffic, const Network& network, bool compressed)
    : network_(network),
      compressed_(compressed),
      first_decode_link_(
          DivideUp(traffic.prefill_ranks, network.ranks_per_link)),
      first_rank_(first_decode_link_ +
                  DivideUp(traffic.decode_ranks, network.ranks_per_link)),
      first_decode_rank_(first_rank_ + traffic.prefill_ranks),
      seconds_(first_decode_rank_ + traffic.decode_ranks),
      bytes_(seconds_.size()) {
  for (size_t request = 0; request < traffic.requests; ++request) {
    for (const Write& write : traffic.writes_of(request)) {
      for (const size_t resource : PathOf(write)) {
        seconds_[resource] += SecondsOn(resource, write);
        bytes_[resource] += static_cast<double>(write.bytes);
      }
    }
  }
}

std::array<size_t, 4> Demand::PathOf(const Write& write) const {
  return {write.prefill_rank / network_.ranks_per_link,
          first_decode_link_ + write.decode_rank / network_.ranks_per_link,
          first_rank_ + write.prefill_rank,
          first_decode_rank_ + write.decode_rank};
}

size_t Demand::BottleneckOf(const Write& write) const {
  // Sides that are loaded alike differ by chance. Without a margin, that would
  // send some of a link's writes to one end of it and some to the other.
  constexpr double kMargin = 1.05;
  const std::array<size_t, 4> path = PathOf(write);
  size_t busiest = path[0];
  for (const size_t resource : path) {
    if (seconds_[resource] > kMargin * seconds_[busiest]) busiest = resource;
  }
  return busiest;
}

double Demand::SecondsOn(size_t resource, const Write& write) const {
  if (IsLink(resource))
    return write.WireBytes(compressed_) / network_.payload_speed();
  return network_.rank_speed
             ? static_cast<double>(write.bytes) / *network_.rank_speed
             : 0;
}

double Demand::busiest_link_seconds() const {
  return std::ranges::max(std::span(seconds_).first(first_rank_));
}

double Demand::busiest_rank_seconds() const {
  return std::ranges::max(std::span(seconds_).subspan(first_rank_));
}

double Demand::busiest_rank_bytes() const {
  return std::ranges::max(std::span(bytes_).subspan(first_rank_));
}

}  // namespace kvf::cli
