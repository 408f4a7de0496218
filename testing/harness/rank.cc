#include "testing/harness/rank.h"

#include <deque>

#include "testing/harness/pattern.h"

namespace kvf::test {
namespace {

// Everything that the description points to is gone on return, as the ABI
// allows.
kvferry::Transceiver Open(const Cache& cache, const Buffer& buffer,
                          const kvferry::Options& options) {
  std::deque<std::string> axes;
  std::deque<std::vector<kvf_tensor>> tensors;
  std::vector<kvf_group> groups;
  for (const Group& group : cache.groups) {
    tensors.emplace_back();
    for (const Tensor& tensor : group.tensors) {
      std::string& names = axes.emplace_back();
      for (const std::string& axis : tensor.axes) {
        names += (names.empty() ? "" : " ") + axis;
      }
      tensors.back().push_back({.size = sizeof(kvf_tensor),
                                .data = buffer.address() + tensor.offset,
                                .layer = tensor.layer,
                                .axes = names.c_str(),
                                .axis_count = tensor.axes.size(),
                                .extents = tensor.extents.data(),
                                .strides = tensor.strides.data()});
    }
    groups.push_back(
        {.size = sizeof(kvf_group),
         .name = group.name.c_str(),
         .element_type = group.element_type.c_str(),
         .element_size = group.element_size,
         .tensors = tensors.back().data(),
         .tensor_count = tensors.back().size(),
         .total_heads = group.total_heads,
         .has_first_head = group.uneven_heads,
         .first_head = group.uneven_heads ? group.first_head : 0,
         .flags = group.cp_replicated ? uint64_t{KVF_GROUP_CP_REPLICATED} : 0});
  }
  const kvf_cache raw = {.size = sizeof(kvf_cache),
                         .groups = groups.data(),
                         .group_count = groups.size(),
                         .memory = Buffer::memory(),
                         .tp_rank = cache.tp_rank,
                         .tp_size = cache.tp_size,
                         .pp_rank = cache.pp_rank,
                         .pp_size = cache.pp_size,
                         .total_layers = cache.total_layers,
                         .fingerprint = cache.fingerprint.empty()
                                            ? nullptr
                                            : cache.fingerprint.c_str(),
                         .cp_rank = cache.cp_rank,
                         .cp_size = cache.cp_size,
                         .cp_interleave = cache.cp_interleave};
  return kvferry::Transceiver(raw, options);
}

std::vector<kvf_blocks> RawBlocks(const Request& request) {
  std::vector<kvf_blocks> lists;
  for (const Blocks& list : request.blocks) {
    lists.push_back(kvferry::AsBlocks(list.ids, list.first_token));
    lists.back().first_block = list.first_block;
  }
  return lists;
}

}  // namespace

LocalRank::LocalRank(Cache layout, const kvferry::Options& options,
                     uint64_t seed)
    : cache(std::move(layout)),
      buffer(cache.bytes),
      oracle(cache, buffer, seed),
      transceiver(Open(cache, buffer, options)) {}

kvferry::Op LocalRank::Send(const Request& request, uint64_t receivers) const {
  const std::vector<kvf_blocks> lists = RawBlocks(request);
  return transceiver.Send({.size = sizeof(kvf_send_args),
                           .id = request.id.c_str(),
                           .blocks = lists.data(),
                           .group_count = lists.size(),
                           .tokens = request.tokens,
                           .sliced = request.sliced,
                           .aux = kvferry::AsBytes(request.aux),
                           .timeout = request.timeout,
                           .priority = request.priority,
                           .bytes_per_second = request.bytes_per_second,
                           .receivers = receivers});
}

kvferry::Op LocalRank::Receive(const Request& request, const Addresses& peers,
                               bool pulls) const {
  const std::vector<kvf_blocks> lists = RawBlocks(request);
  std::vector<const char*> addresses;
  for (const std::string& peer : peers) addresses.push_back(peer.c_str());
  const kvf_receive_args args{
      .size = sizeof(kvf_receive_args),
      .id = request.id.c_str(),
      .peers = addresses.data(),
      .peer_count = addresses.size(),
      .blocks = lists.data(),
      .group_count = lists.size(),
      .tokens = request.tokens,
      .timeout = request.timeout,
      .incarnations =
          request.incarnations.empty() ? nullptr : request.incarnations.data()};
  return pulls ? transceiver.Pull(args) : transceiver.Receive(args);
}

Rank::Rank(const Cache& cache, const kvferry::Options& options,
           std::shared_ptr<Process> process)
    : Remote(std::move(process), cache, options, FreshSeed()),
      address_(
          Run([](LocalRank& self) { return self.transceiver.Address(); })) {}

Op Rank::Offer(const Request& request, uint64_t receivers) {
  Fill(request);
  return Send(request, receivers);
}

Op Rank::Send(const Request& request, uint64_t receivers) {
  const auto send = [](LocalRank& self, const Request& r, uint64_t n) {
    return Export(self.Send(r, n));
  };
  return {process(), Run(send, request, receivers)};
}

Op Rank::OfferForPulls(const Request& request) {
  Fill(request);
  const auto offer = [](LocalRank& self, const Request& r) {
    const std::vector<kvf_blocks> lists = RawBlocks(r);
    return Export(
        self.transceiver.Offer({.size = sizeof(kvf_offer_args),
                                .key = r.id.c_str(),
                                .blocks = lists.data(),
                                .group_count = lists.size(),
                                .tokens = r.tokens,
                                .aux = kvferry::AsBytes(r.aux),
                                .lease = r.timeout,
                                .bytes_per_second = r.bytes_per_second}));
  };
  return {process(), Run(offer, request)};
}

Op Rank::Pull(const Request& request, const Addresses& peers) {
  const auto pull = [](LocalRank& self, const Request& r, const Addresses& p) {
    return Export(self.Receive(r, p, /*pulls=*/true));
  };
  return {process(), Run(pull, request, peers)};
}

Op Rank::Receive(const Request& request, const Addresses& peers) {
  const auto receive = [](LocalRank& self, const Request& r,
                          const Addresses& p) {
    return Export(self.Receive(r, p));
  };
  return {process(), Run(receive, request, peers)};
}

void Rank::Cancel(const std::string& id, const std::string& reason) {
  Run([](LocalRank& self, const std::string& i,
         const std::string& r) { self.transceiver.Cancel(i, r); },
      id, reason);
}

void Rank::Close() {
  Run([](LocalRank& self) { self.transceiver.Close(); });
}

bool Rank::Drain(double wait) {
  return Run(
      [](LocalRank& self, double w) { return self.transceiver.Drain(w); },
      wait);
}

uint64_t Rank::Incarnation() const {
  return Run([](LocalRank& self) { return self.transceiver.Incarnation(); });
}

kvf_stats Rank::Stats() const {
  return Run([](LocalRank& self) { return self.transceiver.Stats(); });
}

void Rank::Fill(const Request& request) {
  Run([](LocalRank& self, const Request& r) { self.oracle.Fill(r); }, request);
}

std::string Rank::Difference(const Request& request) {
  return Run([](LocalRank& self,
                const Request& r) { return self.oracle.Difference(r); },
             request);
}

std::string Rank::LayerDifference(const Request& request, uint32_t layer) {
  return Run([](LocalRank& self, const Request& r,
                uint32_t l) { return self.oracle.LayerDifference(r, l); },
             request, layer);
}

std::string Rank::Difference() const {
  return Run([](LocalRank& self) { return self.oracle.Difference(); });
}

uint64_t Rank::Bytes(const Request& request) const {
  return Run(
      [](LocalRank& self, const Request& r) { return self.oracle.Bytes(r); },
      request);
}

}  // namespace kvf::test
