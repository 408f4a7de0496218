#include "orchestration/session/send/rank_delivery.h"

#include <algorithm>
#include <utility>

#include "orchestration/layout/mapping.h"
#include "orchestration/layout/shared_tokens.h"
#include "orchestration/session/codec.h"
#include "transfer/base/check.h"

namespace kvf {

SendSource::SendSource(const SendSpec& spec)
    : name(spec.id),
      blocks(spec.blocks),
      tokens(spec.tokens),
      low_priority(spec.low_priority),
      pacer(spec.bytes_per_second > 0
                ? std::make_shared<Pacer>(spec.bytes_per_second)
                : nullptr) {}

absl::Status ReceiverGaveUp(Engine& engine, Incarnation caller,
                            const absl::Status& cause) {
  const Peer* peer = engine.peers().Find(caller);
  return Annotate(
      cause, peer == nullptr ? "" : absl::StrCat("peer ", peer->name(), ": "),
      "the receiver gave up");
}

RankDelivery::RankDelivery(Engine& engine, MessageRouter& router, Owner& owner,
                           Incarnation caller, Peer* peer, RequestData request)
    : engine_(engine),
      router_(router),
      owner_(owner),
      caller_(caller),
      request_(std::move(request)) {
  if (request_.awaited) hold_.emplace(*peer);
}

void RankDelivery::Begin(const SendSource& source, uint64_t turns,
                         Time deadline) {
  if (stopped_) return;
  source_ = &source;
  turns_ = turns;
  deadline_ = deadline;
  if (!hold_) return Settle();
  const Cache& cache = source.blocks.cache();
  for (Part& part : request_.parts) {
    if (const absl::Status held =
            CheckPart(cache, source.blocks.tables(), part);
        !held.ok()) {
      return owner_.OnFailed(
          *this, Annotate(held, "peer ", hold_->peer().name()), false);
    }
    part.has_tokens = cache.layout().Find(part.group)->has_tokens;
  }
  tiling_ = Tiling(std::move(request_.parts));
  watch_.emplace(hold_->peer(), [this](const absl::Status& cause) {
    owner_.OnFailed(*this, cause, false);
  });
  Feed();
}

void RankDelivery::Feed() {
  while (watch_ && next_slice_ < source_->slices.size()) {
    if (const absl::Status written = Write(source_->slices[next_slice_++]);
        !written.ok())
      owner_.OnFailed(*this, written, true);
  }
}

void RankDelivery::MoveDeadline(Time deadline) {
  deadline_ = std::max(deadline_, deadline);
  for (const auto& [key, write] : writes_)
    engine_.sender().Extend(write, deadline_);
}

void RankDelivery::ShareDeadline(Time deadline) {
  if (stopped_ || settled_ || deadline <= engine_.now()) return;
  router_.ExtendCaller(caller_, {request_.attempt, deadline - engine_.now()});
}

void RankDelivery::Stop(const absl::Status& cause, bool of_a_write) {
  if (std::exchange(stopped_, true)) return;
  planning_->clear();
  watch_.reset();
  if (!settled_)
    router_.TellCaller(caller_, {request_.attempt, cause, of_a_write});
  for (const auto& [key, write] : writes_)
    engine_.sender().Cancel(write, cause);
}

absl::Status RankDelivery::Write(const Slice& slice) {
  const Time began = engine_.ReadClock();
  const SessionBlocks& blocks = slice.blocks ? *slice.blocks : source_->blocks;
  Label label;
  std::vector<std::pair<Part, Box>> boxes;
  for (const Part& part : tiling_.parts()) {
    std::optional<Box> box = BoxOf(part, slice);
    if (!box) continue;
    KVF_CHECK(!blocks.tables().empty());
    KVF_RETURN_IF_ERROR(
        CheckHeld(blocks.cache(), blocks.tables(), part, box->tokens));
    KVF_RETURN_IF_ERROR(tiling_.Claim(*box).status());
    boxes.emplace_back(part, *box);
    label.boxes.push_back(*std::move(box));
  }
  if (label.boxes.empty() && !slice.last) return absl::OkStatus();
  const uint64_t key = ++writes_made_;
  if (slice.last) {
    KVF_RETURN_IF_ERROR(tiling_.CheckWhole());
    last_written_ = true;
    label.total_writes = writes_made_;
  }

  WriteRequest write{
      .token = request_.token,
      .header = WriteHeader::Make({EncodeLabel(label)}, true, slice.aux,
                                  engine_.identity().authenticator),
      .ready = slice.ready,
      .pacer = source_->pacer,
      .low_priority = source_->low_priority,
      .session = turns_,
      .name = source_->name};
  planning_->emplace(key, PendingWrite{std::move(write), began});
  engine_.planner().Run(
      blocks.JobFor(Role::kSender, std::move(boxes)),
      [this, alive = std::weak_ptr(planning_), key](PlannedList list) {
        if (!alive.expired()) OnPlanned(key, std::move(list));
      });
  return absl::OkStatus();
}

void RankDelivery::OnPlanned(uint64_t key, PlannedList list) {
  const auto entry = planning_->extract(key);
  if (!entry) return;
  KVF_CHECK(!stopped_);
  if (!list.ok()) return owner_.OnFailed(*this, list.status(), true);
  auto& [write, began] = entry.mapped();
  write.source = *std::move(list);
  write.deadline = deadline_;
  write.done = [this, key,
                planning = engine_.ReadClock() - began](Outcome outcome) {
    writes_.erase(key);
    outcome.timings.planning += planning;
    OnWritten(outcome);
  };
  writes_[key] = engine_.sender().Start(hold_.value().peer(), std::move(write));
}

std::optional<Box> RankDelivery::BoxOf(const Part& part,
                                       const Slice& slice) const {
  Box box{part.group, slice.layers, part.heads, TokensOf(part, slice.tokens)};
  if (!part.has_tokens)
    box.tokens =
        CarriesState(slice.tokens, source_->tokens) ? part.tokens : Range{};
  const auto in_slice = [&](uint32_t layer) {
    return slice.layers.Contains(layer);
  };
  if (box.tokens.empty() || std::ranges::none_of(part.layers, in_slice))
    return std::nullopt;
  return box;
}

void RankDelivery::OnWritten(const Outcome& outcome) {
  if (!outcome.status.ok()) {
    owner_.OnFailed(*this, outcome.status, true);
  } else if (++writes_landed_ == writes_made_ && last_written_) {
    Settle();
  }
  owner_.OnWriteEnded(*this, outcome);
}

void RankDelivery::Settle() {
  settled_ = true;
  watch_.reset();
  owner_.OnServed(*this);
}

}  // namespace kvf
