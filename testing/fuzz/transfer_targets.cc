// What a peer sends over a backend.

#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "testing/fuzz/target.h"
#include "transfer/plan/byte_model.h"
#include "transfer/plan/chunk_plan.h"
#include "transfer/plan/granted_ranges.h"
#include "transfer/plan/limits.h"
#include "transfer/plan/packing.h"
#include "transfer/protocol/cause.h"
#include "transfer/protocol/chunk_frame.h"
#include "transfer/protocol/cipher.h"
#include "transfer/protocol/codec.h"
#include "transfer/staging/codec/samples.h"

namespace kvf::fuzz {
namespace {

std::string Encode(const Envelope& envelope, size_t room = 4096) {
  std::string frame(room, '\0');
  frame.resize(EncodeFrame(envelope, Authenticator(""),
                           std::as_writable_bytes(std::span(frame)))
                   .value());
  return frame;
}

void CheckLive(const LiveTransfers& live, TransferId transfer) {
  KVF_REQUIRE(live.size() <= kManyWritesPerPeer);
  KVF_REQUIRE(std::ranges::adjacent_find(live, std::greater_equal()) ==
              live.end());
  KVF_REQUIRE(live.empty() || (live.front() > 0 && live.back() < transfer));
}

// The receiver sizes its copies by these.
void CheckSizes(const Control& control) {
  const Growth growth = control.encrypted ? kCipherGrowth : Growth();
  const ChunkPlan plan(control.streamed_header_bytes(), control.payload_bytes,
                       control.chunk_bytes, growth);
  KVF_REQUIRE(control.header.empty() ||
              control.header.size() ==
                  control.header_bytes() + growth.Of(control.header_bytes()));
  KVF_REQUIRE(control.destination_bytes <= control.header_bytes());
  KVF_REQUIRE(control.timeout >= Duration::zero() &&
              control.timeout <= kLongestDuration);
  KVF_REQUIRE(
      !control.payload ||
      (plan.chunks() == 1 && plan[0].wire_length == control.payload.size()));
  KVF_REQUIRE(!control.read ||
              (control.read->bytes <= kMaxWriteBytes &&
               control.payload_bytes + control.notice_bytes == 0));
  if (control.payload_bytes == 0) return;
  const ChunkPlan::Chunk last = plan[plan.chunks() - 1];
  KVF_REQUIRE(last.logical_length > 0 &&
              last.logical_length <= control.chunk_bytes);
  KVF_REQUIRE(last.position + last.logical_length == control.payload_bytes);
}

bool DecodeOneFrame(std::string_view frame) {
  const absl::Status failure = DecodeFailure(frame);
  KVF_REQUIRE(!failure.ok() && IsPrintable(failure.message()));
  for (std::span<const std::byte> rest = AsBytes(frame); !rest.empty();) {
    const size_t before = rest.size();
    const size_t taken = TakeFrame(rest).size();
    KVF_REQUIRE(taken > 0 && taken + rest.size() == before);
  }
  static const Authenticator keyed("secret");
  KVF_REQUIRE(!DecodeFrame(AsBytes(frame), keyed).ok());
  const auto envelope = DecodeFrame(AsBytes(frame), Authenticator(""));
  if (!envelope.ok()) {
    return Refused(envelope.status(),
                   {KVF_CORRUPTED, KVF_WRONG_VERSION, KVF_UNAUTHENTICATED});
  }
  absl::Status cause;
  if (const auto* control = std::get_if<Control>(&envelope->body)) {
    CheckLive(control->live, envelope->transfer);
    CheckSizes(*control);
  } else if (const auto* abort = std::get_if<Abort>(&envelope->body)) {
    CheckLive(abort->live, envelope->transfer);
    cause = abort->cause;
    KVF_REQUIRE(!cause.ok());
  } else if (const auto* ready = std::get_if<Ready>(&envelope->body)) {
    KVF_REQUIRE(ready->credit.memories.size() <= kMaxWindow);
    cause = ready->refusal;
  }
  KVF_REQUIRE(IsPrintable(cause.message()));

  const size_t room = frame.size() + kFrameOverheadBytes;
  const std::string encoded = Encode(*envelope, room);
  const auto again = DecodeFrame(AsBytes(encoded), Authenticator(""));
  KVF_REQUIRE(again.ok());
  KVF_REQUIRE(cause.message().size() > kLongestCause ||
              Encode(*again, room) == encoded);
  return true;
}

bool RunFrame(std::string_view input) {
  // Few mutations keep the head's two lengths and the seal true, so mend them.
  constexpr size_t kHeadBytes = 32;
  constexpr size_t kLengthsAt = 8;
  constexpr size_t kSealBytes = 8;
  if (DecodeOneFrame(input)) return true;
  if (input.size() < kHeadBytes + kSealBytes) return false;
  std::string mended(input);
  const size_t between = mended.size() - kHeadBytes - kSealBytes;
  uint32_t lengths[2];
  std::memcpy(lengths, &mended[kLengthsAt], sizeof lengths);
  lengths[1] = std::min<size_t>(lengths[1], between);
  lengths[0] = between - lengths[1];
  std::memcpy(&mended[kLengthsAt], lengths, sizeof lengths);
  const uint64_t seal = XXH3_64bits(&mended[kHeadBytes], lengths[0]);
  std::memcpy(&mended[kHeadBytes + between], &seal, kSealBytes);
  return DecodeOneFrame(mended);
}

Seeds FrameSeeds() {
  const absl::Status cause = Error(KVF_CANCELLED, "gave up");
  const Control streamed{.live = {3, 8},
                         .payload_bytes = 1 << 20,
                         .chunk_bytes = 4096,
                         .timeout = std::chrono::seconds(5),
                         .destination_bytes = 100'000,
                         .destination_weight = 900,
                         .header_digest = "12345678"};
  const Control riding{.payload_bytes = 5,
                       .chunk_bytes = 256,
                       .labelled = true,
                       .destination_bytes = 2,
                       .notice_bytes = 1,
                       .header = "kv!",
                       .payload = SharedBytes("bytes")};
  const Control reading{.chunk_bytes = 256, .read = Read{{1}, 4096, 100}};
  Seeds seeds;
  for (const MessageBody& body : std::initializer_list<MessageBody>{
           streamed, riding, reading, Ready{.credit = {0, {1, 2}}},
           Ready{cause}, Credit{2, {7}, {1}}, Result{},
           Abort{true, cause, 4, {2}}, AbortAck{true, 4},
           Extend{std::chrono::seconds(1)}, Ping{true}})
    seeds.push_back(Encode({1, 2, 3, 9, "hello", body}));
  return seeds;
}

bool RunAgentInfo(std::string_view input) {
  const auto info = DecodeAgentInfo(input);
  if (!info.ok())
    return Refused(info.status(), {KVF_INVALID_ARGUMENT, KVF_WRONG_VERSION});
  KVF_REQUIRE(info->incarnation != 0 && info->chunk_bytes != 0);
  KVF_REQUIRE(IsPrintable(info->name) && info->name.size() < 512);
  for (const auto& backend : info->backends)
    KVF_REQUIRE(IsPrintable(backend.name));
  return true;
}

Seeds AgentInfoSeeds() {
  return {EncodeAgentInfo(
      {.features = {"later"},
       .incarnation = 7,
       .name = "127.0.0.1:5555",
       .chunk_bytes = 1 << 20,
       .secret_proof = "proof",
       .backends = {{"shm", "here", 1 << 30}, {"ucx", "there", UINT64_MAX}}})};
}

// Regions 1 and 2 share memory, and the grant has a hole.
const RegionTable& Regions() {
  static const RegionTable regions{
      {1, {0x1000, 512}}, {2, {0x1100, 512}}, {3, {0x9000, 64}}};
  return regions;
}
constexpr kvf_span kGranted[] = {{1, 0, 100}, {1, 120, 392}, {2, 0, 400}};

// A list too long for the model must still stay inside its regions.
bool CheckBoundsOnly(const PackedView& list, const RegionTable& regions) {
  const auto resolved = Resolve(list, regions, KVF_NOT_GRANTED);
  if (!resolved.ok())
    return Refused(resolved.status(), {KVF_NOT_GRANTED, KVF_OUT_OF_RANGE});
  const uint64_t end = regions.at(2).address + regions.at(2).length;
  for (const auto& [base, shape, offsets] : resolved->patterns()) {
    const uint64_t last = base + std::ranges::max(*offsets);
    KVF_REQUIRE(last < end && shape.run <= end - last &&
                shape.RunOffset(shape.runs() - 1) <= end - last - shape.run);
  }
  return false;
}

bool RunPackedList(std::string_view input) {
  constexpr uint64_t kMaxWeight = 256;
  constexpr uint64_t kMostModelledBytes = 4096;
  static const GrantedRanges ranges =
      GrantedRanges::Create(kGranted, Regions()).value();
  static const Addresses granted =
      AddressesOf({kGranted, std::size(kGranted)}, Regions()).value();

  const auto unpacked = PackedView::From(input, kMaxWeight);
  if (!unpacked.ok()) return Refused(unpacked.status(), {KVF_CORRUPTED});
  const DecodedList decoded(*unpacked);
  const kvf_list list = decoded.view();
  KVF_REQUIRE(HasStrided(input) == (list.strided_count > 0));
  const absl::StatusOr<uint64_t> bytes = MeasureList(*unpacked);
  if (!bytes.ok()) return Refused(bytes.status(), {KVF_OUT_OF_RANGE});
  KVF_REQUIRE(Pack(list).weight <= kMaxWeight);
  if (*bytes > kMostModelledBytes)
    return CheckBoundsOnly(*unpacked, ranges.regions());

  const std::optional<Addresses> named = AddressesOf(list, ranges.regions());
  const absl::StatusOr<CopyList> admitted = ranges.Admit(*unpacked);
  KVF_REQUIRE(admitted.ok() ==
              (named && AllAmong(*named, granted) && !HasRepeat(*named)));
  if (!admitted.ok()) {
    return Refused(admitted.status(),
                   {KVF_NOT_GRANTED, KVF_OUT_OF_RANGE, KVF_INVALID_ARGUMENT});
  }
  KVF_REQUIRE(admitted->bytes() == *bytes && AddressesOf(*admitted) == *named);
  return true;
}

Seeds PackedListSeeds() {
  const kvf_span spans[] = {{1, 10, 20}, {2, 300, 8}, {1, 0, 1}};
  const uint64_t offsets[] = {64, 0};
  const kvf_strided strided[] = {{1, 128, offsets, 2, 4, 2, {{2, 32}, {3, 8}}},
                                 {1, 132, offsets, 2, 4, 1, {{3, 8}}},
                                 {1, 90, offsets + 1, 1, 4, 1, {{2, 32}}}};
  return {Pack({spans, 3}).bytes, Pack({spans, 3, strided, 3}).bytes,
          Pack({nullptr, 0, strided, 1}).bytes};
}

constexpr ChunkIdentity kExpectedChunk{1, 2, 3, 4, 5, 24};

std::string Sealed(std::string frame, ChunkSeal seal) {
  SealChunk(kExpectedChunk, seal, reinterpret_cast<std::byte*>(frame.data()));
  return frame;
}

bool RunChunk(std::string_view input) {
  const auto seal = OpenChunk(kExpectedChunk, AsBytes(input));
  if (!seal.ok()) return Refused(seal.status(), {KVF_CORRUPTED});
  KVF_REQUIRE(input.size() == kExpectedChunk.wire_length + kChunkOverheadBytes);
  KVF_REQUIRE(Sealed(std::string(input), *seal) == input);
  return true;
}

Seeds ChunkSeeds() {
  return {
      Sealed(std::string(kExpectedChunk.wire_length + kChunkOverheadBytes, 'x'),
             {77})};
}

// Its plain length comes first. The same bytes are also taken as plain ones.
bool RunCompressed(std::string_view input) {
  const size_t length = 1 + TakeNumber(input) % (4 * codec::kPieceBytes);
  const codec::Bytes chunk(AsBytes(input).begin(), AsBytes(input).end());
  const auto expanded = codec::Expanded(chunk, length, codec::kPortableKernels);
  for (const codec::Kernels* kernels : codec::SupportedKernels()) {
    KVF_REQUIRE(codec::Expanded(chunk, length, *kernels) == expanded);
    KVF_REQUIRE(chunk.empty() ||
                codec::Expanded(codec::Compressed(chunk, *kernels),
                                chunk.size(), *kernels) == chunk);
  }
  return expanded.has_value();
}

Seeds CompressedSeeds() {
  std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed)
  Seeds seeds;
  for (size_t type = 0; type < std::size(kElementTypeNames); ++type) {
    codec::Bytes plain =
        codec::NormalValues(static_cast<ElementType>(type), 523, random, 8);
    std::fill_n(plain.begin() + 8, 4, std::byte{0});
    const codec::Bytes chunk = codec::Compressed(plain);
    seeds.push_back(
        Numbers({plain.size() - 1})
            .append(reinterpret_cast<const char*>(chunk.data()), chunk.size()));
  }
  return seeds;
}

}  // namespace

std::vector<Target> TransferTargets() {
  return {{"frame", RunFrame, FrameSeeds},
          {"agent_info", RunAgentInfo, AgentInfoSeeds},
          {"packed_list", RunPackedList, PackedListSeeds},
          {"chunk", RunChunk, ChunkSeeds},
          {"compressed", RunCompressed, CompressedSeeds}};
}

}  // namespace kvf::fuzz
