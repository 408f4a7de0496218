// The command sees only the library's API, so `kvferry plan` repeats the rules
// of flow control. These tests fail when the two drift apart.
#include "cli/plan/staging.h"

#include <map>
#include <string>

#include "gtest/gtest.h"
#include "transfer/agent/flow/flow_policy.h"
#include "transfer/backends/backend.h"
#include "transfer/protocol/chunk_frame.h"
#include "transfer/protocol/cipher.h"

namespace kvf {
namespace {

Options Following(const cli::Staging& staging) {
  Options options;
  options.chunk_size = staging.chunk_size;
  options.max_in_flight_ops = staging.max_in_flight_ops;
  options.staging_size = staging.staging_size;
  return SettleOptions(options, 0).value();
}

// The fewest buffers that any peer gets, if each is on a host of its own and
// has two long writes.
size_t FewestBuffers(const Options& options, uint64_t peers) {
  const FlowLimits limits = FlowLimits::From(options);
  FlowPolicy policy(limits);
  std::map<FlowId, size_t> peer_of, held;
  for (uint64_t peer = 0; peer < peers; ++peer) {
    policy.AddPeer(peer + 1, std::to_string(peer), kManyWritesPerPeer, 1, {});
    for (int i = 0; i < 2; ++i) {
      const FlowId flow = policy.AddFlow({.peer = peer + 1});
      policy.SetWaiting(flow, true);
      peer_of[flow] = peer;
    }
  }
  std::vector<size_t> by_peer(peers);
  policy.BeginRound(Supply::kCredit, {});
  for (size_t free = limits.buffers;
       const auto flow = policy.NextToServe(Supply::kCredit, free, {});
       --free) {
    policy.NoteTaken(*flow, {});
    ++by_peer[peer_of[*flow]];
    if (++held[*flow] == limits.window) policy.SetWaiting(*flow, false);
  }
  return std::ranges::min(by_peer);
}

TEST(PlannedStaging, StartsFromTheLibrarysDefaults) {
  for (const bool gpu : {false, true}) {
    Options options;
    if (gpu) options.cuda_device = 0;
    options = SettleOptions(options, 0).value();
    const cli::Staging staging = cli::SizeStaging({.gpu = gpu});
    EXPECT_EQ(staging.chunk_size, options.chunk_size);
    EXPECT_EQ(staging.max_in_flight_ops, options.max_in_flight_ops);
  }
}

TEST(PlannedStaging, GivesEveryPeerTwoWindowsWhereHalfOfItWouldNot) {
  for (const uint64_t peers : {1, 2, 3, 4, 8, 33}) {
    for (const double in_flight : {0.0, 20e6}) {
      const cli::Staging staging =
          cli::SizeStaging({.peers = peers, .bytes_in_flight = in_flight});
      Options options = Following(staging);
      EXPECT_EQ(FlowLimits::From(options).peer_share, staging.peer_share);
      EXPECT_EQ(FewestBuffers(options, peers), 2 * staging.max_in_flight_ops)
          << peers;
      options.staging_size /= 2;
      EXPECT_LT(FewestBuffers(options, peers), 2 * staging.max_in_flight_ops)
          << peers;
    }
  }
}

TEST(PlannedStaging, LocksEnoughForEveryBufferAndAFullQuarantine) {
  constexpr uint64_t kPage = 4096;
  for (const uint64_t chunk : {256, 4096, 100'000, 1 << 20, 64 << 20}) {
    const cli::Staging staging =
        cli::SizeStaging({.chunk_size = chunk, .peers = 200, .rdma_ports = 0});
    const FlowLimits limits = FlowLimits::From(Following(staging));
    const uint64_t buffer = kFrameLeadBytes + chunk + kChunkOverheadBytes +
                            GrowthOf(true, true).Of(chunk);
    EXPECT_GE(staging.locked_bytes,
              2 * (limits.buffers + limits.spare_buffers) *
                      ((buffer + kPage - 1) / kPage * kPage) +
                  200 * 8 * kControlBufferBytes)
        << chunk;
  }
}

}  // namespace
}  // namespace kvf
