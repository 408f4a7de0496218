#include "transfer/agent/write/outbound.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "transfer/agent/write/inbox.h"
#include "transfer/agent/write/rider_memory.h"
#include "transfer/base/check.h"

namespace kvf {
namespace {

// Beyond this, a round trip for a credit costs less than the extra copies.
constexpr uint64_t kLargestRider = 64 << 10;

bool PayloadRides(const WriteRequest& request, const Peer& peer,
                  const FlowLimits& limits) {
  const uint64_t bytes = request.source->stream_bytes();
  return bytes > 0 &&
         bytes <= std::min(kLargestRider, peer.terms().chunk_bytes) &&
         request.header.bytes.size() + bytes <= peer.control_room() &&
         (peer.terms().compress != Choice::kOn ||
          bytes < limits.shortest_compressed);
}

// A rider takes no credit, so its cap need not make it small. No other chunk
// splits an element, which the receiver may have to convert.
uint64_t ChunkBytes(const WriteRequest& request, const Peer& peer, bool rides) {
  const uint64_t most = peer.terms().chunk_bytes;
  if (rides) return most;
  const uint64_t bytes =
      request.pacer ? std::min(most, request.pacer->chunk_bytes()) : most;
  return bytes < kWidestElement ? bytes : bytes - bytes % kWidestElement;
}

// Shared memory has no wire to spare, and a capped write is in no hurry.
bool MayCompress(const WriteRequest& request, const Peer& peer) {
  if (peer.terms().compress != Choice::kAuto)
    return peer.terms().compress == Choice::kOn;
  return !peer.rails().traits().shares_staging && !request.pacer;
}

// An older peer would ignore the scope or the read, or call the inbox an
// unknown grant.
absl::Status CheckFeatures(const WriteRequest& request, Features features) {
  if (request.scope != 0 && !features.Has(Feature::kScopes))
    return Error(KVF_UNSUPPORTED, "the peer's release has no scopes");
  if (request.token == kInboxToken && !features.Has(Feature::kMessages))
    return Error(KVF_UNSUPPORTED, "the peer's release takes no messages");
  if (request.read && !features.Has(Feature::kReads))
    return Error(KVF_UNSUPPORTED, "the peer's release cannot be read from");
  return absl::OkStatus();
}

}  // namespace

Outbound::Outbound(Peer& peer, WriteId id, WriteRequest request, Owner& owner,
                   Reactor& reactor, Dispatcher& dispatcher, Copier& copier)
    : Transfer(peer),
      owner_(owner),
      reactor_(reactor),
      copier_(copier),
      id_(id),
      request_(std::move(request)),
      encrypted_(peer.MustEncrypt()),
      header_rides_(request_.header.bytes.size() <= peer.control_room()),
      payload_rides_(PayloadRides(request_, peer, dispatcher.limits())),
      chunk_bytes_(ChunkBytes(request_, peer, payload_rides_)),
      shortest_compressed_(dispatcher.limits().shortest_compressed),
      may_compress_(!payload_rides_ && MayCompress(request_, peer)),
      window_(dispatcher.limits().WindowOver(peer.rails().size())),
      plan_(header_rides_ ? 0 : request_.header.bytes.size(),
            request_.source->stream_bytes(), chunk_bytes_,
            GrowthOf(may_compress_, encrypted_ && !payload_rides_)),
      machine_({plan_, payload_rides_, window_, request_.deadline,
                peer.settle_timeout(), peer.terms().resumes(),
                peer.rails().size(), request_.read.has_value()}),
      flow_(dispatcher, *this,
            {.peer = peer.id(),
             .supply =
                 gathers_in_place() ? Supply::kInPlace : Supply::kSendBuffer,
             .flow_class =
                 FlowClassOf(request_.low_priority, request_.pacer != nullptr),
             .large = plan_.chunks() > 1,
             .session = request_.session}),
      timer_(reactor, [this] { Apply(machine_.OnTimer(now())); }),
      started_(now()) {
  timer_.Set(machine_.next_timer());
}

Outbound::~Outbound() {
  for (const auto& [chunk, slot] : slots_)
    peer().rails()[slot.fill.rail].AbandonChunk(slot.op);
}

bool Outbound::PollReady() {
  if (const absl::Status& refusal = peer().privacy().refusal(); !refusal.ok())
    Cancel(refusal);
  if (const absl::Status lacking =
          CheckFeatures(request_, peer().terms().features);
      !lacking.ok())
    Cancel(lacking);
  if (request_.source->converts() && !payload_rides_ &&
      chunk_bytes_ < kWidestElement)
    Cancel(Error(KVF_UNSUPPORTED, "the peer's chunks cannot hold an element"));
  if (request_.ready) {
    const std::optional<absl::Status> fired = request_.ready->Poll();
    if (!fired) return false;
    request_.ready = nullptr;
    if (!fired->ok()) Cancel(Annotate(*fired, "while waiting for the source"));
  }
  if (running() && flow_.RequestAdmission()) OnAdmitted();
  return true;
}

void Outbound::OnAdmitted() {
  if (!running()) return;
  transfer_ = owner_.OnAdmitted(*this);
  timings_.admission = now() - started_;
  if (may_compress_ && peer().terms().compress == Choice::kAuto)
    landings_.emplace(peer().compression(), reactor_, window_);
  Apply(machine_.Admit());
}

bool Outbound::TakeBuffer() {
  const SendMachine::Fill fill = machine_.next_fill().value();
  absl::StatusOr<Slot> room = FindRoom(fill);
  // Its rail has broken, and the write will resume on the next.
  if (CodeOf(room.status()) == KVF_PEER_LOST && peer().terms().resumes())
    return false;
  if (!room.ok()) {
    Cancel(Annotate(room.status(), "while finding staging"));
    return true;
  }
  if (!room->memory) return false;

  Slot& slot = slots_[fill.chunk] = *std::move(room);
  paid_at_.reset();
  if (IsStaging(slot)) flow_.NoteTaken();
  machine_.BeginFill();
  const ChunkPlan::Chunk chunk = plan_[fill.chunk];
  slot.length = chunk.logical_length;
  if (chunk.header) {
    std::byte* staged = slot.memory->data() + kChunkMarkBytes;
    std::memcpy(staged, request_.header.bytes.data() + chunk.position,
                chunk.logical_length);
    if (const auto stage = StageFor(fill.chunk))
      stage->Apply({staged, slot.length}, 0, chunk.logical_length);
    Apply(machine_.OnFilled(fill.chunk, absl::OkStatus(), now()));
  } else {
    Gather(slot);
    Apply({});
  }
  return true;
}

// The next chunk is paid for while it waits for its credit, so that the credit
// lies idle for as little as it can.
bool Outbound::PaceAllows() {
  const uint64_t next = machine_.chunks_begun();
  if (!request_.pacer || transfer_ == 0 || !running() ||
      next == plan_.chunks() || plan_[next].header)
    return true;
  if (!paid_at_)
    paid_at_ = request_.pacer->Reserve(plan_[next].wire_length, now());
  if (now() >= *paid_at_) return true;
  timer_.SetNoLaterThan(*paid_at_);
  return false;
}

absl::StatusOr<Outbound::Slot> Outbound::FindRoom(
    const SendMachine::Fill& fill) {
  if (payload_rides_ && request_.source->memory().kind == KVF_MEMORY_HOST) {
    auto memory =
        std::make_shared<RiderMemory>(request_.source->stream_bytes());
    rider_ = memory->bytes();
    return Slot{.memory = std::move(memory), .offset = 0, .fill = fill};
  }
  // A rider from a device has no rail of its own, and only borrows a buffer.
  Rail& rail =
      payload_rides_ ? peer().rails()[0] : peer().rails().Use(fill.rail);
  Slot slot{.fill = fill};
  if (gathers_in_place()) {
    KVF_ASSIGN_OR_RETURN(
        slot.memory,
        rail.MapPeerBuffer(fill.peer_memory, peer().terms().sharing()));
    if (slot.memory->size() <
        plan_[fill.chunk].wire_length + kChunkOverheadBytes) {
      return Error(KVF_CORRUPTED,
                   "the receiver credited a buffer that is too small");
    }
    return slot;
  }
  KVF_ASSIGN_OR_RETURN(slot.lease, flow_.Acquire(rail.transport().domain()));
  if (slot.lease) slot.memory = slot.lease.buffer()->memory();
  return slot;
}

// A rider is encrypted with its CONTROL, afresh for each attempt.
std::shared_ptr<const ChunkStage> Outbound::StageFor(uint64_t chunk) const {
  if (!encrypted_ || payload_rides_) return nullptr;
  return peer().privacy().Encrypting({transfer_, chunk});
}

bool Outbound::ShouldCompress(uint64_t length) const {
  return may_compress_ && length >= shortest_compressed_ &&
         (!landings_ || peer().compression().compresses());
}

void Outbound::Gather(const Slot& slot) {
  KVF_CHECK(!reported() && !request_.ready);
  const ChunkPlan::Chunk chunk = plan_[slot.fill.chunk];
  const bool loop_is_sending =
      chunk.position > 0 && peer().rails().traits().sending_is_the_limit;
  CopyJob job{.direction = CopyJob::Direction::kGather,
              .list = request_.source,
              .position = chunk.position,
              .length = chunk.logical_length,
              .staging = slot.memory,
              .staging_offset = slot.offset,
              .staging_is_shared = gathers_in_place(),
              .loop_is_busy = loop_is_sending,
              .compressed = ShouldCompress(chunk.logical_length),
              .with_checksum = peer().terms().checksum && !encrypted_,
              .stage = StageFor(slot.fill.chunk)};
  job.in_twin = job.FitsTwin() && !job.NeedsHost();
  copier_.Submit(std::move(job),
                 [this, index = slot.fill.chunk](const CopyDone& done) {
                   OnGathered(index, done);
                 });
}

void Outbound::OnGathered(uint64_t chunk, const CopyDone& done) {
  timings_.gather += done.finished - done.started;
  Trace(Timeline::Stage::kGather, chunk, done.started, done.finished);
  Slot& slot = slots_.at(chunk);
  slot.seal = {done.checksum, done.in_twin};
  const uint64_t plain = slot.length;
  if (done.compressed_length > 0) slot.length = done.compressed_length;
  if (landings_ && plain >= shortest_compressed_) {
    // A device's time is mostly queueing, and is not the processor's.
    const bool on_host = request_.source->memory().kind == KVF_MEMORY_HOST;
    landings_->NoteGathered(
        {done.compressed_length > 0, plain, slot.length,
         on_host ? done.finished - done.started : Duration()});
  }
  if (payload_rides_) {
    rider_checksum_ = done.checksum;
    wire_bytes_ = plain;
  }
  if (payload_rides_ && slot.lease) {
    rider_ = SharedBytes(std::string(
        reinterpret_cast<const char*>(slot.memory->data()) + slot.offset,
        plan_[chunk].wire_length));
  }
  Apply(machine_.OnFilled(chunk, done.status, now()));
}

void Outbound::Trace(Timeline::Stage stage, uint64_t chunk, Time begin,
                     Time end) const {
  owner_.OnStage({stage, begin, end, request_.name, transfer_, chunk,
                  plan_[chunk].logical_length});
}

void Outbound::Apply(SendActions actions) {
  for (auto& action : actions)
    std::visit([this](auto& one) { Do(one); }, action);
  flow_.SetWaiting(PaceAllows() && machine_.next_fill().has_value());
  if (machine_.done()) {
    timer_.Set(kNever);
    if (!std::exchange(told_of_end_, true)) owner_.OnDone(*this);
    return;
  }
  timer_.SetNoLaterThan(machine_.next_timer());
}

void Outbound::Do(action::Say& say) {
  if (auto* abort = std::get_if<Abort>(&say.body))
    abort->live = owner_.LiveBefore(*this);
  peer().Say(transfer_, std::move(say.body));
}

void Outbound::Do(const action::Announce& announce) {
  const WriteHeader& header = request_.header;
  if (!announce.retry) wire_.Enter(now());
  Control control{
      .live = owner_.LiveBefore(*this),
      .retry = announce.retry,
      .token = request_.token,
      .payload_bytes = request_.source->stream_bytes(),
      .chunk_bytes = chunk_bytes_,
      .timeout = machine_.deadline() - now(),
      .low_priority = request_.low_priority,
      .paced = request_.pacer != nullptr,
      .labelled = header.labelled,
      .destination_bytes = header.destination_bytes,
      .destination_weight = header.destination_weight,
      .notice_bytes = header.bytes.size() - header.destination_bytes,
      .header = header_rides_ ? header.bytes : "",
      .header_digest = header.digest,
      .checksum = peer().terms().checksum,
      .payload = rider_,
      .payload_checksum = rider_checksum_,
      .may_compress = may_compress_,
      .scope = request_.scope,
      .read = request_.read};
  if (encrypted_) peer().privacy().Encrypt(transfer_, control);
  peer().Say(transfer_, std::move(control));
}

void Outbound::Do(const action::Transmit& transmit) {
  Slot& slot = slots_.at(transmit.chunk);
  const uint64_t length =
      slot.length + GrowthOf(false, encrypted_).Of(slot.length);
  const ChunkIdentity identity =
      peer().OutgoingChunk(transfer_, transmit.chunk, length);
  SealChunk(identity, slot.seal, slot.memory->data());
  if (plan_[transmit.chunk].header) {
    owner_.OnHeaderSent(length);
  } else {
    wire_bytes_ += slot.length;
    used_twin_ |= slot.seal.in_twin;
  }
  slot.op = peer().SendChunk(
      slot.fill.rail,
      {.tag = TagOf(identity, peer().rails().traits().tag_bits,
                    slot.fill.tag_salt),
       .length = length + kChunkOverheadBytes,
       .buffer = slot.lease.buffer(),
       .peer_memory = slot.fill.peer_memory,
       .sent = [this, index = transmit.chunk, began = owner_.ReadClock()] {
         Trace(Timeline::Stage::kWire, index, began, owner_.ReadClock());
         Apply(machine_.OnTransmitted(index, now()));
       }});
}

void Outbound::Do(const action::Recycle& recycle) {
  Slot slot = TakeEntry(slots_, recycle.chunk);
  const bool staging = IsStaging(slot);
  slot.memory = nullptr;
  slot.lease.Recycle();
  if (staging) flow_.NoteReturned();
}

void Outbound::Do(const action::Quarantine& quarantine) {
  const Slot slot = TakeEntry(slots_, quarantine.chunk);
  peer().rails()[slot.fill.rail].AbandonChunk(slot.op);
  if (IsStaging(slot)) flow_.NoteReturned();
}

void Outbound::Do(const action::Report& report) {
  KVF_CHECK(!reported());
  Outcome outcome{
      .status = Annotate(report.status, "peer ", peer().name()),
      .transport = peer().transport_name() + (used_twin_ ? "/cuda_ipc" : ""),
      .timings = timings_,
      .encrypted = encrypted_};
  if (report.status.ok()) {
    outcome.bytes = request_.source->bytes();
    outcome.wire_bytes = wire_bytes_;
    if (landings_) landings_->NoteSuccess();
  }
  landings_.reset();
  outcome.timings.total = now() - started_;
  outcome.timings.wire =
      std::max(wire_.total(now()) - timings_.gather, Duration::zero());
  request_.ready = nullptr;
  owner_.OnReported(std::move(outcome), std::exchange(request_.done, nullptr));
}

}  // namespace kvf
