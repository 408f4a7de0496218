// Transceivers and their sessions.
#include <deque>

#include "bindings/python/native/arguments.h"

namespace kvf::python {
namespace {

// A kvf_cache, from the nested tuples of _cache.py, which must outlive it.
class Cache {
 public:
  Cache(const nb::list& groups, nb::handle device, Fields place) {
    for (const nb::handle group : groups)
      groups_.push_back(GroupOf(Fields(group)));
    cache_ = {.size = sizeof cache_,
              .groups = groups_.data(),
              .group_count = groups_.size(),
              .memory = MemoryOf(device),
              .tp_rank = place.Next<uint32_t>(),
              .tp_size = place.Next<uint32_t>(),
              .pp_rank = place.Next<uint32_t>(),
              .pp_size = place.Next<uint32_t>(),
              .total_layers = place.Next<uint32_t>(),
              .fingerprint = place.NextText(),
              .convert = place.Next<bool>() ? 1 : 0,
              .weights_digest = place.NextText(),
              .cp_rank = place.Next<uint32_t>(),
              .cp_size = place.Next<uint32_t>(),
              .cp_interleave = place.Next<uint64_t>()};
  }

  const kvf_cache* get() const { return &cache_; }

 private:
  const std::vector<int64_t>& Keep(nb::handle numbers) {
    std::vector<int64_t>& kept = numbers_.emplace_back();
    for (const nb::handle number : numbers)
      kept.push_back(nb::cast<int64_t>(number));
    return kept;
  }

  kvf_tensor TensorOf(Fields fields) {
    kvf_tensor tensor{.size = sizeof tensor,
                      .data = reinterpret_cast<void*>(fields.Next<uint64_t>()),
                      .layer = fields.Next<uint32_t>(),
                      .axes = fields.NextText()};
    const std::vector<int64_t>& extents = Keep(fields.Next());
    tensor.axis_count = extents.size();
    tensor.extents = extents.data();
    tensor.strides = Keep(fields.Next()).data();
    return tensor;
  }

  kvf_group GroupOf(Fields fields) {
    std::vector<kvf_tensor>& tensors = tensors_.emplace_back();
    for (const nb::handle tensor : fields.Next())
      tensors.push_back(TensorOf(Fields(tensor)));
    std::vector<float>& scales = scales_.emplace_back();
    for (const nb::handle scale : fields.Next())
      scales.push_back(static_cast<float>(nb::cast<double>(scale)));
    return {
        .size = sizeof(kvf_group),
        .name = fields.NextText(),
        .element_type = fields.NextText(),
        .element_size = fields.Next<uint32_t>(),
        .tensors = tensors.data(),
        .tensor_count = tensors.size(),
        .total_heads = fields.Next<uint32_t>(),
        .has_first_head = fields.Next<bool>() ? 1 : 0,
        .first_head = fields.Next<uint32_t>(),
        .scales = scales.data(),
        .scale_count = scales.size(),
        .flags = fields.Next<bool>() ? uint64_t{KVF_GROUP_CP_REPLICATED} : 0};
  }

  std::deque<std::vector<int64_t>> numbers_;
  std::deque<std::vector<kvf_tensor>> tensors_;
  std::deque<std::vector<float>> scales_;
  std::vector<kvf_group> groups_;
  kvf_cache cache_{};
};

// From (ids, first token, first block) for each group.
struct BlockLists {
  explicit BlockLists(const nb::list& groups) {
    for (const nb::handle group : groups) {
      Fields fields(group);
      const auto ids = arrays.emplace_back(fields.Next()).as<const int64_t>();
      lists.push_back({sizeof(kvf_blocks), ids.data(), ids.size(),
                       fields.Next<uint64_t>(), fields.Next<uint64_t>()});
    }
  }

  std::deque<Array> arrays;
  std::vector<kvf_blocks> lists;
};

nb::tuple Open(const nb::list& groups, nb::handle device,
               const nb::tuple& place, nb::handle owners,
               const nb::list& options) {
  const Cache cache(groups, device, Fields(place));
  const std::vector<kvf_option> given = OptionsOf(options);
  nb::object opened = Handle::NewRoot("transceiver", [](uint64_t id) {
    return Library().transceiver_close({id});
  });
  Handle& node = Handle::Of(opened);
  node.Hold(owners);
  Call(Library().transceiver_open, cache.get(), given.data(), given.size(),
       node.out<kvf_transceiver>());
  const char* address = nullptr;
  uint64_t incarnation = 0;
  Check(Library().transceiver_address({node.id()}, &address));
  Check(Library().transceiver_incarnation({node.id()}, &incarnation));
  return nb::make_tuple(opened, Text(address), incarnation);
}

nb::object Send(const Handle& node, const nb::bytes& id, const nb::list& blocks,
                uint64_t tokens, bool sliced, const nb::bytes& aux,
                nb::handle ready, double timeout, int32_t priority,
                uint64_t bytes_per_second, uint64_t receivers) {
  const BlockLists groups(blocks);
  nb::object op = NewOp("session");
  const kvf_send_args args{.size = sizeof args,
                           .id = id.c_str(),
                           .blocks = groups.lists.data(),
                           .group_count = groups.lists.size(),
                           .tokens = tokens,
                           .sliced = sliced ? 1 : 0,
                           .aux = BytesOf(aux),
                           .ready = ReadyOf(ready, Handle::Of(op)),
                           .timeout = timeout,
                           .priority = priority,
                           .bytes_per_second = bytes_per_second,
                           .receivers = receivers};
  Call(Library().send, {node.id()}, &args, Handle::Of(op).out<kvf_op>());
  return op;
}

// With the GIL throughout, since a close frees the strings. Making a tuple may
// run the collector, and so lose it. The members are as in kvferry.Delivery.
nb::list ReadDeliveries(const Handle& send) {
  const kvf_op op{send.id()};
  if (send.closing()) Raise(KVF_INVALID_HANDLE, "this session is closed");
  size_t count = 0;
  Check(Library().send_deliveries(op, nullptr, 0, &count));
  std::vector<kvf_delivery> raw(count, KVF_INIT(kvf_delivery));
  Check(Library().send_deliveries(op, raw.data(), raw.size(), &count));
  std::vector<std::array<nb::str, 3>> texts;
  texts.reserve(raw.size());
  for (const kvf_delivery& one : raw)
    texts.push_back({Text(one.message), Text(one.instance), Text(one.peer)});
  nb::list deliveries;
  for (size_t i = 0; i < raw.size(); ++i) {
    const auto& [message, instance, peer] = texts[i];
    deliveries.append(nb::make_tuple(raw[i].code, message, raw[i].bytes,
                                     raw[i].retryable != 0, instance, peer,
                                     raw[i].ranks));
  }
  return deliveries;
}

nb::object Offer(const Handle& node, const nb::bytes& key,
                 const nb::list& blocks, uint64_t tokens, const nb::bytes& aux,
                 nb::handle ready, double lease, int32_t priority,
                 uint64_t bytes_per_second) {
  const BlockLists groups(blocks);
  nb::object op = NewOp("offer");
  const kvf_offer_args args{.size = sizeof args,
                            .key = key.c_str(),
                            .blocks = groups.lists.data(),
                            .group_count = groups.lists.size(),
                            .tokens = tokens,
                            .aux = BytesOf(aux),
                            .ready = ReadyOf(ready, Handle::Of(op)),
                            .lease = lease,
                            .priority = priority,
                            .bytes_per_second = bytes_per_second};
  Call(Library().offer, {node.id()}, &args, Handle::Of(op).out<kvf_op>());
  return op;
}

void SendSlice(Handle& session, uint32_t layer_begin, uint32_t layer_end,
               uint64_t token_begin, uint64_t token_end, nb::handle ready,
               bool last, const nb::bytes& aux, const nb::list& blocks) {
  const BlockLists groups(blocks);
  const kvf_slice slice{sizeof slice,        layer_begin,
                        layer_end,           token_begin,
                        token_end,           ReadyOf(ready, session),
                        last ? 1 : 0,        BytesOf(aux),
                        groups.lists.data(), groups.lists.size()};
  Call(Library().send_slice, {session.id()}, &slice);
}

std::vector<const char*> AddressesOf(const nb::list& peers) {
  std::vector<const char*> addresses;
  for (const nb::handle peer : peers)
    addresses.push_back(nb::cast<nb::bytes>(peer).c_str());
  return addresses;
}

nb::object Receive(const Handle& node, const nb::bytes& id,
                   const nb::list& peers, const nb::list& incarnations,
                   const nb::list& blocks, uint64_t tokens, nb::handle ready,
                   double timeout, bool pulls) {
  const std::vector<const char*> addresses = AddressesOf(peers);
  std::vector<uint64_t> sent_by;
  for (const nb::handle number : incarnations)
    sent_by.push_back(nb::cast<uint64_t>(number));
  sent_by.resize(addresses.size());
  const BlockLists groups(blocks);
  nb::object op = NewOp("session");
  const kvf_receive_args args{.size = sizeof args,
                              .id = id.c_str(),
                              .peers = addresses.data(),
                              .peer_count = addresses.size(),
                              .blocks = groups.lists.data(),
                              .group_count = groups.lists.size(),
                              .tokens = tokens,
                              .ready = ReadyOf(ready, Handle::Of(op)),
                              .timeout = timeout,
                              .incarnations = sent_by.data()};
  Call(pulls ? Library().pull : Library().receive, {node.id()}, &args,
       Handle::Of(op).out<kvf_op>());
  return op;
}

bool WaitLayer(const Handle& session, uint32_t layer, double wait) {
  int32_t landed = 0;
  Call(Library().receive_wait_layer, {session.id()}, layer, wait, &landed);
  return landed != 0;
}

nb::object Probe(const Handle& node, const nb::bytes& address, double timeout) {
  nb::object op = NewOp("probe");
  Call(Library().transceiver_probe, {node.id()}, address.c_str(), timeout,
       Handle::Of(op).out<kvf_op>());
  return op;
}

void Cancel(const Handle& node, const nb::bytes& id, const nb::bytes& reason) {
  Call(Library().transceiver_cancel, {node.id()}, id.c_str(),
       reason.size() > 0 ? reason.c_str() : nullptr);
}

void ExtendRemoteSend(const Handle& node, const nb::bytes& id,
                      const nb::list& peers, double timeout) {
  Call(Library().transceiver_extend_remote_send, {node.id()}, id.c_str(),
       AddressesOf(peers).data(), peers.size(), timeout);
}

void CancelRemoteSend(const Handle& node, const nb::bytes& id,
                      const nb::list& peers, const nb::bytes& reason) {
  Call(Library().transceiver_cancel_remote_send, {node.id()}, id.c_str(),
       AddressesOf(peers).data(), peers.size(),
       reason.size() > 0 ? reason.c_str() : nullptr);
}

kvf_code Consensus(nb::handle votes) {
  const Array array(votes);
  const auto codes = array.as<const kvf_code>();
  kvf_code agreed = KVF_VOTE_PENDING;
  Check(Library().consensus(codes.data(), codes.size(), &agreed));
  return agreed;
}

}  // namespace

void DefineTransceiver(nb::module_& module) {
  const auto any = nb::arg().none();
  const nb::arg one;
  module.def("transceiver_open", Open, one, any, one, one, one)
      .def("transceiver_drain",
           [](const Handle& node, double wait) {
             return Drain(Library().transceiver_drain, node, wait);
           })
      .def("transceiver_stats",
           [](const Handle& node) {
             return ReadStats(Library().transceiver_stats, node);
           })
      .def("transceiver_metrics",
           [](const Handle& node) {
             return ReadMetrics(Library().transceiver_metrics, node);
           })
      .def("transceiver_probe", Probe)
      .def("transceiver_cancel", Cancel)
      .def("transceiver_extend_remote_send", ExtendRemoteSend)
      .def("transceiver_cancel_remote_send", CancelRemoteSend)
      .def("send", Send, one, one, one, one, one, one, any, one, one, one, one)
      .def("send_deliveries", ReadDeliveries)
      .def("offer", Offer, one, one, one, one, one, any, one, one, one)
      .def("offer_withdraw",
           [](const Handle& offer) {
             Call(Library().offer_withdraw, {offer.id()});
           })
      .def("send_slice", SendSlice, one, one, one, one, one, any, one, one, one)
      .def("receive", Receive, one, one, one, one, one, one, any, one, one)
      .def("receive_wait_layer", WaitLayer)
      .def("consensus", Consensus);
}

}  // namespace kvf::python
