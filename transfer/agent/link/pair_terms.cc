#include "transfer/agent/link/pair_terms.h"

#include <algorithm>

#include "transfer/backends/backend.h"
#include "transfer/protocol/chunk_frame.h"
#include "transfer/protocol/codec.h"

namespace kvf {

PairTerms PairTerms::Between(const Identity& self, const AgentInfo& peer,
                             const std::vector<RailPair>& rails) {
  uint64_t longest = UINT64_MAX;
  for (const auto [ours, theirs] : rails) {
    longest = std::min({longest, self.info.backends[ours].max_message_bytes,
                        peer.backends[theirs].max_message_bytes});
  }
  const bool may_encrypt =
      !self.info.exchange_key.empty() && !peer.exchange_key.empty();
  const Features features = Features::FromNames(self.info.features) &
                            Features::FromNames(peer.features);
  const Growth growth =
      GrowthOf(features.Has(Feature::kCompression), may_encrypt);
  const uint64_t chunk_bytes = std::min(
      {self.info.chunk_bytes, peer.chunk_bytes, longest - kChunkOverheadBytes});
  PairTerms terms{
      .features = features,
      .chunk_bytes = std::min(
          chunk_bytes, longest - kChunkOverheadBytes - growth.Of(chunk_bytes)),
      .checksum = self.info.checksum || peer.checksum,
      .bundle_bytes = std::min<uint64_t>(longest, kControlBufferBytes)};
  if (features.Has(Feature::kCompression)) {
    terms.compress = self.info.wants_compression || peer.wants_compression
                         ? Choice::kOn
                         : Choice::kAuto;
  }
  // CONTROL lists the live writes, so many of them need a full-sized frame.
  terms.slots = terms.features.Has(Feature::kManyWrites) &&
                        terms.bundle_bytes == kControlBufferBytes
                    ? kManyWritesPerPeer
                    : kWritesPerPeer;
  const size_t overhead =
      kFrameOverheadBytes + self.encoded_info.size() +
      2 * GrowthOf(false, may_encrypt).Of(terms.bundle_bytes) +
      (terms.slots - kWritesPerPeer) * kLiveTransferBytes;
  terms.control_room =
      terms.bundle_bytes - std::min(terms.bundle_bytes, overhead);
  return terms;
}

}  // namespace kvf
