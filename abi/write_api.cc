// The C functions for writes, reads, their lists, and messages.
#include <variant>

#include "abi/agent_objects.h"
#include "abi/boundary.h"
#include "abi/op.h"
#include "transfer/agent/write/inbox.h"
#include "transfer/plan/address_table.h"
#include "transfer/plan/limits.h"
#include "transfer/plan/overlap.h"
#include "transfer/plan/prepared.h"
#include "transfer/plan/reorder.h"

// The C functions must be global.
using namespace kvf;  // NOLINT(google-build-using-namespace)

namespace {

// Such a write is on its way sooner than the loop's thread could be woken.
constexpr uint64_t kLargestBriefWrite = 64 << 10;

struct PreparedObject {
  static constexpr HandleKind kKind = HandleKind::kPrepared;

  std::shared_ptr<AgentObject> parent;
  uint64_t peer = 0;  // Of a peer's spans.
  std::variant<OwnSpans, PeersSpans> spans;
};

// One side of a write or a read, as the caller gave it.
struct Side {
  const char* name;
  kvf_list list;
  kvf_selection prepared;

  bool listed() const { return list.span_count + list.strided_count > 0; }
};

// Both sides, once they are planned.
struct Lists {
  std::shared_ptr<const CopyList> local;
  std::vector<uint64_t> regions;
  PeersSpans::Picked remote;
};

absl::Status PlanLocal(AgentObject& parent, const Side& side, Lists& lists) {
  if (side.prepared.list.id == 0) {
    const std::shared_lock lock(parent.mutex);
    KVF_ASSIGN_OR_RETURN(
        CopyList local, Resolve(side.list, parent.regions, KVF_INVALID_HANDLE));
    lists.local = std::make_shared<CopyList>(std::move(local));
    lists.regions = RegionsOf(side.list);
    return absl::OkStatus();
  }
  if (side.listed()) return Invalid("it is both listed and prepared");
  KVF_ASSIGN_OR_RETURN(const auto found,
                       Find<PreparedObject>(side.prepared.list.id));
  const auto* own = std::get_if<OwnSpans>(&found->spans);
  if (own == nullptr || found->parent.get() != &parent)
    return Invalid("its list was not prepared with this agent");
  KVF_ASSIGN_OR_RETURN(lists.local, own->Pick(side.prepared));
  lists.regions = own->regions();
  return absl::OkStatus();
}

absl::Status PlanRemote(kvf_peer peer, const Side& side, Lists& lists) {
  if (side.prepared.list.id == 0) {
    lists.remote.packed = Pack(side.list);
    return absl::OkStatus();
  }
  if (side.listed()) return Invalid("it is both listed and prepared");
  KVF_ASSIGN_OR_RETURN(const auto found,
                       Find<PreparedObject>(side.prepared.list.id));
  if (found->peer != peer.id)
    return Invalid("its list was not prepared with this peer");
  KVF_ASSIGN_OR_RETURN(lists.remote,
                       std::get<PeersSpans>(found->spans).Pick(side.prepared));
  return absl::OkStatus();
}

// With a label, that stands for the remote side.
absl::StatusOr<Lists> PlanLists(AgentObject& parent, kvf_peer peer, Side local,
                                Side remote, std::string_view label) {
  if (!label.empty() && (remote.listed() || remote.prepared.list.id != 0))
    return Invalid("give ", remote.name, " or a label, not both");
  KVF_RETURN_IF_ERROR(Annotate(MeasureList(local.list).status(), local.name));
  const absl::StatusOr<uint64_t> listed_bytes = MeasureList(remote.list);
  KVF_RETURN_IF_ERROR(Annotate(listed_bytes.status(), remote.name));
  Lists lists{.remote = {.bytes = *listed_bytes}};

  // In the caller's order first, so that an error counts spans as the caller
  // does.
  KVF_RETURN_IF_ERROR(Annotate(PlanLocal(parent, local, lists), local.name));
  const std::optional<SpanPairs> sorted =
      SortIfSpansWouldJoin(local.list, remote.list);
  if (sorted) {
    local.list.spans = sorted->source.data();
    remote.list.spans = sorted->destination.data();
    KVF_RETURN_IF_ERROR(PlanLocal(parent, local, lists));
  }
  KVF_RETURN_IF_ERROR(Annotate(PlanRemote(peer, remote, lists), remote.name));
  if (!label.empty())
    lists.remote = {PackedList{std::string(label)}, lists.local->bytes()};
  return lists;
}

// What a write's request and a read's take from their arguments alike.
template <typename Args, typename Request>
absl::Status ReadTerms(Agent& agent, const Args& args, Request& request) {
  KVF_ASSIGN_OR_RETURN(const Duration timeout,
                       TimeoutOf(args.timeout, agent.options().timeout));
  request.deadline = Clock::now() + timeout;
  KVF_ASSIGN_OR_RETURN(request.low_priority, IsLowPriority(args.priority));
  std::ranges::copy(args.token.bytes, request.token.begin());
  return absl::OkStatus();
}

// These two do all that can be checked and planned on the caller's thread.
absl::StatusOr<WriteRequest> PlanWrite(AgentObject& parent, kvf_peer peer,
                                       const kvf_write_args& args,
                                       std::vector<uint64_t>& regions) {
  Agent& agent = parent.node->agent();
  KVF_ASSIGN_OR_RETURN(const std::string_view label,
                       BytesOf(args.label, kMaxIdBytes, "the label"));
  KVF_ASSIGN_OR_RETURN(const std::string_view notice,
                       BytesOf(args.notice, kMaxAuxBytes, "the notice"));
  WriteRequest request{.scope = args.scope};
  KVF_RETURN_IF_ERROR(ReadTerms(agent, args, request));
  KVF_ASSIGN_OR_RETURN(
      Lists lists,
      PlanLists(
          parent, peer, {"the source", args.source, args.prepared_source},
          {"the destination", args.destination, args.prepared_destination},
          label));
  KVF_RETURN_IF_ERROR(CheckSameSize(lists.local->bytes(), lists.remote.bytes));
  KVF_ASSIGN_OR_RETURN(request.ready,
                       agent.MakeFence(lists.local->memory(), args.ready));
  request.source = std::move(lists.local);
  regions = std::move(lists.regions);
  request.header =
      WriteHeader::Make(std::move(lists.remote.packed), !label.empty(), notice,
                        agent.authenticator());
  if (args.bytes_per_second > 0)
    request.pacer = std::make_shared<Pacer>(args.bytes_per_second);
  return request;
}

// What a grant's owner checks of a write's destination.
absl::Status CheckDestination(AgentObject& parent, const Lists& lists) {
  RegionTable regions;
  {
    const std::shared_lock lock(parent.mutex);
    for (const uint64_t id : lists.regions) {
      if (const auto found = parent.regions.find(id);
          found != parent.regions.end())
        regions.insert(*found);
    }
  }
  const CopyList& list = *lists.local;
  KVF_ASSIGN_OR_RETURN(const std::optional<uint64_t> overlap,
                       FindOverlap(list));
  if (overlap)
    return Invalid("its spans overlap at ", DescribeAddress(regions, *overlap));
  return CheckWritable(parent, regions, list.memory(), [&] {
    std::vector<Extent> used = list.extents();
    for (const Pattern& pattern : list.patterns()) {
      for (const uint64_t offset : *pattern.offsets)
        used.push_back({pattern.base + offset, pattern.shape.reach()});
    }
    return used;
  });
}

absl::StatusOr<ReadRequest> PlanRead(AgentObject& parent, kvf_peer peer,
                                     const kvf_read_args& args,
                                     std::vector<uint64_t>& regions) {
  Agent& agent = parent.node->agent();
  KVF_ASSIGN_OR_RETURN(const std::string_view label,
                       BytesOf(args.label, kMaxIdBytes, "the label"));
  ReadRequest request{.bytes_per_second = args.bytes_per_second};
  KVF_RETURN_IF_ERROR(ReadTerms(agent, args, request));
  KVF_ASSIGN_OR_RETURN(
      Lists lists,
      PlanLists(
          parent, peer,
          {"the destination", args.destination, args.prepared_destination},
          {"the source", args.source, args.prepared_source}, label));
  KVF_RETURN_IF_ERROR(CheckSameSize(lists.remote.bytes, lists.local->bytes()));
  KVF_RETURN_IF_ERROR(
      Annotate(CheckDestination(parent, lists), "the destination"));
  KVF_ASSIGN_OR_RETURN(request.ready,
                       agent.MakeFence(lists.local->memory(), args.ready));
  request.destination = std::move(lists.local);
  regions = std::move(lists.regions);
  request.source = WriteHeader::Make(std::move(lists.remote.packed),
                                     !label.empty(), "", agent.authenticator());
  return request;
}

template <typename Request>
absl::Status Launch(AgentObject& parent, kvf_peer peer, OpKind kind,
                    uint64_t bytes, std::vector<uint64_t> regions,
                    Request request, Time began, kvf_op* op) {
  auto start = [resources = parent.resources, peer,
                regions = std::move(regions), request = std::move(request),
                planning = Clock::now() - began](OutcomeCallback done) mutable {
    request.done = [planning, done = std::move(done)](Outcome outcome) mutable {
      outcome.timings.planning += planning;
      outcome.timings.total += planning;
      done(std::move(outcome));
    };
    return resources->Start(peer.id, std::move(regions), std::move(request));
  };
  return Op::Launch(std::make_shared<Op>(parent.node, kind), std::move(start),
                    op, /*brief=*/bytes <= kLargestBriefWrite);
}

}  // namespace

kvf_error* kvf_agent_prepare(kvf_agent agent, const kvf_span* spans,
                             size_t span_count, kvf_prepared* prepared) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    KVF_RETURN_IF_ERROR(NotNull(prepared, "prepared"));
    KVF_ASSIGN_OR_RETURN(const auto given, ArrayOf(spans, span_count, "spans"));
    std::shared_lock lock(found->mutex);
    KVF_ASSIGN_OR_RETURN(OwnSpans own, OwnSpans::From(given, found->regions));
    lock.unlock();
    KVF_ASSIGN_OR_RETURN(
        prepared->id, PublishChild(PreparedObject{found, 0, std::move(own)}));
    return absl::OkStatus();
  });
}

kvf_error* kvf_peer_prepare(kvf_peer peer, const kvf_span* spans,
                            size_t span_count, kvf_prepared* prepared) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<PeerObject>(peer.id));
    KVF_RETURN_IF_ERROR(NotNull(prepared, "prepared"));
    KVF_ASSIGN_OR_RETURN(const auto given, ArrayOf(spans, span_count, "spans"));
    KVF_ASSIGN_OR_RETURN(PeersSpans peers, PeersSpans::From(given));
    KVF_ASSIGN_OR_RETURN(
        prepared->id,
        PublishChild(PreparedObject{found->parent, peer.id, std::move(peers)}));
    return absl::OkStatus();
  });
}

kvf_error* kvf_prepared_release(kvf_prepared prepared) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Withdraw<PreparedObject>(prepared.id));
    Disown<PreparedObject>(*found->parent, prepared.id);
    return absl::OkStatus();
  });
}

kvf_error* kvf_write(kvf_peer peer, const kvf_write_args* args, kvf_op* op) {
  return Guard([&]() -> absl::Status {
    const Time began = Clock::now();
    KVF_ASSIGN_OR_RETURN(const auto found, Find<PeerObject>(peer.id));
    KVF_RETURN_IF_ERROR(NotNull(op, "op"));
    KVF_ASSIGN_OR_RETURN(const kvf_write_args given, ReadStruct(args, "args"));
    AgentObject& parent = *found->parent;
    std::vector<uint64_t> regions;
    KVF_ASSIGN_OR_RETURN(WriteRequest request,
                         PlanWrite(parent, peer, given, regions));
    const uint64_t bytes = request.source->bytes();
    return Launch(parent, peer, OpKind::kWrite, bytes, std::move(regions),
                  std::move(request), began, op);
  });
}

kvf_error* kvf_read(kvf_peer peer, const kvf_read_args* args, kvf_op* op) {
  return Guard([&]() -> absl::Status {
    const Time began = Clock::now();
    KVF_ASSIGN_OR_RETURN(const auto found, Find<PeerObject>(peer.id));
    KVF_RETURN_IF_ERROR(NotNull(op, "op"));
    KVF_ASSIGN_OR_RETURN(const kvf_read_args given, ReadStruct(args, "args"));
    AgentObject& parent = *found->parent;
    std::vector<uint64_t> regions;
    KVF_ASSIGN_OR_RETURN(ReadRequest request,
                         PlanRead(parent, peer, given, regions));
    const uint64_t bytes = request.destination->bytes();
    return Launch(parent, peer, OpKind::kRead, bytes, std::move(regions),
                  std::move(request), began, op);
  });
}

kvf_error* kvf_peer_notify(kvf_peer peer, kvf_bytes message, double timeout,
                           kvf_op* op) {
  return Guard([&]() -> absl::Status {
    const Time began = Clock::now();
    KVF_ASSIGN_OR_RETURN(const auto found, Find<PeerObject>(peer.id));
    KVF_RETURN_IF_ERROR(NotNull(op, "op"));
    KVF_ASSIGN_OR_RETURN(const std::string_view text,
                         BytesOf(message, kMaxAuxBytes, "the message"));
    if (text.empty()) return Invalid("the message is empty");
    Agent& agent = found->parent->node->agent();
    KVF_ASSIGN_OR_RETURN(const Duration patience,
                         TimeoutOf(timeout, agent.options().timeout));
    WriteRequest request = MakeMessage(text, agent.authenticator());
    request.deadline = began + patience;
    return Launch(*found->parent, peer, OpKind::kWrite, 0, {},
                  std::move(request), began, op);
  });
}

kvf_error* kvf_spans_from_addresses(uint64_t region, uint64_t region_address,
                                    uint64_t region_length,
                                    const uint64_t* addresses,
                                    const uint64_t* lengths, size_t count,
                                    kvf_span* spans) {
  const kvf_region_extent only{region, region_address, region_length};
  return kvf_spans_from_address_table(&only, 1, addresses, lengths, count,
                                      spans);
}

kvf_error* kvf_spans_from_address_table(const kvf_region_extent* table,
                                        size_t table_size,
                                        const uint64_t* addresses,
                                        const uint64_t* lengths, size_t count,
                                        kvf_span* spans) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto regions,
                         ArrayOf(table, table_size, "table"));
    if (count > 0 &&
        (addresses == nullptr || lengths == nullptr || spans == nullptr))
      return Invalid("an array is null");
    return AddressTable(regions).Translate({addresses, count}, {lengths, count},
                                           {spans, count});
  });
}
