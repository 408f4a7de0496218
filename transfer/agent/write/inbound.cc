#include "transfer/agent/write/inbound.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "transfer/plan/packing.h"

namespace kvf {
namespace {

// Checking a longer list would keep the loop from its other work.
constexpr size_t kLongestListOnLoop = 32 << 10;
constexpr uint64_t kLargestStridedOnLoop = 64 << 10;

absl::Status CheckSameSize(uint64_t source, uint64_t destination) {
  if (source == destination) return absl::OkStatus();
  return Invalid("the sizes differ: the source has ", source,
                 " bytes and the destination ", destination);
}

uint64_t HeaderMemory(const Control& control) {
  if (control.streamed_header_bytes() == 0) return 0;
  return control.header_bytes() + control.destination_weight * kBytesPerWeight;
}

absl::StatusOr<std::shared_ptr<const CopyList>> CheckDescriptors(
    std::string_view packed, uint64_t weight, uint64_t payload_bytes,
    const Territory& territory) try {
  KVF_ASSIGN_OR_RETURN(const UnpackedList list,
                       UnpackedList::From(packed, weight));
  // First, because the announced size decided which thread does the checking.
  KVF_ASSIGN_OR_RETURN(const uint64_t bytes, MeasureList(list.view()));
  KVF_RETURN_IF_ERROR(CheckSameSize(payload_bytes, bytes));
  KVF_ASSIGN_OR_RETURN(CopyList destination, territory.Admit(list.view()));
  return std::make_shared<const CopyList>(std::move(destination));
} catch (const std::bad_alloc&) {
  return Error(KVF_RESOURCE_EXHAUSTED,
               "the receiver has no memory for the descriptor list");
}

}  // namespace

Inbound::Inbound(Context& context, Owner& owner, BufferScheduler& scheduler,
                 HeaderBudget& budget, Link& link, const IncomingWrite& write,
                 Control control)
    : Taker(scheduler, link.peer(), control.low_priority, control.paced),
      context_(context),
      owner_(owner),
      link_(link),
      hold_(link, true),
      write_(write),
      control_(std::move(control)),
      generation_(link.generation()),
      plan_(control_.streamed_header_bytes(), control_.payload_bytes,
            control_.chunk_bytes),
      machine_({plan_, context.options.max_in_flight_ops,
                now() + control_.timeout, context.settle_timeout()}),
      timer_(context.reactor, [this] { Apply(machine_.OnTimer(now())); }),
      header_claim_(budget, HeaderMemory(control_)),
      started_(now()) {}

Inbound::~Inbound() {
  for (const auto& [chunk, slot] : slots_) link_.transport().Abandon(slot.op);
}

bool Inbound::TakeBuffer() {
  const absl::StatusOr<bool> taken =
      TryTakeBuffer(machine_.next_chunk().value());
  if (!taken.ok()) Cancel(Annotate(taken.status(), "while finding staging"));
  return taken.value_or(true);
}

std::string_view Inbound::header() const {
  if (streamed_header_)
    return {streamed_header_.get(), control_.header_bytes()};
  return control_.header;
}

ChunkIdentity Inbound::IdentityOf(uint64_t chunk) const {
  return {write_.peer, context_.info.incarnation, generation_, write_.transfer,
          chunk,       plan_[chunk].length};
}

absl::StatusOr<bool> Inbound::TryTakeBuffer(uint64_t chunk) {
  if (!(plan_[chunk].header ? header_claim_.TryHold() : owner_.MayLand(*this)))
    return false;
  if (plan_[chunk].header && !streamed_header_) {
    streamed_header_.reset(new (std::nothrow) char[control_.header_bytes()]);
    if (!streamed_header_)
      return Error(KVF_RESOURCE_EXHAUSTED,
                   "the receiver has no memory for the descriptor list");
  }
  const absl::StatusOr<std::shared_ptr<Home>> home =
      control_.payload ? link_.transport().home() : link_.ReceiveHome();
  if (!home.ok()) {
    link_.Break(home.status());
    return false;
  }
  KVF_ASSIGN_OR_RETURN(Lease lease,
                       context_.receive_pool.Acquire(*home, write_.peer));
  if (!lease) return false;

  if (control_.payload) {
    std::memcpy(lease.buffer()->data() + kChunkMarkBytes,
                control_.payload->data(), control_.payload->size());
    slots_[chunk] = {.lease = std::move(lease),
                     .checksum = control_.payload_checksum};
    Apply(machine_.OnRiderStaged(now()));
    return true;
  }
  absl::StatusOr<bool> posted = PostReceive(chunk, lease);
  if (!posted.value_or(false)) lease.Recycle();
  return posted;
}

absl::StatusOr<bool> Inbound::PostReceive(uint64_t chunk, Lease& lease) {
  Transport& transport = link_.transport();
  const ChunkIdentity identity = IdentityOf(chunk);
  const uint64_t tag = TagOf(identity, transport.traits().tag_bits);
  const TagRegistry::Claim claim = context_.tags.TryClaim(tag);
  if (!claim)
    return Error(KVF_RESOURCE_EXHAUSTED, "the tag of chunk ", chunk,
                 " collides with one in use");

  const OpId op = transport.NewOp();
  Transport::Callback done = [this, chunk](const BackendEvent& event) {
    OnReceived(chunk, event);
  };
  KVF_ASSIGN_OR_RETURN(
      const bool posted,
      transport.Receive(op, tag, identity.length + kChunkOverheadBytes,
                        {lease.buffer(), claim}, done));
  if (!posted) return false;
  lease.Keep(claim);
  machine_.OnPosted(lease.buffer()->id());
  slots_[chunk] = {std::move(lease), op};
  // One message then credits all that this round of dealing posts.
  context_.reactor.Defer([this] { Apply(machine_.FlushCredits()); });
  return true;
}

void Inbound::OnReceived(uint64_t chunk, const BackendEvent& event) {
  const kvf_code code = CodeOf(event.status);
  if (code != KVF_OK && code != KVF_CANCELLED && code != KVF_CORRUPTED)
    return link_.Break(event.status);
  absl::Status status = event.status;
  if (status.ok()) {
    Slot& slot = slots_.at(chunk);
    const absl::StatusOr<uint64_t> checksum = OpenChunk(
        IdentityOf(chunk), {slot.lease.buffer()->data(), event.length});
    status = checksum.status();
    slot.checksum = checksum.value_or(0);
    if (status.ok()) link_.NoteLife();
  }
  Apply(machine_.OnReceived(chunk, status, now()));
}

void Inbound::OnValidated(Destination destination) {
  timings_.planning = now() - validation_started_;
  absl::Status status = destination.status();
  if (status.ok())
    status = CheckSameSize(write_.bytes, (*destination)->bytes());
  if (status.ok()) destination_ = *std::move(destination);
  Apply(machine_.OnValidated(status, now()));
}

void Inbound::Apply(ReceiveActions actions) {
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

void Inbound::Do(const action::Validate& /*validate*/) {
  validation_started_ = now();
  const GrantTerms& terms = owner_.TermsOf(*this);
  const std::string_view packed =
      header().substr(0, control_.destination_bytes);
  auto result = std::make_shared<Destination>();
  // This may outlive the write, if the agent closes, so it shares what it
  // reads.
  auto check = [result, territory = terms.territory,
                streamed = streamed_header_, inline_header = control_.header,
                header_bytes = control_.header_bytes(),
                packed_bytes = packed.size(),
                weight = control_.destination_weight,
                payload_bytes = write_.bytes, labelled = control_.labelled,
                digest = control_.header_digest,
                authenticator = context_.authenticator] {
    const std::string_view whole =
        streamed ? std::string_view(streamed.get(), header_bytes)
                 : inline_header;
    if (streamed && authenticator.Digest(whole) != digest) {
      *result =
          Error(KVF_CORRUPTED, "the descriptor list was damaged on its way");
    } else if (labelled) {
      *result = nullptr;
    } else if (!territory) {
      *result = Error(KVF_NOT_GRANTED, "this grant accepts only labels");
    } else {
      *result = CheckDescriptors(whole.substr(0, packed_bytes), weight,
                                 payload_bytes, *territory);
    }
  };
  auto finish = [this, result, packed] {
    if (result->ok() && control_.labelled && machine_.running())
      *result = owner_.TermsOf(*this).owner->Resolve(write_, packed);
    OnValidated(machine_.running() ? std::move(*result)
                                   : absl::CancelledError());
  };

  const bool intricate = !control_.labelled && HasStrided(packed) &&
                         write_.bytes > kLargestStridedOnLoop;
  if (intricate || header().size() > kLongestListOnLoop) {
    context_.platform.planner.Offload(std::move(check), std::move(finish));
  } else {
    check();
    context_.reactor.Defer(std::move(finish));
  }
}

void Inbound::Do(const action::Absorb& absorb) {
  const ChunkPlan::Chunk chunk = plan_[absorb.chunk];
  std::memcpy(streamed_header_.get() + chunk.position,
              slots_.at(absorb.chunk).lease.buffer()->data() + kChunkMarkBytes,
              chunk.length);
}

void Inbound::Do(const action::Scatter& scatter) {
  const ChunkPlan::Chunk chunk = plan_[scatter.chunk];
  const Slot& slot = slots_.at(scatter.chunk);
  context_.copier.Submit(
      {.direction = CopyJob::Direction::kScatter,
       .list = destination_,
       .position = chunk.position,
       .length = chunk.length,
       .staging = slot.lease.buffer()->memory(),
       .staging_offset = kChunkMarkBytes,
       .with_checksum = control_.checksum,
       .checksum = slot.checksum},
      [this, index = scatter.chunk](const CopyDone& done) {
        timings_.scatter += done.finished - done.started;
        if (Timeline* timeline = context_.platform.timeline) {
          timeline->Add({Timeline::Stage::kScatter, done.started, done.finished,
                         owner_.TermsOf(*this).name, write_.transfer, index,
                         plan_[index].length});
        }
        Apply(machine_.OnScattered(index, done.status, now()));
      });
}

void Inbound::Do(const action::CancelReceive& cancel) {
  link_.transport().CancelReceive(slots_.at(cancel.chunk).op);
}

void Inbound::Do(const action::Recycle& recycle) {
  slots_.extract(recycle.chunk).mapped().lease.Recycle();
}

void Inbound::Do(const action::Quarantine& quarantine) {
  link_.transport().Abandon(slots_.at(quarantine.chunk).op);
  slots_.erase(quarantine.chunk);
}

void Inbound::Do(const action::Report& report) {
  Outcome outcome{.status = Annotate(report.status, "peer ", link_.name()),
                  .transport = link_.transport_name(),
                  .timings = timings_};
  if (report.status.ok()) {
    outcome.bytes = write_.bytes;
    outcome.aux = header().substr(control_.destination_bytes);
  }
  outcome.timings.total = now() - started_;
  outcome.timings.wire =
      std::max(outcome.timings.total - timings_.planning - timings_.scatter,
               Duration::zero());
  context_.counters.bytes_received += outcome.bytes;
  owner_.OnReported(*this, std::move(outcome));
}

}  // namespace kvf
