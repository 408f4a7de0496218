#include "cli/plan/staging.h"

#include <algorithm>
#include <cmath>

#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr uint64_t kLargestWindow = 256;
// One is being gathered and one scattered, while the rest are on their way.
constexpr uint64_t kChunksBeingCopied = 2;
constexpr uint64_t kPage = 4 * kKiB;
constexpr uint64_t kControlBuffer = 72 * kKiB;
constexpr uint64_t kControlBuffersForAPeer = 8;
// Each backend and device keeps some posted, to receive into.
constexpr uint64_t kPostedControlBuffers = 32;
constexpr uint64_t kBackends = 4;
// What the ucx backend insists on. The ofi backend needs less.
constexpr uint64_t kPinnedForAnRdmaPort = 96 * kMiB;

// A buffer has room for a chunk's frame, and for what compression and
// encryption may add.
uint64_t BufferBytes(uint64_t chunk_size) {
  return (DivideUp(chunk_size + chunk_size / 512, kPage) + 1) * kPage;
}

uint64_t Window(const StagingNeeds& needs, uint64_t chunk_size) {
  const double needed =
      kChunksBeingCopied +
      std::ceil(needs.bytes_in_flight / static_cast<double>(chunk_size));
  if (needed > kLargestWindow) {
    throw UsageError(Cat("filling the link takes ", Fixed(needed, 0),
                         " chunks of ", FormatSize(chunk_size),
                         " in flight, and the most for max_in_flight_ops is ",
                         kLargestWindow, "; raise --chunk-size"));
  }
  return std::max<uint64_t>(needs.gpu ? 8 : 4, static_cast<uint64_t>(needed));
}

}  // namespace

Staging SizeStaging(const StagingNeeds& needs) {
  const uint64_t default_chunk = needs.gpu ? 4 * kMiB : kMiB;
  const uint64_t chunk =
      needs.chunk_size != 0 ? needs.chunk_size : default_chunk;
  const uint64_t window = Window(needs, chunk);
  // A peer uses up to two windows. It may hold only a quarter of a pool, and a
  // share is kept free for a peer that has yet to ask.
  const uint64_t pool = 2 * window * std::max<uint64_t>(4, needs.peers + 1);
  // One pool sends and one receives, and quarantine_size is as much again.
  const uint64_t locked =
      4 * pool * BufferBytes(chunk) +
      kControlBuffer * (kControlBuffersForAPeer * needs.peers +
                        kPostedControlBuffers * kBackends *
                            std::max<uint64_t>(1, needs.rdma_ports)) +
      kPinnedForAnRdmaPort * needs.rdma_ports;
  return {.chunk_size = chunk,
          .max_in_flight_ops = window,
          .staging_size = 2 * pool * chunk,
          .locked_bytes = DivideUp(locked, kMiB) * kMiB,
          .peer_share = pool / 4};
}

}  // namespace kvf::cli
