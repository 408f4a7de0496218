#ifndef KVFERRY_CLI_PLAN_STAGING_H_
#define KVFERRY_CLI_PLAN_STAGING_H_

#include <cstdint>

namespace kvf::cli {

// What a rank's staging has to serve.
struct StagingNeeds {
  bool gpu = false;
  uint64_t chunk_size = 0;  // 0 means the library's default.
  uint64_t peers = 1;
  uint64_t rdma_ports = 1;
  // The bytes of cache that one peer can move during one round trip.
  double bytes_in_flight = 0;
};

// The library's options of the same names, and what follows from them.
struct Staging {
  uint64_t chunk_size = 0;
  uint64_t max_in_flight_ops = 0;
  uint64_t staging_size = 0;
  // The most that the rank locks, with a full quarantine.
  uint64_t locked_bytes = 0;
  // The most chunks that one peer may have in flight.
  uint64_t peer_share = 0;
};

// The least staging with which flow control holds no peer back. It mirrors the
// rules under "Flow control" in docs/architecture.md.
Staging SizeStaging(const StagingNeeds& needs);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_STAGING_H_
