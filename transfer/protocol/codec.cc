#include "transfer/protocol/codec.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/functional/overload.h"
#include "transfer/plan/limits.h"
#include "transfer/protocol/cause.h"
#include "transfer/protocol/cipher.h"
#include "transfer/protocol/scoped_message.h"
#include "transfer/protocol/transfer.pb.h"

namespace kvf {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kFrameMagic = 0x4d46564b;  // "KVFM"
constexpr size_t kMaxAgentInfoBytes = 32 << 10;
// What precedes the bytes of AgentInfo.signature: its tag, and its length.
constexpr std::string_view kSignatureField = "\x5a\x10";
constexpr uint64_t kMaxGeneration = uint64_t{1} << 62;
constexpr uint64_t kMaxWeight = 2 * kMaxDescriptors;
constexpr uint64_t kMaxDestinationBytes = 32 * kMaxDescriptors;

// Then the envelope, which the MAC covers, then any payload, and last a Seal.
struct FrameHead {
  uint32_t magic;
  uint32_t major_version;
  uint32_t envelope_bytes;
  uint32_t payload_bytes;
  Authenticator::Mac mac;
};
static_assert(sizeof(FrameHead) == 32);

// A hash of the envelope. It shows a frame that was read while its sender gave
// the buffer up, as a chunk's second mark does.
using Seal = uint64_t;

uint64_t FrameBytes(uint64_t envelope_bytes, uint64_t payload_bytes) {
  return sizeof(FrameHead) + envelope_bytes + payload_bytes + sizeof(Seal);
}

using Distances = google::protobuf::RepeatedField<uint64_t>;

absl::Status Malformed(std::string_view what) {
  return Error(KVF_CORRUPTED, "malformed message: ", what);
}

void EncodeLive(const LiveTransfers& live, TransferId transfer,
                Distances& out) {
  for (const TransferId id : live) out.Add(transfer - id);
}

absl::StatusOr<LiveTransfers> DecodeLive(const Distances& distances,
                                         TransferId transfer) {
  if (std::cmp_greater(distances.size(), kManyWritesPerPeer))
    return Malformed("too many live transfers");
  LiveTransfers live;
  for (const uint64_t distance : distances) {
    if (distance == 0 || distance >= transfer ||
        (!live.empty() && transfer - distance <= live.back())) {
      return Malformed("live transfers out of order");
    }
    live.push_back(transfer - distance);
  }
  return live;
}

void EncodeCredit(const Credit& credit, wire::Credit& out) {
  out.set_first_chunk(credit.first_chunk);
  out.mutable_memories()->Add(credit.memories.begin(), credit.memories.end());
  out.mutable_tag_salts()->Add(credit.tag_salts.begin(),
                               credit.tag_salts.end());
  out.mutable_rails()->Add(credit.rails.begin(), credit.rails.end());
}

absl::StatusOr<Credit> DecodeCredit(const wire::Credit& in) {
  if (std::cmp_greater(in.memories_size(), kMaxWindow) ||
      in.tag_salts_size() > in.memories_size() ||
      in.rails_size() > in.memories_size() ||
      in.first_chunk() > kMaxWriteBytes) {
    return Malformed("credits out of range");
  }
  return Credit{in.first_chunk(),
                {in.memories().begin(), in.memories().end()},
                {in.tag_salts().begin(), in.tag_salts().end()},
                {in.rails().begin(), in.rails().end()}};
}

void EncodeControl(const Control& control, TransferId transfer,
                   wire::Control& out) {
  EncodeLive(control.live, transfer, *out.mutable_live_distances());
  out.set_retry(control.retry);
  out.set_token(control.token.data(), control.token.size());
  out.set_payload_bytes(control.payload_bytes);
  out.set_chunk_bytes(control.chunk_bytes);
  out.set_timeout_us(ToMicroseconds(control.timeout));
  out.set_low_priority(control.low_priority);
  out.set_paced(control.paced);
  out.set_labelled(control.labelled);
  out.set_destination_bytes(control.destination_bytes);
  out.set_destination_weight(control.destination_weight);
  out.set_notice_bytes(control.notice_bytes);
  if (!control.header.empty()) out.set_header(control.header);
  if (!control.header_digest.empty())
    out.set_header_digest(control.header_digest);
  out.set_checksum(control.checksum);
  out.set_payload_checksum(control.payload_checksum);
  out.set_encrypted(control.encrypted);
  out.set_may_compress(control.may_compress);
  out.set_scope(control.scope);
  if (!control.read) return;
  wire::Read& read = *out.mutable_read();
  read.set_reply(control.read->reply.data(), control.read->reply.size());
  read.set_bytes(control.read->bytes);
  read.set_bytes_per_second(control.read->bytes_per_second);
  read.set_extends(control.read->extends);
}

absl::StatusOr<Read> DecodeRead(const wire::Control& control) {
  const wire::Read& in = control.read();
  Read read{.bytes = in.bytes(),
            .bytes_per_second = in.bytes_per_second(),
            .extends = in.extends()};
  if (in.reply().size() != read.reply.size() || read.bytes > kMaxWriteBytes ||
      control.payload_bytes() > 0 || control.notice_bytes() > 0)
    return Malformed("a read out of range");
  std::ranges::copy(in.reply(), read.reply.begin());
  return read;
}

absl::StatusOr<Control> DecodeControl(const wire::Control& in,
                                      TransferId transfer,
                                      SharedBytes payload) {
  Control control{.retry = in.retry(),
                  .payload_bytes = in.payload_bytes(),
                  .chunk_bytes = in.chunk_bytes(),
                  .timeout = FromMicroseconds(in.timeout_us()),
                  .low_priority = in.low_priority(),
                  .paced = in.paced(),
                  .labelled = in.labelled(),
                  .destination_bytes = in.destination_bytes(),
                  .destination_weight = in.destination_weight(),
                  .notice_bytes = in.notice_bytes(),
                  .header = in.header(),
                  .header_digest = in.header_digest(),
                  .checksum = in.checksum(),
                  .payload_checksum = in.payload_checksum(),
                  .encrypted = in.encrypted(),
                  .may_compress = in.may_compress(),
                  .scope = in.scope()};
  KVF_ASSIGN_OR_RETURN(control.live, DecodeLive(in.live_distances(), transfer));
  if (in.token().size() != control.token.size())
    return Malformed("a token of the wrong size");
  std::ranges::copy(in.token(), control.token.begin());
  if (control.payload_bytes > kMaxWriteBytes || control.chunk_bytes == 0 ||
      control.chunk_bytes > kMaxWriteBytes ||
      control.destination_bytes > kMaxDestinationBytes ||
      control.destination_weight > kMaxWeight ||
      control.notice_bytes > kMaxAuxBytes) {
    return Malformed("a size beyond its limit");
  }
  if (in.has_read()) {
    KVF_ASSIGN_OR_RETURN(control.read, DecodeRead(in));
  }
  const auto holds = [&](std::string_view bytes, uint64_t length) {
    return length > 0 &&
           bytes.size() ==
               length + (control.encrypted ? kCipherGrowth.Of(length) : 0);
  };
  if (!control.header.empty() &&
      !holds(control.header, control.header_bytes())) {
    return Malformed("a header of another size than announced");
  }
  if (payload) {
    if (!holds(payload.view(), control.payload_bytes) ||
        control.payload_bytes > control.chunk_bytes ||
        control.streamed_header_bytes() > 0 || control.may_compress) {
      return Malformed("a payload that cannot ride with CONTROL");
    }
    control.payload = std::move(payload);
  }
  return control;
}

void EncodeBody(const Envelope& envelope, wire::Envelope& out) {
  std::visit(
      absl::Overload{
          [](const Unknown&) {},
          [&](const Control& control) {
            EncodeControl(control, envelope.transfer, *out.mutable_control());
          },
          [&](const Ready& ready) {
            if (!ready.refusal.ok())
              EncodeCause(ready.refusal,
                          *out.mutable_ready()->mutable_refusal());
            EncodeCredit(ready.credit, *out.mutable_ready()->mutable_credit());
          },
          [&](const Credit& credit) {
            EncodeCredit(credit, *out.mutable_credit());
          },
          [&](const Result&) { out.mutable_result(); },
          [&](const Abort& abort) {
            wire::Abort& body = *out.mutable_abort();
            body.set_from_sender(abort.from_sender);
            EncodeCause(abort.cause, *body.mutable_cause());
            body.set_chunks_sent(abort.chunks_sent);
            EncodeLive(abort.live, envelope.transfer,
                       *body.mutable_live_distances());
          },
          [&](const AbortAck& ack) {
            out.mutable_abort_ack()->set_from_sender(ack.from_sender);
            out.mutable_abort_ack()->set_chunks_sent(ack.chunks_sent);
          },
          [&](const Extend& extend) {
            out.mutable_extend()->set_timeout_us(
                ToMicroseconds(extend.timeout));
          },
          [&](const Ping& ping) {
            out.mutable_ping()->set_wants_reply(ping.wants_reply);
            out.mutable_ping()->set_probe(ping.probe);
          },
      },
      envelope.body);
}

absl::StatusOr<MessageBody> DecodeBody(const wire::Envelope& in,
                                       SharedBytes payload) {
  switch (in.body_case()) {
    case wire::Envelope::kControl:
      return DecodeControl(in.control(), in.transfer(), std::move(payload));
    case wire::Envelope::kReady: {
      Ready ready;
      if (in.ready().has_refusal())
        ready.refusal = DecodeCause(in.ready().refusal());
      KVF_ASSIGN_OR_RETURN(ready.credit, DecodeCredit(in.ready().credit()));
      return ready;
    }
    case wire::Envelope::kCredit:
      return DecodeCredit(in.credit());
    case wire::Envelope::kResult:
      return Result{};
    case wire::Envelope::kAbort: {
      const wire::Abort& abort = in.abort();
      KVF_ASSIGN_OR_RETURN(LiveTransfers live,
                           DecodeLive(abort.live_distances(), in.transfer()));
      return Abort{abort.from_sender(), DecodeCause(abort.cause()),
                   abort.chunks_sent(), std::move(live)};
    }
    case wire::Envelope::kAbortAck:
      return AbortAck{in.abort_ack().from_sender(),
                      in.abort_ack().chunks_sent()};
    case wire::Envelope::kExtend:
      return Extend{FromMicroseconds(in.extend().timeout_us())};
    case wire::Envelope::kPing:
      return Ping{in.ping().wants_reply(), in.ping().probe()};
    case wire::Envelope::BODY_NOT_SET:
      break;
  }
  return Unknown{};
}

}  // namespace

std::string EncodeFailure(const absl::Status& failure) {
  ScopedMessage<wire::Cause> scoped;
  EncodeCause(failure, scoped.message);
  return scoped.message.SerializeAsString();
}

absl::Status DecodeFailure(std::string_view bytes) {
  ScopedMessage<wire::Cause> scoped;
  if (!scoped.message.ParseFromString(bytes)) return Malformed("not a cause");
  return DecodeCause(scoped.message);
}

std::string EncodeAgentInfo(const AgentInfo& info) {
  ScopedMessage<wire::AgentInfo> scoped;
  wire::AgentInfo& out = scoped.message;
  out.set_major_version(info.major_version);
  for (const std::string& feature : info.features) out.add_features(feature);
  out.set_incarnation(info.incarnation);
  out.set_name(info.name);
  out.set_chunk_bytes(info.chunk_bytes);
  out.set_checksum(info.checksum);
  out.set_secret_proof(info.secret_proof);
  for (const AgentInfo::BackendAddress& backend : info.backends) {
    wire::AgentInfo::Backend& entry = *out.add_backends();
    entry.set_name(backend.name);
    entry.set_address(backend.address);
    entry.set_max_message_bytes(backend.max_message_bytes);
    if (!backend.network.empty()) entry.set_network(backend.network);
  }
  out.set_exchange_key(info.exchange_key);
  out.set_requires_encryption(info.requires_encryption);
  out.set_wants_compression(info.wants_compression);
  return out.SerializeAsString();
}

std::string EncodeAgentInfo(const AgentInfo& info,
                            const Authenticator& authenticator) {
  std::string bytes = EncodeAgentInfo(info);
  if (info.exchange_key.empty()) return bytes;
  bytes += kSignatureField;
  return bytes + authenticator.Signature(bytes, Authenticator::Purpose::kInfo);
}

bool IsSignedAgentInfo(std::string_view bytes,
                       const Authenticator& authenticator) {
  const size_t covered =
      bytes.size() - std::min(bytes.size(), sizeof(Authenticator::Mac));
  return authenticator.VerifySignature(bytes.substr(0, covered),
                                       bytes.substr(covered),
                                       Authenticator::Purpose::kInfo);
}

absl::StatusOr<AgentInfo> DecodeAgentInfo(std::string_view bytes) {
  const auto not_info = [] {
    return Invalid("these bytes are not an agent's info");
  };
  ScopedMessage<wire::AgentInfo> scoped;
  wire::AgentInfo& in = scoped.message;
  if (bytes.size() > kMaxAgentInfoBytes || !in.ParseFromString(bytes) ||
      in.major_version() == 0)
    return not_info();
  if (in.major_version() != kMajorVersion)
    return OtherVersion(in.major_version());
  if (in.incarnation() == 0 || in.chunk_bytes() == 0) return not_info();
  AgentInfo info{.features = {in.features().begin(), in.features().end()},
                 .incarnation = in.incarnation(),
                 .name = Printable(in.name(), 300),
                 .chunk_bytes = in.chunk_bytes(),
                 .checksum = in.checksum(),
                 .secret_proof = in.secret_proof(),
                 .exchange_key = in.exchange_key(),
                 .requires_encryption = in.requires_encryption(),
                 .wants_compression = in.wants_compression()};
  for (const wire::AgentInfo::Backend& backend : in.backends()) {
    info.backends.push_back({Printable(backend.name(), 32), backend.address(),
                             backend.max_message_bytes(), backend.network()});
  }
  return info;
}

absl::StatusOr<size_t> EncodeFrame(const Envelope& envelope,
                                   const Authenticator& authenticator,
                                   std::span<std::byte> out) {
  ScopedMessage<wire::Envelope> scoped;
  wire::Envelope& message = scoped.message;
  message.set_source(envelope.source);
  message.set_target(envelope.target);
  message.set_generation(envelope.generation);
  message.set_transfer(envelope.transfer);
  message.set_rail(envelope.rail);
  message.set_can_encrypt(envelope.can_encrypt);
  if (!envelope.hello.empty()) message.set_hello(envelope.hello);
  EncodeBody(envelope, message);

  const auto* control = std::get_if<Control>(&envelope.body);
  const std::string_view payload =
      control != nullptr ? control->payload.view() : "";
  const size_t envelope_bytes = message.ByteSizeLong();
  const size_t total = FrameBytes(envelope_bytes, payload.size());
  if (total > out.size()) {
    return Error(KVF_UNSUPPORTED, "a message of ", total,
                 " bytes is over the transport's fixed limit of ", out.size());
  }
  auto* body = reinterpret_cast<char*>(out.data() + sizeof(FrameHead));
  message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(body));
  std::ranges::copy(payload, body + envelope_bytes);
  const Seal seal = XXH3_64bits(body, envelope_bytes);
  std::memcpy(body + envelope_bytes + payload.size(), &seal, sizeof seal);
  const FrameHead head{kFrameMagic, kMajorVersion,
                       static_cast<uint32_t>(envelope_bytes),
                       static_cast<uint32_t>(payload.size()),
                       authenticator.Sign({body, envelope_bytes})};
  std::memcpy(out.data(), &head, sizeof head);
  return total;
}

std::span<const std::byte> TakeFrame(std::span<const std::byte>& bundle) {
  FrameHead head{};
  if (bundle.size() < sizeof head) return std::exchange(bundle, {});
  std::memcpy(&head, bundle.data(), sizeof head);
  const uint64_t claimed = FrameBytes(head.envelope_bytes, head.payload_bytes);
  const auto frame = bundle.first(std::min<uint64_t>(claimed, bundle.size()));
  bundle = bundle.subspan(frame.size());
  return frame;
}

absl::StatusOr<Envelope> DecodeFrame(
    std::span<const std::byte> frame, const Authenticator& authenticator,
    const std::shared_ptr<const void>& keeper) {
  FrameHead head{};
  if (frame.size() < sizeof head) return Malformed("too short");
  std::memcpy(&head, frame.data(), sizeof head);
  if (head.magic != kFrameMagic) return Malformed("not a kvferry frame");
  if (head.major_version != kMajorVersion)
    return OtherVersion(head.major_version);
  const std::string_view rest(
      reinterpret_cast<const char*>(frame.data()) + sizeof head,
      frame.size() - sizeof head);
  if (FrameBytes(head.envelope_bytes, head.payload_bytes) != frame.size())
    return Malformed("the wrong length");
  const std::string_view body = rest.substr(0, head.envelope_bytes);
  if (!authenticator.Verify(body, head.mac)) {
    return Error(KVF_UNAUTHENTICATED,
                 "the message was not signed with this side's secret");
  }

  Seal seal = 0;
  std::memcpy(&seal, &rest[rest.size() - sizeof seal], sizeof seal);
  if (seal != XXH3_64bits(body.data(), body.size())) return Malformed("torn");

  ScopedMessage<wire::Envelope> scoped;
  wire::Envelope& in = scoped.message;
  if (!in.ParseFromString(body)) return Malformed("not protobuf");
  if (in.generation() > kMaxGeneration)
    return Malformed("a generation out of range");
  SharedBytes payload;
  if (const auto bytes = rest.substr(head.envelope_bytes, head.payload_bytes);
      !bytes.empty())
    payload =
        keeper ? SharedBytes(keeper, bytes) : SharedBytes(std::string(bytes));
  KVF_ASSIGN_OR_RETURN(MessageBody decoded, DecodeBody(in, std::move(payload)));
  return Envelope{in.source(),   in.target(),     in.generation(),
                  in.transfer(), in.hello(),      std::move(decoded),
                  in.rail(),     in.can_encrypt()};
}

}  // namespace kvf
