// Agents, regions, peers, grants, scopes, writes, reads and messages.
#include <list>
#include <string>

#include "bindings/python/native/arguments.h"

namespace kvf::python {
namespace {

// Whether it is rows of (region, offset, length), as C has them.
bool AreSpans(const Py_buffer& view) {
  const std::string_view format = view.format;
  return view.ndim == 2 && view.shape[1] == 3 &&
         view.itemsize == sizeof(uint64_t) &&
         (format == "L" || format == "Q") &&
         reinterpret_cast<uintptr_t>(view.buf) % alignof(kvf_span) == 0;
}

// One side's bytes: spans and strided descriptors, or a part of a prepared
// list.
class List {
 public:
  List() = default;
  List(nb::handle spans, const nb::list& strided) : spans_(spans) {
    for (const nb::handle descriptor : strided) Add(Fields(descriptor));
  }

  // None, if it needs converting first.
  static nb::object OfSpans(nb::handle spans) {
    nb::object made = New();
    Array& array = nb::inst_ptr<List>(made)->spans_;
    if (array.Open(spans, PyBUF_FORMAT) && AreSpans(array.view())) return made;
    PyErr_Clear();
    return nb::none();
  }

  static nb::object OfPrepared(const Handle& prepared, nb::handle indices,
                               uint64_t first_region) {
    nb::object made = New();
    List& list = *nb::inst_ptr<List>(made);
    list.selection_ = {{prepared.id()}, nullptr, KVF_ALL_SPANS};
    list.prepared_region_ = first_region;
    if (indices.is_none()) return made;
    const auto words = list.arrays_.emplace_back(indices).as<const uint64_t>();
    list.selection_.indices = words.data();
    list.selection_.count = words.size();
    return made;
  }

  std::span<const kvf_span> spans() const {
    return spans_.as<const kvf_span>();
  }
  kvf_list list() const {
    return {spans().data(), spans().size(), strided_.data(), strided_.size()};
  }
  const kvf_selection& selection() const { return selection_; }
  uint64_t first_region() const {
    if (!spans().empty()) return spans().front().region;
    return strided_.empty() ? prepared_region_ : strided_.front().region;
  }

 private:
  static nb::object New() {
    nb::object made = nb::inst_alloc(nb::type<List>());
    new (nb::inst_ptr<List>(made)) List;
    nb::inst_mark_ready(made);
    return made;
  }

  void Add(Fields fields) {
    kvf_strided& strided = strided_.emplace_back();
    strided.region = fields.Next<uint64_t>();
    strided.base = fields.Next<uint64_t>();
    const auto offsets =
        arrays_.emplace_back(fields.Next()).as<const uint64_t>();
    strided.offsets = offsets.data();
    strided.offset_count = offsets.size();
    strided.run = fields.Next<uint64_t>();
    const Array dims(fields.Next());
    for (const kvf_dim& dim : dims.as<const kvf_dim>()) {
      if (strided.dim_count < KVF_MAX_DIMS)
        strided.dims[strided.dim_count] = dim;
      ++strided.dim_count;
    }
  }

  Array spans_;
  std::vector<kvf_strided> strided_;
  std::list<Array> arrays_;
  kvf_selection selection_{};
  uint64_t prepared_region_ = 0;
};

nb::object OpenAgent(const nb::list& options) {
  const std::vector<kvf_option> given = OptionsOf(options);
  nb::object agent = Handle::NewRoot(
      "agent", [](uint64_t id) { return Library().agent_close({id}); });
  Call(Library().agent_open, given.data(), given.size(),
       Handle::Of(agent).out<kvf_agent>());
  return agent;
}

// With the GIL, since a close frees what it points at.
nb::bytes ReadInfo(const Handle& agent) {
  kvf_bytes info{};
  const uint64_t id = agent.id();
  if (agent.closing()) Raise(KVF_INVALID_HANDLE, "this agent is closed");
  Check(Library().agent_info({id}, &info));
  return ToBytes(info);
}

nb::object RegisterRegion(const Handle& agent, uint64_t address,
                          uint64_t length, nb::handle device,
                          nb::handle owner) {
  nb::object region = Handle::New(
      "region", [](uint64_t id) { return Library().region_release({id}); },
      nb::find(&agent));
  Handle::Of(region).Hold(owner);
  Call(Library().region_register, {agent.id()},
       reinterpret_cast<void*>(address), length, MemoryOf(device),
       Handle::Of(region).out<kvf_region>());
  return region;
}

nb::object AddPeer(const Handle& agent, const nb::bytes& info) {
  nb::object peer = Handle::New(
      "peer", [](uint64_t id) { return Library().peer_release({id}); },
      nb::find(&agent));
  Call(Library().peer_add, {agent.id()}, BytesOf(info),
       Handle::Of(peer).out<kvf_peer>());
  return peer;
}

template <typename Typed>
nb::object Prepare(kvf_error* (*prepare)(Typed, const kvf_span*, size_t,
                                         kvf_prepared*),
                   const Handle& owner, const List& list) {
  nb::object prepared = Handle::New(
      "prepared list",
      [](uint64_t id) { return Library().prepared_release({id}); },
      nb::find(&owner));
  Call(prepare, {owner.id()}, list.spans().data(), list.spans().size(),
       Handle::Of(prepared).out<kvf_prepared>());
  return prepared;
}

nb::tuple OpenGrant(const Handle& agent, const List& list, nb::handle ready,
                    bool writable, bool readable) {
  nb::object grant = Handle::New(
      "grant", [](uint64_t id) { return Library().grant_close({id}); },
      nb::find(&agent));
  kvf_token token{};
  Call(Library().grant_open_for, {agent.id()},
       (writable ? KVF_ACCESS_WRITE : 0) | (readable ? KVF_ACCESS_READ : 0),
       list.spans().data(), list.spans().size(),
       ReadyOf(ready, Handle::Of(grant)), Handle::Of(grant).out<kvf_grant>(),
       &token);
  return nb::make_tuple(grant, nb::bytes(token.bytes, sizeof token.bytes));
}

void Bind(const Handle& grant, const nb::bytes& label,
          const List& destination) {
  const kvf_list list = destination.list();
  Call(Library().grant_bind, {grant.id()}, BytesOf(label), &list);
}

nb::object OpenScope(const Handle& agent, uint64_t number) {
  nb::object scope = Handle::New(
      "scope", [](uint64_t id) { return Library().scope_fence({id}); },
      nb::find(&agent));
  Call(Library().scope_open, {agent.id()}, number,
       Handle::Of(scope).out<kvf_scope>());
  return scope;
}

template <typename Typed>
nb::object Expect(kvf_error* (*expect)(Typed, double, kvf_op*),
                  const Handle& owner, double timeout) {
  nb::object op = NewOp("arrival");
  Call(expect, {owner.id()}, timeout, Handle::Of(op).out<kvf_op>());
  return op;
}

nb::object Notify(const Handle& peer, const nb::bytes& message,
                  double timeout) {
  nb::object op = NewOp("message");
  Call(Library().peer_notify, {peer.id()}, BytesOf(message), timeout,
       Handle::Of(op).out<kvf_op>());
  return op;
}

kvf_token TokenOf(const nb::bytes& token) {
  if (token.size() != sizeof(kvf_token)) {
    Raise(KVF_INVALID_ARGUMENT,
          "a token has " + std::to_string(sizeof(kvf_token)) + " bytes, not " +
              std::to_string(token.size()));
  }
  kvf_token raw;
  std::memcpy(&raw, token.data(), sizeof raw);
  return raw;
}

nb::object Write(const Handle& peer, const nb::bytes& token, const List& source,
                 const List& destination, const nb::bytes& label,
                 const nb::bytes& notice, nb::handle ready, double timeout,
                 int32_t priority, uint64_t bytes_per_second, uint64_t scope) {
  nb::object op = NewOp("write");
  const kvf_write_args args{.size = sizeof args,
                            .token = TokenOf(token),
                            .source = source.list(),
                            .destination = destination.list(),
                            .label = BytesOf(label),
                            .notice = BytesOf(notice),
                            .ready = ReadyOf(ready, Handle::Of(op)),
                            .timeout = timeout,
                            .priority = priority,
                            .bytes_per_second = bytes_per_second,
                            .prepared_source = source.selection(),
                            .prepared_destination = destination.selection(),
                            .scope = scope};
  Call(Library().write, {peer.id()}, &args, Handle::Of(op).out<kvf_op>());
  return op;
}

nb::object Read(const Handle& peer, const nb::bytes& token, const List& source,
                const List& destination, const nb::bytes& label,
                nb::handle ready, double timeout, int32_t priority,
                uint64_t bytes_per_second) {
  nb::object op = NewOp("read");
  const kvf_read_args args{.size = sizeof args,
                           .token = TokenOf(token),
                           .source = source.list(),
                           .destination = destination.list(),
                           .label = BytesOf(label),
                           .ready = ReadyOf(ready, Handle::Of(op)),
                           .timeout = timeout,
                           .priority = priority,
                           .bytes_per_second = bytes_per_second,
                           .prepared_source = source.selection(),
                           .prepared_destination = destination.selection()};
  Call(Library().read, {peer.id()}, &args, Handle::Of(op).out<kvf_op>());
  return op;
}

void SpansFromAddresses(uint64_t region, uint64_t address, uint64_t length,
                        nb::handle addresses, nb::handle lengths,
                        nb::handle rows) {
  const Array starts(addresses), sizes(lengths), spans(rows, PyBUF_WRITABLE);
  Call(Library().spans_from_addresses, region, address, length,
       starts.as<const uint64_t>().data(), sizes.as<const uint64_t>().data(),
       spans.as<kvf_span>().size(), spans.as<kvf_span>().data());
}

void SpansFromAddressTable(nb::handle table, nb::handle addresses,
                           nb::handle lengths, nb::handle rows) {
  const Array extents(table), starts(addresses), sizes(lengths),
      spans(rows, PyBUF_WRITABLE);
  const auto regions = extents.as<const kvf_region_extent>();
  Call(Library().spans_from_address_table, regions.data(), regions.size(),
       starts.as<const uint64_t>().data(), sizes.as<const uint64_t>().data(),
       spans.as<kvf_span>().size(), spans.as<kvf_span>().data());
}

}  // namespace

void DefineAgent(nb::module_& module) {
  const auto any = nb::arg().none();
  const nb::arg one;
  nb::class_<List>(module, "List")
      .def(nb::init<nb::handle, const nb::list&>())
      .def_prop_ro("first_region", &List::first_region);
  module.def("list_of_spans", List::OfSpans, any)
      .def("list_of_prepared", List::OfPrepared, one, any, one)
      .def("agent_open", OpenAgent)
      .def("agent_info", ReadInfo)
      .def("agent_drain",
           [](const Handle& agent, double wait) {
             return Drain(Library().agent_drain, agent, wait);
           })
      .def("agent_stats",
           [](const Handle& agent) {
             return ReadStats(Library().agent_stats, agent);
           })
      .def("agent_metrics",
           [](const Handle& agent) {
             return ReadMetrics(Library().agent_metrics, agent);
           })
      .def("agent_prepare",
           [](const Handle& agent, const List& list) {
             return Prepare(Library().agent_prepare, agent, list);
           })
      .def("peer_prepare",
           [](const Handle& peer, const List& list) {
             return Prepare(Library().peer_prepare, peer, list);
           })
      .def("region_register", RegisterRegion, one, one, one, any, any)
      .def("peer_add", AddPeer)
      .def("grant_open", OpenGrant, one, one, any, one, one)
      .def("grant_bind", Bind)
      .def("grant_expect",
           [](const Handle& grant, double timeout) {
             return Expect(Library().grant_expect, grant, timeout);
           })
      .def("agent_expect",
           [](const Handle& agent, double timeout) {
             return Expect(Library().agent_expect, agent, timeout);
           })
      .def("scope_open", OpenScope)
      .def("peer_notify", Notify)
      .def("write", Write, one, one, one, one, one, one, any, one, one, one,
           one)
      .def("read", Read, one, one, one, one, one, any, one, one, one)
      .def("spans_from_address_table", SpansFromAddressTable)
      .def("spans_from_addresses", SpansFromAddresses);
}

}  // namespace kvf::python
