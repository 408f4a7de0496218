#include "transfer/agent/write/inbound.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "transfer/agent/write/rider_memory.h"
#include "transfer/base/check.h"
#include "transfer/staging/codec/chunk.h"

namespace kvf {
namespace {

constexpr uint32_t kMostTagSalts = 64;
constexpr Duration kTagRetryGap = std::chrono::milliseconds(1);

}  // namespace

Inbound::Inbound(Peer& peer, const IncomingWrite& write, Control control,
                 Owner& owner, Reactor& reactor, Dispatcher& dispatcher)
    : Transfer(peer),
      owner_(owner),
      reactor_(reactor),
      write_(write),
      control_(std::move(control)),
      plan_(control_.streamed_header_bytes(), control_.payload_bytes,
            control_.chunk_bytes,
            GrowthOf(control_.may_compress, control_.encrypted)),
      header_(control_),
      machine_({plan_, dispatcher.limits().WindowOver(peer.rails().size()),
                now() + control_.timeout, peer.settle_timeout(),
                peer.terms().resumes()}),
      flow_(dispatcher, *this,
            {.peer = peer.id(),
             .supply = Supply::kCredit,
             .flow_class = FlowClassOf(control_.low_priority, control_.paced),
             .list_bytes = header_.heap_bytes()}),
      timer_(reactor, [this] { Apply(machine_.OnTimer(now())); }),
      started_(now()) {}

Inbound::~Inbound() {
  for (const auto& [chunk, slot] : slots_) TransportOf(slot).Abandon(slot.op);
}

void Inbound::Start() {
  timer_.Set(machine_.next_timer());
  if (flow_.RequestAdmission()) OnAdmitted();
}

bool Inbound::Resume(Duration timeout) {
  const bool resumed = machine_.Resume(now() + timeout);
  Reconsider();
  return resumed;
}

void Inbound::OnAdmitted() {
  if (!running()) return;
  const absl::Status allocated = header_.Allocate();
  allocated.ok() ? Apply(machine_.Start()) : Cancel(allocated);
}

bool Inbound::TakeBuffer() {
  if (!WantsBuffer()) {  // An earlier write has begun to drain.
    Reconsider();
    return true;
  }
  const absl::StatusOr<bool> settled =
      control_.payload ? StageRider()
                       : PostReceive(machine_.next_chunk().value());
  if (!settled.ok())
    Cancel(Annotate(settled.status(), "while finding staging"));
  Reconsider();
  return settled.value_or(true);
}

bool Inbound::WantsBuffer() const {
  const std::optional<uint64_t> chunk = machine_.next_chunk();
  return chunk && (control_.payload || peer().rails().lead()) &&
         (!tag_wait_ || now() >= tag_wait_->retry_at) &&
         (plan_[*chunk].header || owner_.MayLand(*this));
}

ChunkIdentity Inbound::IdentityOf(uint64_t chunk) const {
  return peer().IncomingChunk(write_.transfer, chunk, plan_[chunk].wire_length);
}

// A rider was decrypted with its CONTROL.
std::shared_ptr<const ChunkStage> Inbound::StageFor(uint64_t chunk) const {
  if (!control_.encrypted || control_.payload) return nullptr;
  return peer().privacy().Decrypting({write_.transfer, chunk});
}

absl::StatusOr<bool> Inbound::StageRider() {
  Slot slot{.seal = {control_.payload_checksum},
            .length = control_.payload_bytes};
  if (destination_->memory().kind != KVF_MEMORY_HOST) {
    KVF_ASSIGN_OR_RETURN(slot.lease,
                         flow_.Acquire(peer().rails()[0].transport().domain()));
    if (!slot.lease) return false;
    std::memcpy(slot.lease.buffer()->data() + kChunkMarkBytes,
                control_.payload.data().get(), control_.payload.size());
    flow_.NoteTaken();
  }
  slots_[0] = std::move(slot);
  Apply(machine_.OnRiderStaged(now()));
  return true;
}

// Returns as TakeBuffer does.
absl::StatusOr<bool> Inbound::PostReceive(uint64_t chunk) {
  const std::optional<Tag> tag = FindTag(chunk);
  if (!tag) {
    KVF_RETURN_IF_ERROR(WaitForTag(chunk));
    return true;
  }
  tag_wait_.reset();
  RailSet& rails = peer().rails();
  const uint32_t rail = ChooseRail(plan_[chunk].wire_length);
  Sharing sharing = peer().terms().sharing();
  sharing.twinned = sharing.twinned && MayUseTwin(chunk) &&
                    rails[rail].WouldTwinIn(destination_->memory());
  const std::shared_ptr<BufferDomain> domain =
      rails[rail].ReceiveDomain(sharing);
  if (!domain) return false;  // The rail is about to be retired.
  KVF_ASSIGN_OR_RETURN(Lease lease, flow_.Acquire(domain));
  if (!lease) return false;

  Transport& transport = rails[rail].transport();
  const OpId op = transport.NewOp();
  Transport::Callback done = [this, chunk](const BackendEvent& event) {
    OnReceived(chunk, event);
  };
  absl::StatusOr<bool> posted = transport.Receive(
      op, tag->value, plan_[chunk].wire_length + kChunkOverheadBytes,
      {lease.buffer(), tag->claim}, done);
  if (!posted.value_or(false)) {
    lease.Recycle();
    return posted;
  }
  lease.Keep(tag->claim);
  machine_.OnPosted(lease.buffer()->id(), tag->salt, rail);
  slots_[chunk] = {std::move(lease), op, rail};
  rails.chooser().NoteAwaited(rail, LoadOf(chunk), now());
  flow_.NoteTaken();
  // One message then credits all that this round of dealing posts.
  reactor_.Defer([this] { Apply(machine_.FlushCredits()); });
  return true;
}

// The processor cannot read a twin.
bool Inbound::MayUseTwin(uint64_t chunk) const {
  return !plan_[chunk].header && !control_.may_compress && !control_.checksum &&
         !control_.encrypted;
}

uint32_t Inbound::ChooseRail(uint64_t bytes) const {
  RailSet& rails = peer().rails();
  if (rails.size() == 1) return 0;
  const RailChooser::Rails trusted = rails.chooser().Trusted(rails.up(), now());
  RailChooser::Rails stocked;
  for (uint32_t rail = 0; rail < rails.size(); ++rail)
    stocked[rail] = trusted[rail] &&
                    flow_.IsCheapToAcquire(rails[rail].transport().domain());
  return rails.chooser()
      .Choose(stocked.any() ? stocked : trusted, bytes, now())
      .value();
}

std::optional<Inbound::Tag> Inbound::FindTag(uint64_t chunk) {
  const bool may_salt = peer().terms().features.Has(Feature::kTagSalts);
  for (uint32_t salt = 0; salt < (may_salt ? kMostTagSalts : 1); ++salt) {
    const uint64_t tag =
        TagOf(IdentityOf(chunk), peer().rails().traits().tag_bits, salt);
    if (TagRegistry::Claim claim = owner_.ClaimTag(tag))
      return Tag{tag, salt, std::move(claim)};
  }
  return std::nullopt;
}

// A tag comes free as its chunk lands, unless that is in quarantine.
absl::Status Inbound::WaitForTag(uint64_t chunk) {
  tag_wait_ = {tag_wait_ ? tag_wait_->since : now(), now() + kTagRetryGap};
  timer_.SetNoLaterThan(tag_wait_->retry_at);
  if (now() < tag_wait_->since + peer().settle_timeout())
    return absl::OkStatus();
  return Error(KVF_RESOURCE_EXHAUSTED, "the tag of chunk ", chunk,
               " collides with one that has been in use for ",
               ToSeconds(peer().settle_timeout()),
               "s, which is twice the option peer_timeout");
}

// A capped write's chunk comes when its pacer says, which tells nothing of a
// rail.
uint64_t Inbound::LoadOf(uint64_t chunk) const {
  return control_.paced ? 0 : plan_[chunk].wire_length;
}

// Only a compressed chunk has a length that was not known beforehand.
absl::Status Inbound::Open(uint64_t chunk, size_t frame_bytes,
                           Slot& slot) const {
  const ChunkPlan::Chunk planned = plan_[chunk];
  const Growth cipher = GrowthOf(false, control_.encrypted);
  const uint64_t came =
      cipher.Before(frame_bytes - std::min(frame_bytes, kChunkOverheadBytes))
          .value_or(0);
  slot.length = control_.may_compress && !planned.header &&
                        codec::IsPossibleLength(planned.logical_length, came)
                    ? came
                    : planned.logical_length;
  KVF_ASSIGN_OR_RETURN(
      slot.seal,
      OpenChunk(peer().IncomingChunk(write_.transfer, chunk,
                                     slot.length + cipher.Of(slot.length)),
                {slot.lease.buffer()->data(), frame_bytes}));
  if (slot.seal.in_twin && !slot.lease.buffer()->memory()->twin()) {
    return Error(KVF_CORRUPTED, "chunk ", chunk,
                 " is said to be in device memory that was never shared");
  }
  return absl::OkStatus();
}

void Inbound::OnReceived(uint64_t chunk, const BackendEvent& event) {
  Slot& slot = slots_.at(chunk);
  RailSet& rails = peer().rails();
  const kvf_code code = CodeOf(event.status);
  if (code != KVF_OK && code != KVF_CANCELLED && code != KVF_CORRUPTED)
    return rails.Use(slot.rail).Fail(event.status);

  absl::Status status = event.status;
  if (status.ok()) status = Open(chunk, event.length, slot);
  if (status.ok()) peer().NoteLife(slot.rail);
  // A sender that gives a connection up may drop a buffer in mid-chunk.
  if (!status.ok() && running() && peer().terms().resumes())
    return rails.Use(slot.rail).Fail(status);
  status.ok() && LoadOf(chunk) > 0
      ? rails.chooser().NoteArrived(slot.rail, LoadOf(chunk), now())
      : rails.chooser().NoteDropped(slot.rail, LoadOf(chunk));
  Apply(machine_.OnReceived(chunk, status, now()));
}

void Inbound::OnLocated(PlannedList destination) {
  timings_.planning = now() - validation_started_;
  absl::Status status =
      running() ? destination.status() : absl::CancelledError();
  if (status.ok())
    status = CheckSameSize(write_.bytes, (*destination)->stream_bytes());
  if (status.ok() && (*destination)->converts() && plan_.chunks() > 1 &&
      control_.chunk_bytes % kWidestElement != 0) {
    status = Error(KVF_UNSUPPORTED, "chunks of ", control_.chunk_bytes,
                   " bytes split the elements that are to be converted; make "
                   "chunk_size a multiple of ",
                   kWidestElement);
  }
  if (status.ok()) destination_ = *std::move(destination);
  Apply(machine_.OnValidated(status, now()));
}

void Inbound::Apply(ReceiveActions actions) {
  for (auto& action : actions)
    std::visit([this](auto& one) { Do(one); }, action);
  if (machine_.draining() && !std::exchange(told_of_draining_, true))
    owner_.OnDraining(*this);
  Reconsider();
  if (machine_.done()) {
    timer_.Set(kNever);
    if (!std::exchange(told_of_end_, true)) owner_.OnDone(*this);
    return;
  }
  timer_.SetNoLaterThan(machine_.next_timer());
  if (tag_wait_ && now() < tag_wait_->retry_at)
    timer_.SetNoLaterThan(tag_wait_->retry_at);
}

void Inbound::Do(const action::Validate& /*validate*/) {
  validation_started_ = now();
  owner_.Locate(*this,
                [this](PlannedList list) { OnLocated(std::move(list)); });
}

void Inbound::Do(const action::Absorb& absorb) {
  const ChunkPlan::Chunk chunk = plan_[absorb.chunk];
  std::byte* staged =
      slots_.at(absorb.chunk).lease.buffer()->data() + kChunkMarkBytes;
  if (const auto stage = StageFor(absorb.chunk);
      stage &&
      !stage->Undo({staged, chunk.logical_length}, 0, chunk.logical_length))
    return header_.NoteDamage();
  header_.Absorb(chunk.position,
                 {reinterpret_cast<const char*>(staged), chunk.logical_length});
}

void Inbound::Do(const action::Scatter& scatter) {
  KVF_CHECK(destination_ != nullptr);
  const ChunkPlan::Chunk chunk = plan_[scatter.chunk];
  const Slot& slot = slots_.at(scatter.chunk);
  wire_bytes_ += slot.length;
  used_twin_ |= slot.seal.in_twin;
  owner_.Scatter(
      *this, scatter.chunk,
      {.direction = CopyJob::Direction::kScatter,
       .list = destination_,
       .position = chunk.position,
       .length = chunk.logical_length,
       .staging = slot.lease ? slot.lease.buffer()->memory()
                             : std::make_shared<RiderMemory>(control_.payload),
       .staging_offset = slot.lease ? kChunkMarkBytes : 0,
       .in_twin = slot.seal.in_twin,
       .compressed = slot.length != chunk.logical_length,
       .compressed_length = slot.length,
       .with_checksum = control_.checksum && !control_.encrypted,
       .checksum = slot.seal.checksum,
       .stage = StageFor(scatter.chunk)},
      [this, index = scatter.chunk](const CopyDone& done) {
        timings_.scatter += done.finished - done.started;
        // The loop's time stands still in a step, which a rider may fit in.
        timings_.total = std::max(timings_.total, done.finished - started_);
        Apply(machine_.OnScattered(index, done.status, now()));
      });
}

void Inbound::Do(const action::CancelReceive& cancel) {
  const Slot& slot = slots_.at(cancel.chunk);
  TransportOf(slot).CancelReceive(slot.op);
}

void Inbound::Do(const action::Recycle& recycle) {
  Lease lease = TakeEntry(slots_, recycle.chunk).lease;
  if (!lease) return;
  lease.Recycle();
  flow_.NoteReturned();
}

void Inbound::Do(const action::Quarantine& quarantine) {
  const Slot slot = TakeEntry(slots_, quarantine.chunk);
  if (!slot.lease) return;
  TransportOf(slot).Abandon(slot.op);
  peer().rails().chooser().NoteDropped(slot.rail, LoadOf(quarantine.chunk));
  flow_.NoteReturned();
}

void Inbound::Do(const action::Report& report) {
  peer().ledger().NoteOutcome(write_.transfer, report.status);
  Outcome outcome{
      .status = Annotate(report.status, "peer ", peer().name()),
      .transport = peer().transport_name() + (used_twin_ ? "/cuda_ipc" : ""),
      .timings = timings_,
      .encrypted = control_.encrypted};
  if (report.status.ok()) {
    outcome.bytes = destination_ ? destination_->bytes() : 0;
    outcome.wire_bytes = wire_bytes_;
    outcome.aux = header_.notice();
  }
  outcome.timings.total = std::max(timings_.total, now() - started_);
  outcome.timings.wire =
      std::max(outcome.timings.total - timings_.planning - timings_.scatter,
               Duration::zero());
  owner_.OnReported(*this, std::move(outcome));
}

}  // namespace kvf
