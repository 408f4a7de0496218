// The C functions for sends, receives, offers and pulls.
#include "abi/boundary.h"
#include "abi/transceiver_object.h"
#include "absl/cleanup/cleanup.h"
#include "orchestration/session/consensus.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"

// The C functions must be global.
using namespace kvf;  // NOLINT(google-build-using-namespace)

namespace {

absl::Status ReadSliceBlocks(const kvf_slice& given,
                             const Op::SessionFacts& facts, Slice& slice) {
  if (given.group_count == 0) {
    const bool empty = slice.layers.empty() ||
                       ((slice.tokens & Range{0, facts.tokens}).empty() &&
                        !CarriesState(slice.tokens, facts.tokens));
    if (facts.has_blocks || empty) return absl::OkStatus();
    return Invalid("the send has no blocks, so each slice must bring its own");
  }
  KVF_ASSIGN_OR_RETURN(
      const auto lists,
      ReadStructs(given.blocks, given.group_count, kMaxGroups, "blocks"));
  KVF_ASSIGN_OR_RETURN(
      std::vector<BlockTable> tables,
      facts.cache->MakeSliceTables(lists, facts.tokens, slice.tokens));
  slice.blocks.emplace(facts.cache, std::move(tables));
  return absl::OkStatus();
}

// What every kind of session has in common.
template <typename Args>
absl::StatusOr<std::shared_ptr<Op>> BeginSession(const TransceiverObject& rank,
                                                 const Args& args, OpKind kind,
                                                 SessionSpec& spec,
                                                 bool has_blocks = true) {
  KVF_ASSIGN_OR_RETURN(spec.id, ReadName(args.id));
  KVF_ASSIGN_OR_RETURN(
      const auto lists,
      ReadStructs(args.blocks, args.group_count, kMaxGroups, "blocks"));
  std::vector<BlockTable> tables;
  if (has_blocks) {
    KVF_ASSIGN_OR_RETURN(
        tables, rank.cache->MakeTables(lists, args.tokens, Receives(kind)));
  } else if (args.tokens > kMaxTokens) {
    return Invalid(args.tokens, " tokens are over the fixed limit of ",
                   kMaxTokens);
  }
  spec.blocks = SessionBlocks(rank.cache, std::move(tables));
  KVF_ASSIGN_OR_RETURN(
      const Duration timeout,
      TimeoutOf(args.timeout, rank.node->agent().options().timeout));
  spec.tokens = args.tokens;
  spec.deadline = Clock::now() + timeout;
  auto op = std::make_shared<Op>(rank.node, kind);
  op->session().cache = rank.cache;
  op->session().tokens = args.tokens;
  op->session().has_blocks = has_blocks;
  return op;
}

absl::StatusOr<Slice> WholeSlice(const TransceiverObject& rank,
                                 const kvf_send_args& args) {
  Slice whole;
  KVF_ASSIGN_OR_RETURN(whole.aux, BytesOf(args.aux, kMaxAuxBytes, "aux"));
  KVF_ASSIGN_OR_RETURN(whole.ready, rank.node->agent().MakeFence(
                                        rank.cache->memory(), args.ready));
  return whole;
}

absl::Status Receive(kvf_transceiver transceiver, const kvf_receive_args* args,
                     OpKind kind, kvf_op* op) {
  KVF_ASSIGN_OR_RETURN(const auto found,
                       Find<TransceiverObject>(transceiver.id));
  KVF_RETURN_IF_ERROR(NotNull(op, "op"));
  KVF_ASSIGN_OR_RETURN(const kvf_receive_args given, ReadStruct(args, "args"));
  KVF_RETURN_IF_ERROR(Annotate(CheckWritable(*found), "the cache"));
  ReceiveSpec spec;
  spec.pulls = kind == OpKind::kPull;
  KVF_ASSIGN_OR_RETURN(const auto created,
                       BeginSession(*found, given, kind, spec));
  KVF_RETURN_IF_ERROR(ReadPeers(given, spec));
  KVF_ASSIGN_OR_RETURN(spec.ready, found->node->agent().MakeFence(
                                       found->cache->memory(), given.ready));
  spec.on_layers = [created](std::span<const uint32_t> layers) {
    created->NoteLayers(layers);
  };
  auto start = [rank = found->transceiver,
                spec = std::move(spec)](OutcomeCallback done) mutable {
    spec.done = std::move(done);
    return ControlsOf(rank->Receive(std::move(spec)));
  };
  return Op::Launch(created, std::move(start), op);
}

// An agent that has failed ends its ops with no word of their deliveries.
kvf_delivery ReportOf(const Outcome& send, size_t index) {
  const DeliveryOutcome* known =
      index < send.deliveries.size() ? &send.deliveries[index] : nullptr;
  const absl::Status& status = known ? known->status : send.status;
  return {.instance = known ? known->instance.c_str() : "",
          .peer = known ? known->peer.c_str() : "",
          .ranks = static_cast<uint32_t>(known ? known->ranks : 0),
          .code = CodeOf(status),
          .message = absl::StatusMessageAsCStr(status),
          .retryable = IsRetryable(status) ? 1 : 0,
          .bytes = known ? known->bytes : 0};
}

}  // namespace

kvf_error* kvf_send(kvf_transceiver transceiver, const kvf_send_args* args,
                    kvf_op* op) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    KVF_RETURN_IF_ERROR(NotNull(op, "op"));
    KVF_ASSIGN_OR_RETURN(const kvf_send_args given, ReadStruct(args, "args"));
    SendSpec spec;
    KVF_ASSIGN_OR_RETURN(
        const auto created,
        BeginSession(*found, given, OpKind::kSend, spec,
                     given.sliced == 0 || given.group_count > 0));
    KVF_ASSIGN_OR_RETURN(spec.low_priority, IsLowPriority(given.priority));
    spec.bytes_per_second = given.bytes_per_second;
    if (given.receivers > kMaxReceivers)
      return Invalid("receivers is ", given.receivers,
                     ", and the fixed limit is ", kMaxReceivers,
                     "; an offer serves any number");
    created->session().receivers = spec.receivers =
        std::max<uint64_t>(given.receivers, 1);

    std::optional<Slice> whole;
    if (given.sliced == 0) {
      KVF_ASSIGN_OR_RETURN(whole, WholeSlice(*found, given));
    } else if (given.aux.length > 0 || given.ready.kind != KVF_READY_NOW) {
      return Invalid("a sliced send takes aux and ready with its slices");
    }
    created->session().takes_slices = !whole;
    auto start = [rank = found->transceiver, spec = std::move(spec),
                  whole = std::move(whole)](
                     OutcomeCallback done) mutable -> Op::Controls {
      spec.done = std::move(done);
      SendSession* session = rank->Send(std::move(spec), std::move(whole));
      Op::Controls controls = ControlsOf(session);
      controls.add_slice = [session](Slice slice) {
        session->AddSlice(std::move(slice));
      };
      return controls;
    };
    return Op::Launch(created, std::move(start), op);
  });
}

kvf_error* kvf_send_slice(kvf_op op, const kvf_slice* slice) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<Op>(op.id));
    KVF_ASSIGN_OR_RETURN(const kvf_slice given, ReadStruct(slice, "slice"));
    Op::SessionFacts& facts = found->session();
    const auto takes_none = [] {
      return Invalid("the op is not a sliced send, or has had its last slice");
    };
    if (!facts.takes_slices) return takes_none();
    Slice parsed{{given.layer_begin, given.layer_end},
                 {given.token_begin, given.token_end},
                 nullptr,
                 given.last != 0};
    if (given.layer_begin > given.layer_end ||
        given.token_begin > given.token_end) {
      return Invalid("a slice ends before it begins: layers ", parsed.layers,
                     ", tokens ", parsed.tokens);
    }
    if (!parsed.last && given.aux.length > 0)
      return Invalid("aux goes with the last slice");
    KVF_ASSIGN_OR_RETURN(parsed.aux, BytesOf(given.aux, kMaxAuxBytes, "aux"));
    KVF_RETURN_IF_ERROR(ReadSliceBlocks(given, facts, parsed));
    if (!found->done()) {
      KVF_ASSIGN_OR_RETURN(
          parsed.ready,
          found->agent().MakeFence(facts.cache->memory(), given.ready));
    }
    if (parsed.last && !facts.takes_slices.exchange(false)) return takes_none();
    Op::AddSlice(found, std::move(parsed));
    return absl::OkStatus();
  });
}

kvf_error* kvf_send_deliveries(kvf_op op, kvf_delivery* deliveries,
                               size_t capacity, size_t* count) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<Op>(op.id));
    KVF_RETURN_IF_ERROR(NotNull(count, "count"));
    if (capacity > 0)
      KVF_RETURN_IF_ERROR(CheckOutput(deliveries, "deliveries"));
    if (found->kind() != OpKind::kSend) return Invalid("the op is not a send");
    const size_t known = found->done() ? found->session().receivers : 0;
    std::vector<kvf_delivery> reports(std::min(capacity, known));
    for (size_t i = 0; i < reports.size(); ++i)
      reports[i] = ReportOf(*found->Wait(Time()), i);
    WriteStructs(reports, deliveries);
    *count = known;
    return absl::OkStatus();
  });
}

kvf_error* kvf_receive(kvf_transceiver transceiver,
                       const kvf_receive_args* args, kvf_op* op) {
  return Guard(
      [&] { return Receive(transceiver, args, OpKind::kReceive, op); });
}

kvf_error* kvf_pull(kvf_transceiver transceiver, const kvf_receive_args* args,
                    kvf_op* op) {
  return Guard([&] { return Receive(transceiver, args, OpKind::kPull, op); });
}

kvf_error* kvf_offer(kvf_transceiver transceiver, const kvf_offer_args* args,
                     kvf_op* op) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    KVF_RETURN_IF_ERROR(NotNull(op, "op"));
    KVF_ASSIGN_OR_RETURN(const kvf_offer_args given, ReadStruct(args, "args"));
    const kvf_send_args as_send{.id = given.key,
                                .blocks = given.blocks,
                                .group_count = given.group_count,
                                .tokens = given.tokens,
                                .aux = given.aux,
                                .ready = given.ready,
                                .timeout = given.lease};
    SendSpec spec;
    KVF_ASSIGN_OR_RETURN(const auto created,
                         BeginSession(*found, as_send, OpKind::kOffer, spec));
    KVF_ASSIGN_OR_RETURN(spec.low_priority, IsLowPriority(given.priority));
    spec.bytes_per_second = given.bytes_per_second;
    KVF_ASSIGN_OR_RETURN(Slice whole, WholeSlice(*found, as_send));
    auto start = [rank = found->transceiver, spec = std::move(spec),
                  whole = std::move(whole)](OutcomeCallback done) mutable {
      spec.done = std::move(done);
      return ControlsOf(rank->StartOffer(std::move(spec), std::move(whole)));
    };
    // A pull does not wait, so the offer must stand before its key is told.
    KVF_RETURN_IF_ERROR(Op::Launch(created, std::move(start), op));
    absl::Cleanup undo = [op] { kvf_error_free(kvf_op_release(*op)); };
    found->node->agent().Call([] { return absl::OkStatus(); }).IgnoreError();
    std::move(undo).Cancel();
    return absl::OkStatus();
  });
}

kvf_error* kvf_offer_withdraw(kvf_op op) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<Op>(op.id));
    if (found->kind() != OpKind::kOffer)
      return Invalid("the op is not an offer");
    Op::Control(found, [](Op::Controls& controls) {
      controls.cancel(absl::OkStatus());
    });
    found->Wait(kNever);
    return absl::OkStatus();
  });
}

kvf_error* kvf_receive_wait_layer(kvf_op op, uint32_t layer, double wait,
                                  int32_t* landed) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<Op>(op.id));
    KVF_RETURN_IF_ERROR(NotNull(landed, "landed"));
    KVF_RETURN_IF_ERROR(found->CheckLayer(layer));
    KVF_ASSIGN_OR_RETURN(const Time limit, WaitLimit(wait));
    *landed = found->WaitLayer(layer, limit) ? 1 : 0;
    return absl::OkStatus();
  });
}

kvf_error* kvf_consensus(const kvf_code* votes, size_t count,
                         kvf_code* agreed) {
  return Guard([&]() -> absl::Status {
    KVF_RETURN_IF_ERROR(NotNull(agreed, "agreed"));
    KVF_ASSIGN_OR_RETURN(const auto given, ArrayOf(votes, count, "votes"));
    KVF_ASSIGN_OR_RETURN(*agreed, Consensus(given));
    return absl::OkStatus();
  });
}
