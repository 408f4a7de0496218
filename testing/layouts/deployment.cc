#include "testing/layouts/deployment.h"

#include <algorithm>
#include <numeric>

namespace kvf::test {

using ::testing::AssertionFailure;

void Parts::SendSlice(const Slice& slice) const {
  for (const Op& op : ops) op.SendSlice(slice);
}

Deployment::Deployment(const Shape& shape, const kvferry::Options& options,
                       const std::shared_ptr<Process>& shared, uint64_t seed)
    : shape_(shape), random_(seed != 0 ? seed : FreshSeed()) {
  for (uint32_t stage = 0; stage < shape.stages.size(); ++stage) {
    for (uint32_t i = 0; i < shape.tp * shape.cp; ++i) {
      ranks_.emplace_back(caches_.emplace_back(
                              LayOut(shape, i % shape.tp, stage, i / shape.tp)),
                          options,
                          shared ? shared : std::make_shared<Process>());
    }
  }
}

Addresses Deployment::addresses() const {
  Addresses addresses;
  for (const Rank& rank : ranks_) addresses.push_back(rank.address());
  return addresses;
}

Request Deployment::Allocate(const Job& job, const Cache& cache) {
  Request request{.id = job.id, .tokens = job.tokens, .sliced = job.sliced};
  for (const Group& group : cache.groups) {
    const GroupShape& shape =
        *std::ranges::find(shape_.groups, group.name, &GroupShape::name);
    Blocks& list = request.blocks.emplace_back();
    list.ids.resize(shape.blocks);
    std::iota(list.ids.begin(), list.ids.end(), 0);
    random_.Shuffle(list.ids);
    if (!shape.Has("token")) {
      list.ids.resize(job.whole_blocks);
      continue;
    }
    if (job.first_tokens.contains(group.name)) {
      list.first_token = job.first_tokens.at(group.name);
    }
    // Of the blocks that are not needed, some are left out and some are -1.
    const std::vector<uint64_t> held = TokensHeld(cache, group, job.tokens);
    const uint64_t unneeded =
        (std::ranges::lower_bound(held, list.first_token) - held.begin()) /
        shape.block_size;
    list.first_block = random_.Between(0, unneeded);
    list.ids.resize((held.size() + shape.block_size - 1) / shape.block_size -
                    list.first_block);
    std::fill_n(list.ids.begin(), unneeded - list.first_block, -1);
  }
  return request;
}

Parts Deployment::Offer(const Job& job) {
  Parts parts;
  for (size_t i = 0; i < size(); ++i) {
    Request& request = parts.requests.emplace_back(Allocate(job, caches_[i]));
    // Only where sampling happens: the first rank of the last stage.
    if (!job.sliced && i == size() - size_t{shape_.tp} * shape_.cp)
      request.aux = job.aux;
    parts.ops.push_back(ranks_[i].Offer(request));
  }
  return parts;
}

Parts Deployment::Receive(const Job& job, const Deployment& senders) {
  Parts parts;
  Addresses peers = senders.addresses();
  for (size_t i = 0; i < size(); ++i) {
    random_.Shuffle(peers);
    parts.ops.push_back(ranks_[i].Receive(
        parts.requests.emplace_back(Allocate(job, caches_[i])), peers));
  }
  return parts;
}

AssertionResult Deployment::Received(const Parts& receives, const Parts& sends,
                                     const std::string& aux) {
  uint64_t wanted = 0, sent = 0;
  for (size_t i = 0; i < size(); ++i) {
    const Request& request = receives.requests[i];
    if (auto arrived = Arrives(receives.ops[i], ranks_[i], request); !arrived) {
      return arrived << " (receiver " << i << ")";
    }
    const kvferry::Result result = receives.ops[i].Wait();
    const uint64_t bytes = ranks_[i].Bytes(request);
    const std::string stray = ranks_[i].Difference();
    if (!stray.empty() || result.aux != aux || result.bytes != bytes) {
      return AssertionFailure()
             << "receiver " << i << " has aux \"" << result.aux << "\" and "
             << result.bytes << " of " << bytes << " bytes. " << stray;
    }
    wanted += bytes;
  }
  for (const Op& send : sends.ops) {
    if (auto succeeded = Succeeds(send); !succeeded) {
      return succeeded << " (a sender)";
    }
    sent += send.Wait().bytes;
  }
  if (sent == wanted) return ::testing::AssertionSuccess();
  return AssertionFailure() << sent << " bytes were sent for " << wanted;
}

AssertionResult Deployment::Pull(Deployment& senders, const Job& job) {
  const Parts sends = senders.Offer({.id = job.id,
                                     .tokens = job.tokens,
                                     .whole_blocks = job.whole_blocks,
                                     .aux = job.aux});
  return Received(Receive(job, senders), sends, job.aux);
}

}  // namespace kvf::test
