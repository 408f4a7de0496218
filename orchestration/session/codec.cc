#include "orchestration/session/codec.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "absl/functional/overload.h"
#include "orchestration/session/session.pb.h"
#include "transfer/plan/limits.h"
#include "transfer/protocol/agent_info.h"
#include "transfer/protocol/cause.h"
#include "transfer/protocol/scoped_message.h"

namespace kvf {
namespace {

namespace pb = wire::session;

constexpr int kMaxParts = 4096;

absl::Status Malformed(std::string_view what) {
  return Error(KVF_CORRUPTED, "malformed session message: ", what);
}

void Put(Range range, pb::Range* out) {
  out->set_begin(range.begin);
  out->set_end(range.end);
}

Range Get(const pb::Range& range) { return {range.begin(), range.end()}; }

absl::StatusOr<std::vector<uint32_t>> GetLayers(
    const google::protobuf::RepeatedField<uint32_t>& in) {
  std::vector<uint32_t> layers(in.begin(), in.end());
  if (layers.empty() || layers.back() >= kMaxLayers ||
      std::ranges::adjacent_find(layers, std::greater_equal()) !=
          layers.end()) {
    return Malformed("layers out of order");
  }
  return layers;
}

absl::StatusOr<std::vector<float>> GetScales(
    const google::protobuf::RepeatedField<float>& in) {
  if (!std::ranges::all_of(in, IsScale))
    return Malformed("a scale out of range");
  return std::vector<float>(in.begin(), in.end());
}

void Put(const TokenShard& shard, pb::TokenShard* out) {
  out->set_rank(shard.rank);
  out->set_size(shard.size);
  out->set_interleave(shard.interleave);
  out->set_granule(shard.granule);
}

TokenShard Get(const pb::TokenShard& in) {
  return {in.rank(), in.size(), in.interleave(), in.granule()};
}

absl::StatusOr<std::optional<ShardPair>> GetShards(const pb::Part& in,
                                                   uint64_t tokens) {
  if (!in.has_sender_shard() && !in.has_receiver_shard()) return std::nullopt;
  const ShardPair shards{Get(in.sender_shard()), Get(in.receiver_shard())};
  if (!shards.sender.valid() || !shards.receiver.valid() ||
      in.tokens().end() > std::min(tokens, kMaxTokens))
    return Malformed("a shard out of range");
  return shards;
}

bool HasValidPosition(const RankLayout& rank) {
  const bool interleave_fits =
      rank.cp_size == 1 ? rank.cp_interleave == 1
                        : rank.cp_interleave <= kMaxTokens || rank.contiguous();
  return rank.tp_rank < rank.tp_size && rank.pp_rank < rank.pp_size &&
         rank.cp_rank < rank.cp_size && interleave_fits &&
         rank.ranks() <= kMaxPeers;
}

void Put(const Attempt& attempt, pb::Attempt* out) {
  out->set_id(attempt.id);
  out->set_nonce(attempt.nonce);
  out->set_place(attempt.place);
  out->set_instance(attempt.instance);
  out->set_ranks(attempt.ranks);
  out->set_key(attempt.key);
}

absl::StatusOr<Attempt> Get(const pb::Attempt& in) {
  if (in.id().empty() || in.id().size() > kMaxIdBytes ||
      in.place() >= kMaxPeers || in.instance().size() > kMaxIdBytes ||
      in.ranks() > kMaxPeers || in.key().size() > kMaxIdBytes)
    return Malformed("an id, key, place or instance out of range");
  return Attempt{in.id(),       in.nonce(), in.place(),
                 in.instance(), in.ranks(), in.key()};
}

void Put(const RegisterRankInfo& info, pb::RegisterRankInfo* out) {
  if (!info.refusal.ok()) EncodeCause(info.refusal, *out->mutable_refusal());
  out->set_agent_info(info.agent_info);
  out->set_tp_rank(info.layout.tp_rank);
  out->set_tp_size(info.layout.tp_size);
  out->set_pp_rank(info.layout.pp_rank);
  out->set_pp_size(info.layout.pp_size);
  out->set_total_layers(info.layout.total_layers);
  out->set_fingerprint(info.layout.fingerprint);
  out->set_weights_digest(info.layout.weights_digest);
  out->set_converts_on_request(info.layout.converts_on_request);
  if (info.layout.cp_size > 1) {
    out->set_cp_rank(info.layout.cp_rank);
    out->set_cp_size(info.layout.cp_size);
    out->set_cp_interleave(info.layout.cp_interleave);
  }
  for (const GroupLayout& group : info.layout.groups) {
    pb::Group& entry = *out->add_groups();
    entry.set_name(group.name);
    entry.set_element_type(group.element_type);
    entry.set_element_size(group.element_size);
    entry.set_planes(group.planes);
    entry.set_dim(group.dim);
    entry.set_has_tokens(group.has_tokens);
    entry.set_total_heads(group.total_heads);
    Put(group.heads, entry.mutable_heads());
    entry.mutable_layers()->Add(group.layers.begin(), group.layers.end());
    entry.set_token_granule(group.token_granule);
    entry.set_dim_tile(group.dim_tile);
    entry.set_heads_tiled(group.heads_tiled);
    entry.mutable_scales()->Add(group.scales.begin(), group.scales.end());
    entry.set_sharded(group.sharded);
    entry.set_contiguous_block(group.contiguous_block);
  }
}

absl::StatusOr<RegisterRankInfo> Get(const pb::RegisterRankInfo& in) {
  RegisterRankInfo info{
      .agent_info = in.agent_info(),
      .layout = {in.tp_rank(), in.tp_size(), in.pp_rank(), in.pp_size(),
                 in.total_layers(), in.fingerprint()}};
  info.layout.converts_on_request = in.converts_on_request();
  info.layout.weights_digest = in.weights_digest();
  info.layout.cp_rank = in.cp_rank();
  info.layout.cp_size = std::max(in.cp_size(), 1U);
  info.layout.cp_interleave = std::max<uint64_t>(in.cp_interleave(), 1);
  if (in.has_refusal()) info.refusal = DecodeCause(in.refusal());
  if (!HasValidPosition(info.layout) ||
      std::cmp_greater(in.groups_size(), kMaxGroups)) {
    return Malformed("a parallel position out of range");
  }
  for (const pb::Group& group : in.groups()) {
    KVF_ASSIGN_OR_RETURN(std::vector<uint32_t> layers,
                         GetLayers(group.layers()));
    if (group.token_granule() == 0)
      return Malformed("a group with no tokens to a block");
    if ((group.sharded() &&
         (info.layout.cp_size == 1 || !group.has_tokens())) ||
        (group.contiguous_block() > 0) !=
            (group.sharded() && info.layout.contiguous()))
      return Malformed("a group that its rank cannot shard in that way");
    KVF_ASSIGN_OR_RETURN(std::vector<float> scales, GetScales(group.scales()));
    if (!scales.empty() && (scales.size() % layers.size() != 0 ||
                            scales.size() / layers.size() != group.planes()))
      return Malformed("a wrong number of scales");
    info.layout.groups.push_back(
        {group.name(), group.element_type(), group.element_size(),
         group.planes(), group.dim(), group.has_tokens(), group.total_heads(),
         Get(group.heads()), std::move(layers), group.token_granule(),
         group.dim_tile(), group.heads_tiled(), std::move(scales),
         group.sharded(), group.contiguous_block()});
  }
  return info;
}

void Put(const RequestData& request, pb::RequestData* out) {
  Put(request.attempt, out->mutable_attempt());
  out->set_ranks(request.ranks);
  out->set_token(request.token.data(), request.token.size());
  out->set_tokens(request.tokens);
  out->set_timeout_us(ToMicroseconds(request.timeout));
  out->set_awaited(request.awaited);
  out->set_extends(request.extends);
  out->set_inherited_age_us(ToMicroseconds(request.inherited_age));
  for (const Part& part : request.parts) {
    pb::Part& entry = *out->add_parts();
    entry.set_group(part.group);
    entry.mutable_layers()->Add(part.layers.begin(), part.layers.end());
    Put(part.heads, entry.mutable_heads());
    Put(part.tokens, entry.mutable_tokens());
    entry.set_steps(part.order.steps.data(), part.order.steps.size());
    entry.set_token_granule(part.order.token_granule);
    entry.set_dim_tile(part.order.dim_tile);
    entry.set_head_by_head(part.order.head_by_head);
    if (part.shards) {
      Put(part.shards->sender, entry.mutable_sender_shard());
      Put(part.shards->receiver, entry.mutable_receiver_shard());
    }
    if (!part.conversion || part.conversion->by != Role::kSender) continue;
    const std::vector<float>& scales = part.conversion->others_scales;
    entry.set_element_type(NameOf(part.conversion->others_type));
    entry.mutable_scales()->Add(scales.begin(), scales.end());
  }
}

absl::StatusOr<RequestData> Get(const pb::RequestData& in) {
  RequestData request{.ranks = in.ranks(),
                      .tokens = in.tokens(),
                      .timeout = FromMicroseconds(in.timeout_us()),
                      .awaited = in.awaited(),
                      .inherited_age = FromMicroseconds(in.inherited_age_us()),
                      .extends = in.extends()};
  KVF_ASSIGN_OR_RETURN(request.attempt, Get(in.attempt()));
  if (in.token().size() != request.token.size() || in.ranks() > kMaxPeers ||
      request.attempt.place >= in.ranks() ||
      in.parts_size() > (in.awaited() ? kMaxParts : 0)) {
    return Malformed("a request out of range");
  }
  std::ranges::copy(in.token(), request.token.begin());
  for (const pb::Part& part : in.parts()) {
    WireOrder order{.token_granule = part.token_granule(),
                    .dim_tile = part.dim_tile(),
                    .head_by_head = part.head_by_head()};
    if (part.steps().size() != order.steps.size() ||
        part.group().size() > kMaxIdBytes)
      return Malformed("a part out of range");
    std::ranges::transform(part.steps(), order.steps.begin(), [](char step) {
      return static_cast<WireOrder::Step>(step);
    });
    KVF_ASSIGN_OR_RETURN(std::vector<uint32_t> layers,
                         GetLayers(part.layers()));
    request.parts.push_back({part.group(), std::move(layers), Get(part.heads()),
                             Get(part.tokens()), order});
    KVF_ASSIGN_OR_RETURN(request.parts.back().shards,
                         GetShards(part, in.tokens()));
    if (part.element_type().empty()) continue;
    const auto type = ElementTypeNamed(part.element_type());
    if (!type) return Malformed("an unknown element type");
    KVF_ASSIGN_OR_RETURN(std::vector<float> scales, GetScales(part.scales()));
    request.parts.back().conversion = {Role::kSender, *type, std::move(scales)};
  }
  return request;
}

absl::StatusOr<SessionFailure> Get(const pb::Failure& in, bool of_a_write) {
  KVF_ASSIGN_OR_RETURN(Attempt attempt, Get(in.attempt()));
  return SessionFailure{std::move(attempt), DecodeCause(in.cause()),
                        of_a_write};
}

absl::StatusOr<ExtendSession> Get(const pb::ExtendSession& in) {
  KVF_ASSIGN_OR_RETURN(Attempt attempt, Get(in.attempt()));
  return ExtendSession{std::move(attempt), FromMicroseconds(in.timeout_us())};
}

absl::StatusOr<SessionBody> GetBody(const pb::Envelope& in) {
  switch (in.body_case()) {
    case pb::Envelope::kRegisterRankInfo:
      return Get(in.register_rank_info());
    case pb::Envelope::kRequestData:
      return Get(in.request_data());
    case pb::Envelope::kKvAgentResult:
      return Get(in.kv_agent_result(), true);
    case pb::Envelope::kCancelSession:
      return Get(in.cancel_session(), false);
    case pb::Envelope::kExtendSession:
      return Get(in.extend_session());
    case pb::Envelope::kAck:
      return Ack{};
    case pb::Envelope::kStranger:
      return Stranger{};
    case pb::Envelope::BODY_NOT_SET:
      break;
  }
  return Unknown{};
}

}  // namespace

std::string EncodeSessionMessage(const SessionEnvelope& envelope) {
  ScopedMessage<pb::Envelope> scoped;
  pb::Envelope& out = scoped.message;
  out.set_major_version(kMajorVersion);
  out.set_sequence(envelope.sequence);
  out.set_source(envelope.source);
  out.set_target(envelope.target);
  std::visit(absl::Overload{
                 [](const Unknown&) {},
                 [&](const RegisterRankInfo& info) {
                   Put(info, out.mutable_register_rank_info());
                 },
                 [&](const RequestData& request) {
                   Put(request, out.mutable_request_data());
                 },
                 [&](const SessionFailure& failure) {
                   pb::Failure& body = failure.of_a_write
                                           ? *out.mutable_kv_agent_result()
                                           : *out.mutable_cancel_session();
                   Put(failure.attempt, body.mutable_attempt());
                   EncodeCause(failure.cause, *body.mutable_cause());
                 },
                 [&](const ExtendSession& extend) {
                   pb::ExtendSession& body = *out.mutable_extend_session();
                   Put(extend.attempt, body.mutable_attempt());
                   body.set_timeout_us(ToMicroseconds(extend.timeout));
                 },
                 [&](const Ack&) { out.mutable_ack(); },
                 [&](const Stranger&) { out.mutable_stranger(); },
             },
             envelope.body);
  return out.SerializeAsString();
}

absl::StatusOr<SessionEnvelope> DecodeSessionMessage(std::string_view bytes) {
  ScopedMessage<pb::Envelope> scoped;
  pb::Envelope& in = scoped.message;
  if (!in.ParseFromString(bytes) || in.major_version() == 0)
    return Malformed("not kvferry's");
  if (in.major_version() != kMajorVersion)
    return OtherVersion(in.major_version());
  KVF_ASSIGN_OR_RETURN(SessionBody body, GetBody(in));
  return SessionEnvelope{in.sequence(), in.source(), in.target(),
                         std::move(body)};
}

std::string EncodeLabel(const Label& label) {
  ScopedMessage<pb::Label> scoped;
  pb::Label& out = scoped.message;
  for (const Box& box : label.boxes) {
    pb::Box& entry = *out.add_boxes();
    entry.set_group(box.group);
    Put(box.layers, entry.mutable_layers());
    Put(box.heads, entry.mutable_heads());
    Put(box.tokens, entry.mutable_tokens());
  }
  out.set_total_writes(label.total_writes);
  return out.SerializeAsString();
}

absl::StatusOr<Label> DecodeLabel(std::string_view bytes) {
  ScopedMessage<pb::Label> scoped;
  pb::Label& in = scoped.message;
  if (!in.ParseFromString(bytes) || in.boxes_size() > kMaxParts)
    return Malformed("not a label");
  Label label{.total_writes = in.total_writes()};
  for (const pb::Box& box : in.boxes())
    label.boxes.push_back(
        {box.group(), Get(box.layers()), Get(box.heads()), Get(box.tokens())});
  return label;
}

}  // namespace kvf
