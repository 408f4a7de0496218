// Version 1's bytes are in wire_v1.txt. A line there is never changed: a new
// field or message gets a new line.

#include <xxhash.h>

#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <string>

#include "absl/strings/escaping.h"
#include "gtest/gtest.h"
#include "orchestration/session/codec.h"
#include "transfer/plan/byte_model.h"
#include "transfer/plan/packing.h"
#include "transfer/protocol/chunk_frame.h"
#include "transfer/protocol/codec.h"
#include "transfer/staging/codec/samples.h"

namespace kvf {
namespace {

using std::chrono::seconds;

constexpr Token kToken = {1, 2,  3,  4,  5,  6,  7,  8,
                          9, 10, 11, 12, 13, 14, 15, 16};
constexpr ChunkIdentity kChunk{11, 22, 3, 44, 5, 8};
// Fields 1000, a number, and 1001, a string.
constexpr std::string_view kUnknownFields = "\xc0\x3e\x07\xca\x3e\x05later";

std::span<const std::byte> Bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

std::string Frame(const Envelope& envelope, std::string_view secret = "") {
  std::string frame(4096, '\0');
  frame.resize(EncodeFrame(envelope, Authenticator(secret),
                           std::as_writable_bytes(std::span(frame)))
                   .value());
  return frame;
}

Envelope Unframe(std::string_view frame, std::string_view secret = "") {
  return DecodeFrame(Bytes(frame), Authenticator(secret)).value();
}

std::string Rebundled(const std::string& bundle) {
  std::string again;
  for (std::span<const std::byte> rest = Bytes(bundle); !rest.empty();)
    again += Frame(DecodeFrame(TakeFrame(rest), Authenticator("")).value());
  return again;
}

// Lengthens the envelope of a frame that is not signed.
std::string WithFields(std::string frame, std::string_view fields) {
  constexpr size_t kLengthAt = 8, kEnvelopeAt = 32;
  uint32_t length = 0;
  std::memcpy(&length, &frame[kLengthAt], sizeof length);
  frame.insert(kEnvelopeAt + length, fields);
  length += fields.size();
  std::memcpy(&frame[kLengthAt], &length, sizeof length);
  const uint64_t seal = XXH3_64bits(&frame[kEnvelopeAt], length);
  std::memcpy(&frame[frame.size() - sizeof seal], &seal, sizeof seal);
  return frame;
}

struct Sample {
  std::string encoded;
  // Decodes, and encodes again. Null for what is only ever compared.
  std::function<std::string(const std::string&)> round_trip;
  // Adds what a later release might. Null for what is not protobuf.
  std::function<std::string(const std::string&)> extend;
};

std::string Extended(const std::string& message) {
  return message + std::string(kUnknownFields);
}

Sample OfTransfer(const MessageBody& body) {
  return {Frame({11, 22, 3, 44, "hello", body}),
          [](auto& bytes) { return Frame(Unframe(bytes)); },
          [](auto& bytes) { return WithFields(bytes, kUnknownFields); }};
}

Sample OfSession(const SessionBody& body) {
  return {EncodeSessionMessage({7, 11, 22, body}),
          [](auto& bytes) {
            return EncodeSessionMessage(DecodeSessionMessage(bytes).value());
          },
          Extended};
}

std::string SealedChunk(uint64_t checksum) {
  std::string frame(kChunk.wire_length + kChunkOverheadBytes, 'x');
  SealChunk(kChunk, {checksum}, reinterpret_cast<std::byte*>(frame.data()));
  return frame;
}

// Two rows of bfloat16 with both kinds of escape, and a tail.
std::string CompressedRamp() {
  std::vector<uint16_t> elements(131);
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = 0x3f80 + i * 7 % 800 + (i % 3 << 15 & 0xffff);
  elements[5] = 0x3c00;
  elements[70] = 0;
  const codec::Bytes chunk =
      codec::Compressed(std::as_bytes(std::span(elements)));
  return {reinterpret_cast<const char*>(chunk.data()), chunk.size()};
}

std::map<std::string, Sample> Samples() {
  const absl::Status cause = Error(KVF_CANCELLED, "gave up");
  const Authenticator keyed("secret");
  const Attempt attempt{"req-17", 99, 1};
  const kvf_span spans[] = {{1, 10, 20}, {2, 300, 8}, {2, 0, 1}};
  const uint64_t offsets[] = {640, 0};
  const kvf_strided strided[] = {{1, 128, offsets, 2, 4, 2, {{2, 32}, {3, 8}}},
                                 {1, 132, offsets, 2, 4, 1, {{3, 8}}}};
  const RankLayout layout{
      1,
      2,
      3,
      4,
      32,
      "model",
      {{"kv", "bfloat16", 2, 2, 128, true, 8, {4, 8}, {24, 25}, 16, 32, true}}};
  RankLayout scaled = layout;
  scaled.converts_on_request = true;
  scaled.groups[0].scales = {1, 2, 0.5, 0.25};
  RankLayout sharded = layout;
  sharded.cp_rank = 2;
  sharded.cp_size = 3;
  sharded.cp_interleave = KVF_CP_CONTIGUOUS;
  sharded.groups[0].sharded = true;
  sharded.groups[0].contiguous_block = 16;
  Part interleaved{"kv", {24}, {4, 8}, {16, 40}};
  interleaved.shards = {{2, 3, 1, 16}, {1, 4, 8, 32}};
  const WireOrder order{{WireOrder::kHead, WireOrder::kDimTile,
                         WireOrder::kToken, WireOrder::kDim},
                        16,
                        32,
                        true};
  return {
      {"control_streamed", OfTransfer(Control{.live = {3, 8},
                                              .retry = true,
                                              .token = kToken,
                                              .payload_bytes = 1 << 20,
                                              .chunk_bytes = 4096,
                                              .timeout = seconds(5),
                                              .low_priority = true,
                                              .paced = true,
                                              .destination_bytes = 100'000,
                                              .destination_weight = 900,
                                              .header_digest = "12345678"})},
      {"control_riding", OfTransfer(Control{.token = kToken,
                                            .payload_bytes = 5,
                                            .chunk_bytes = 256,
                                            .labelled = true,
                                            .destination_bytes = 2,
                                            .notice_bytes = 1,
                                            .header = "kv!",
                                            .checksum = true,
                                            .payload = SharedBytes("bytes"),
                                            .payload_checksum = 77})},
      {"control_scoped",
       OfTransfer(
           Control{.payload_bytes = 5, .chunk_bytes = 256, .scope = 77})},
      {"control_reading",
       OfTransfer(
           Control{.chunk_bytes = 256, .read = Read{kToken, 4096, 100, true}})},
      {"failure_of_a_read",
       {EncodeFailure(cause),
        [](auto& bytes) { return EncodeFailure(DecodeFailure(bytes)); }}},
      {"control_compressing",
       OfTransfer(Control{
           .payload_bytes = 5, .chunk_bytes = 256, .may_compress = true})},
      {"agent_info_compressing",
       {EncodeAgentInfo({.features = {"compression"},
                         .incarnation = 11,
                         .chunk_bytes = 256,
                         .wants_compression = true}),
        [](auto& bytes) {
          return EncodeAgentInfo(DecodeAgentInfo(bytes).value());
        }}},
      {"compressed_chunk", {CompressedRamp()}},
      {"register_with_scales", OfSession(RegisterRankInfo{{}, "info", scaled})},
      {"request_converted",
       OfSession(RequestData{
           .attempt = attempt,
           .ranks = 2,
           .awaited = true,
           .parts = {{"kv",
                      {24},
                      {4, 8},
                      {16, 40},
                      order,
                      Conversion{
                          Role::kSender, ElementType::kE4m3, {0.5, 3}}}}})},
      {"ready", OfTransfer(Ready{.credit = {0, {1, 2}}})},
      {"ready_refused", OfTransfer(Ready{cause})},
      {"credit", OfTransfer(Credit{2, {7}})},
      {"credit_salted", OfTransfer(Credit{2, {7, 8}, {0, 3}})},
      {"credit_on_rails",
       OfTransfer(Credit{2, {7, kAlreadyArrived, 8}, {}, {0, 0, 2}})},
      {"probe",
       {Frame({11, 22, 3, 0, "", Ping{true, true}, 2}),
        [](auto& bytes) { return Frame(Unframe(bytes)); }}},
      {"agent_info_with_rails",
       {EncodeAgentInfo(
            {.incarnation = 11,
             .chunk_bytes = 1 << 20,
             .backends = {{"ucx", "here", 1 << 30, "10.1.0.0/24"},
                          {"ucx", "there", 1 << 30, "10.2.0.0/24"}}}),
        [](auto& bytes) {
          return EncodeAgentInfo(DecodeAgentInfo(bytes).value());
        }}},
      {"result", OfTransfer(Result{})},
      {"abort", OfTransfer(Abort{true, cause, 4, {2}})},
      {"abort_ack", OfTransfer(AbortAck{true, 4})},
      {"extend", OfTransfer(Extend{seconds(1)})},
      {"ping", OfTransfer(Ping{true})},
      {"signed_result",
       {Frame({11, 22, 3, 44, "", Result{}}, "secret"),
        [](auto& bytes) { return Frame(Unframe(bytes, "secret"), "secret"); }}},
      {"bundle",
       {Frame({11, 22, 3, 44, "hello", Result{}}) +
            Frame({11, 22, 3, 45, "", Ping{true}}),
        Rebundled}},
      {"data",
       {SealedChunk(77),
        [](auto& bytes) {
          return SealedChunk(OpenChunk(kChunk, Bytes(bytes)).value().checksum);
        }}},
      {"data_tags", {absl::StrCat(TagOf(kChunk, 64), " ", TagOf(kChunk, 32))}},
      {"header_digests",
       {keyed.Digest("header") + Authenticator("").Digest("header")}},
      {"descriptors",
       {Pack({spans, 3, strided, 2}).bytes,
        [](auto& bytes) {
          return Pack(DecodedList(*PackedView::From(bytes, 256)).view()).bytes;
        }}},
      {"agent_info",
       {EncodeAgentInfo({.features = {"later"},
                         .incarnation = 11,
                         .name = "127.0.0.1:5555",
                         .chunk_bytes = 1 << 20,
                         .checksum = true,
                         .secret_proof = keyed.Proof(11),
                         .backends = {{"shm", "here", 1 << 30},
                                      {"ucx", "there", UINT64_MAX}}}),
        [](auto& bytes) {
          return EncodeAgentInfo(DecodeAgentInfo(bytes).value());
        },
        Extended}},
      {"register_rank_info", OfSession(RegisterRankInfo{{}, "info", layout})},
      {"register_with_digest",
       OfSession(RegisterRankInfo{{}, "info", {.weights_digest = "weights"}})},
      {"register_of_a_shard", OfSession(RegisterRankInfo{{}, "info", sharded})},
      {"request_between_shards",
       OfSession(RequestData{.attempt = attempt,
                             .ranks = 4,
                             .tokens = 40,
                             .awaited = true,
                             .parts = {interleaved}})},
      {"register_refused", OfSession(RegisterRankInfo{cause})},
      {"request_data",
       OfSession(RequestData{attempt,
                             2,
                             kToken,
                             40,
                             seconds(5),
                             true,
                             {{"kv", {24, 25}, {4, 8}, {16, 40}, order}}})},
      {"request_inherited",
       OfSession(RequestData{
           .attempt = attempt, .ranks = 2, .inherited_age = seconds(1)})},
      {"request_extending", OfSession(RequestData{.attempt = attempt,
                                                  .ranks = 2,
                                                  .timeout = seconds(5),
                                                  .extends = true})},
      {"extend_session", OfSession(ExtendSession{attempt, seconds(5)})},
      {"cancel_retryable",
       OfSession(SessionFailure{attempt, Retryable(cause)})},
      {"kv_agent_result", OfSession(SessionFailure{attempt, cause, true})},
      {"cancel_session", OfSession(SessionFailure{attempt, cause, false})},
      {"cancel_of_an_instance",
       OfSession(SessionFailure{{"req-17", 99, 1, "decode-a"}, cause, false})},
      {"cancel_of_a_pull",
       OfSession(
           SessionFailure{{"pull 1f", 99, 1, "", 2, "prefix"}, cause, false})},
      {"ack", OfSession(Ack{})},
      {"stranger", OfSession(Stranger{})},
      {"label",
       {EncodeLabel({{{"kv", {24, 26}, {4, 8}, {16, 40}}}, 3}),
        [](auto& bytes) { return EncodeLabel(DecodeLabel(bytes).value()); },
        Extended}},
  };
}

std::map<std::string, std::string> Golden() {
  std::map<std::string, std::string> golden;
  std::ifstream file("testing/compat/wire_v1.txt");
  for (std::string name, hex; file >> name >> hex;)
    EXPECT_TRUE(absl::HexStringToBytes(hex, &golden[name])) << name;
  return golden;
}

TEST(Wire, EachMessageIsEncodedAsInVersion1) {
  std::map<std::string, std::string> golden = Golden();
  for (const auto& [name, sample] : Samples()) {
    EXPECT_TRUE(sample.encoded == golden[name])
        << "now it is:\n"
        << name << " " << absl::BytesToHexString(sample.encoded);
    golden.erase(name);
  }
  EXPECT_TRUE(golden.empty()) << "no sample for " << golden.begin()->first;
}

TEST(Wire, Version1DecodesWithNothingLost) {
  const auto golden = Golden();
  for (const auto& [name, sample] : Samples()) {
    if (!sample.round_trip) continue;
    EXPECT_EQ(sample.round_trip(golden.at(name)), sample.encoded) << name;
  }
}

TEST(Wire, UnknownFieldsAreIgnored) {
  const auto golden = Golden();
  for (const auto& [name, sample] : Samples()) {
    if (!sample.extend) continue;
    EXPECT_EQ(sample.round_trip(sample.extend(golden.at(name))), sample.encoded)
        << name;
  }
}

TEST(Wire, AMessageOfAnUnknownKindIsNoError) {
  const Envelope transfer = Unframe(
      WithFields(Frame({11, 22, 3, 44, "", Unknown{}}), kUnknownFields));
  EXPECT_TRUE(std::holds_alternative<Unknown>(transfer.body));
  EXPECT_EQ(transfer.transfer, 44);

  const SessionEnvelope session =
      DecodeSessionMessage(
          Extended(EncodeSessionMessage({7, 11, 22, Unknown{}})))
          .value();
  EXPECT_TRUE(std::holds_alternative<Unknown>(session.body));
  EXPECT_EQ(session.sequence, 7);
}

}  // namespace
}  // namespace kvf
