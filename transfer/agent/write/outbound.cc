#include "transfer/agent/write/outbound.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kvf {
namespace {

// Beyond this, a round trip for a credit costs less than the extra copies.
constexpr uint64_t kLargestRider = 64 << 10;
constexpr uint64_t kLargestRiderBesideSharedStaging = 8 << 10;

bool PayloadRides(const WriteRequest& request, const Link& link) {
  const uint64_t bytes = request.source->bytes();
  const uint64_t largest = link.transport().traits().shares_staging
                               ? kLargestRiderBesideSharedStaging
                               : kLargestRider;
  return bytes > 0 && bytes <= std::min(largest, link.chunk_bytes()) &&
         request.header.bytes.size() + bytes <= link.control_room();
}

}  // namespace

Outbound::Outbound(Context& context, Owner& owner, BufferScheduler& scheduler,
                   Link& link, WriteId id, WriteRequest request)
    : Taker(scheduler, link.peer(), request.low_priority,
            request.pacer != nullptr),
      context_(context),
      owner_(owner),
      link_(link),
      hold_(link, true),
      id_(id),
      request_(std::move(request)),
      header_rides_(request_.header.bytes.size() <= link.control_room()),
      payload_rides_(PayloadRides(request_, link)),
      plan_(header_rides_ ? 0 : request_.header.bytes.size(),
            request_.source->bytes(), link.chunk_bytes()),
      machine_({plan_, payload_rides_, context.options.max_in_flight_ops,
                request_.deadline, context.settle_timeout()}),
      timer_(context.reactor,
             [this] {
               context_.buffers_changed = true;
               Apply(machine_.OnTimer(now()));
             }),
      started_(now()) {
  timer_.Set(machine_.next_timer());
}

Outbound::~Outbound() {
  for (const auto& [chunk, slot] : slots_) link_.AbandonChunk(slot.op);
}

bool Outbound::PollReady() {
  if (request_.ready) {
    const std::optional<absl::Status> fired = request_.ready->Poll();
    if (!fired) return false;
    request_.ready = nullptr;
    if (!fired->ok()) Cancel(Annotate(*fired, "while waiting for the source"));
  }
  return true;
}

void Outbound::Admit(TransferId transfer) {
  transfer_ = transfer;
  timings_.admission = now() - started_;
  Apply(machine_.Admit());
}

bool Outbound::TakeBuffer() {
  const SendMachine::Fill fill = machine_.next_fill().value();
  const ChunkPlan::Chunk chunk = plan_[fill.chunk];
  if (!PaceAllows(chunk)) return false;
  absl::StatusOr<Slot> room = FindRoom(fill, chunk.length);
  if (!room.ok()) {
    Cancel(Annotate(room.status(), "while finding staging"));
    return true;
  }
  if (!room->memory) return false;

  paid_at_.reset();
  const Slot& slot = slots_[fill.chunk] = *std::move(room);
  machine_.BeginFill();
  if (chunk.header) {
    std::memcpy(slot.memory->data() + kChunkMarkBytes,
                request_.header.bytes.data() + chunk.position, chunk.length);
    Apply(machine_.OnFilled(fill.chunk, absl::OkStatus(), now()));
    return true;
  }
  const bool loop_is_sending =
      chunk.position > 0 && link_.transport().traits().sending_is_the_limit;
  context_.copier.Submit({.direction = CopyJob::Direction::kGather,
                          .list = request_.source,
                          .position = chunk.position,
                          .length = chunk.length,
                          .staging = slot.memory,
                          .staging_offset = kChunkMarkBytes,
                          .staging_is_shared = !slot.lease,
                          .loop_is_busy = loop_is_sending,
                          .with_checksum = link_.checksum()},
                         [this, index = fill.chunk](const CopyDone& done) {
                           OnGathered(index, done);
                         });
  return true;
}

bool Outbound::PaceAllows(const ChunkPlan::Chunk& chunk) {
  if (!request_.pacer || chunk.header) return true;
  if (!paid_at_) paid_at_ = request_.pacer->Reserve(chunk.length, now());
  if (now() >= *paid_at_) return true;
  timer_.SetNoLaterThan(*paid_at_);
  return false;
}

absl::StatusOr<Outbound::Slot> Outbound::FindRoom(const SendMachine::Fill& fill,
                                                  uint64_t length) {
  Slot slot;
  if (link_.transport().traits().shares_staging && !payload_rides_) {
    slot.peer_memory = fill.peer_memory;
    KVF_ASSIGN_OR_RETURN(slot.memory, link_.MapPeerMemory(fill.peer_memory));
    if (slot.memory->size() < length + kChunkOverheadBytes) {
      return Error(KVF_CORRUPTED,
                   "the receiver credited a buffer that is too small");
    }
    return slot;
  }
  KVF_ASSIGN_OR_RETURN(
      slot.lease, context_.send_pool.Acquire(link_.transport().home(), peer()));
  if (slot.lease) slot.memory = slot.lease.buffer()->memory();
  return slot;
}

void Outbound::OnGathered(uint64_t chunk, const CopyDone& done) {
  timings_.gather += done.finished - done.started;
  Trace(Timeline::Stage::kGather, chunk, done.started, done.finished);
  Slot& slot = slots_.at(chunk);
  slot.checksum = done.checksum;
  if (payload_rides_) {
    rider_ = std::make_shared<std::string>(
        reinterpret_cast<const char*>(slot.memory->data()) + kChunkMarkBytes,
        request_.source->bytes());
    rider_checksum_ = done.checksum;
  }
  Apply(machine_.OnFilled(chunk, done.status, now()));
}

void Outbound::Trace(Timeline::Stage stage, uint64_t chunk, Time begin,
                     Time end) const {
  if (Timeline* timeline = context_.platform.timeline)
    timeline->Add({stage, begin, end, request_.name, transfer_, chunk,
                   plan_[chunk].length});
}

void Outbound::Apply(SendActions actions) {
  for (auto& action : actions)
    std::visit([this](auto& one) { Do(one); }, action);
  if (machine_.done()) {
    timer_.Set(kNever);
    if (!std::exchange(told_owner_, true)) owner_.OnDone(*this);
    return;
  }
  timer_.SetNoLaterThan(machine_.next_timer());
  if (WantsBuffer()) {
    Queue();
    context_.buffers_changed = true;
  }
}

void Outbound::Do(action::Say& say) {
  if (auto* abort = std::get_if<Abort>(&say.body))
    abort->live = owner_.LiveBefore(*this);
  link_.Say(transfer_, std::move(say.body));
}

void Outbound::Do(const action::Announce& announce) {
  WriteHeader& header = request_.header;
  if (!header_rides_ && header.digest.empty())
    header.digest = context_.authenticator.Digest(header.bytes);
  if (!announce.retry) wire_.Enter(now());
  link_.Say(transfer_, Control{.live = owner_.LiveBefore(*this),
                               .retry = announce.retry,
                               .token = request_.token,
                               .payload_bytes = request_.source->bytes(),
                               .chunk_bytes = link_.chunk_bytes(),
                               .timeout = machine_.deadline() - now(),
                               .low_priority = request_.low_priority,
                               .paced = request_.pacer != nullptr,
                               .labelled = header.labelled,
                               .destination_bytes = header.destination_bytes,
                               .destination_weight = header.destination_weight,
                               .notice_bytes = header.bytes.size() -
                                               header.destination_bytes,
                               .header = header_rides_ ? header.bytes : "",
                               .header_digest = header.digest,
                               .checksum = link_.checksum(),
                               .payload = rider_,
                               .payload_checksum = rider_checksum_});
}

void Outbound::Do(const action::Transmit& transmit) {
  Slot& slot = slots_.at(transmit.chunk);
  const ChunkIdentity identity{context_.info.incarnation,
                               peer(),
                               link_.generation(),
                               transfer_,
                               transmit.chunk,
                               plan_[transmit.chunk].length};
  SealChunk(identity, slot.checksum, slot.memory->data());
  if (plan_[transmit.chunk].header)
    context_.counters.message_bytes_sent += identity.length;
  slot.op = link_.transport().NewOp();
  link_.SendChunk({.op = slot.op,
                   .tag = TagOf(identity, link_.transport().traits().tag_bits),
                   .length = identity.length + kChunkOverheadBytes,
                   .loan = {slot.lease.buffer()},
                   .peer_memory = slot.peer_memory,
                   .sent = [this, chunk = transmit.chunk,
                            began = context_.platform.clock()] {
                     Trace(Timeline::Stage::kWire, chunk, began,
                           context_.platform.clock());
                     Apply(machine_.OnTransmitted(chunk, now()));
                   }});
}

void Outbound::Do(const action::Recycle& recycle) {
  Slot slot = std::move(slots_.extract(recycle.chunk).mapped());
  slot.memory = nullptr;
  slot.lease.Recycle();
}

void Outbound::Do(const action::Quarantine& quarantine) {
  link_.AbandonChunk(slots_.at(quarantine.chunk).op);
  slots_.erase(quarantine.chunk);
}

void Outbound::Do(const action::Report& report) {
  Outcome outcome{.status = Annotate(report.status, "peer ", link_.name()),
                  .transport = link_.transport_name(),
                  .timings = timings_};
  if (report.status.ok()) outcome.bytes = request_.source->bytes();
  outcome.timings.total = now() - started_;
  outcome.timings.wire =
      std::max(wire_.total(now()) - timings_.gather, Duration::zero());
  context_.counters.bytes_sent += outcome.bytes;
  request_.ready = nullptr;
  context_.reactor.Defer(
      [done = std::exchange(request_.done, nullptr),
       outcome = std::move(outcome)]() mutable { done(std::move(outcome)); });
}

}  // namespace kvf
