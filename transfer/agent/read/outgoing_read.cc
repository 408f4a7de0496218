#include "transfer/agent/read/outgoing_read.h"

#include <algorithm>
#include <utility>

#include "transfer/protocol/codec.h"

namespace kvf {
namespace {

uint64_t ListBytes(const WriteHeader& source) {
  if (source.labelled) return 0;
  return source.bytes.size() +
         DecodedBytesBound(source.bytes.size(), source.destination_weight);
}

}  // namespace

OutgoingRead::OutgoingRead(uint64_t id, Peer& peer, ReadRequest request,
                           const Token& reply, Owner& owner, Reactor& reactor,
                           Sender& sender, Receiver& receiver)
    : id_(id),
      hold_(peer),
      request_(std::move(request)),
      reply_(reply),
      list_bytes_(ListBytes(request_.source)),
      owner_(owner),
      reactor_(reactor),
      sender_(sender),
      receiver_(receiver),
      started_(reactor.now()),
      timer_(reactor, [this] { OnDeadline(); }) {}

// An answer that waited here for the destination would hold the peer's slot.
void OutgoingRead::Start() {
  timer_.Set(request_.deadline);
  watch_.emplace(peer(), [this](const absl::Status& cause) { End(cause); });
  awaits_destination_ = request_.ready != nullptr;
  GrantOwner* owner = this;
  receiver_.OpenGrant(reply_,
                      {.owner = owner, .ready = std::move(request_.ready)});
  if (!awaits_destination_) owner_.OnReadyToAsk(*this);
}

void OutgoingRead::OnReady(const absl::Status& status) {
  if (!status.ok()) End(status);
  awaits_destination_ = false;
  if (!ending_) owner_.OnReadyToAsk(*this);
}

void OutgoingRead::Ask() {
  asked_at_ = reactor_.now();
  if (ending_) return;
  Tell(std::move(request_.source),
       {reply_, request_.destination->bytes(), request_.bytes_per_second});
}

void OutgoingRead::Extend(Time deadline) {
  if (ending_ || deadline <= request_.deadline) return;
  timer_.Set(request_.deadline = deadline);
  if (telling_) sender_.Extend(*telling_, deadline);
  ShareDeadline();
}

void OutgoingRead::ShareDeadline() {
  if (ending_ || !asked() || telling_ || told_deadline_ == request_.deadline)
    return;
  Tell({.bytes = Pack({}).bytes}, {.reply = reply_, .extends = true});
}

void OutgoingRead::Tell(WriteHeader header, Read read) {
  header.destination_bytes = header.bytes.size();
  told_deadline_ = request_.deadline;
  telling_ = sender_.Start(
      peer(), {.token = request_.token,
               .source = NoBytes(),
               .header = std::move(header),
               .low_priority = request_.low_priority,
               .deadline = request_.deadline,
               .done =
                   [self = weak_from_this()](const Outcome& outcome) {
                     if (const auto alive = self.lock())
                       alive->OnTold(outcome.status);
                   },
               .read = read});
}

// Once the bytes are on their way, their own write decides the outcome.
void OutgoingRead::OnTold(const absl::Status& status) {
  telling_.reset();
  if (!status.ok() && !data_) return End(status);
  ShareDeadline();
}

absl::Status OutgoingRead::Admit(const IncomingWrite& write) {
  if (write.peer != peer().id())
    return Error(KVF_NOT_GRANTED, "the read was asked of another peer");
  if (!answered_at_) answered_at_ = reactor_.now();
  return absl::OkStatus();
}

absl::StatusOr<ListJob> OutgoingRead::Resolve(const IncomingWrite& write,
                                              std::string_view label) {
  if (label == kReadFailure) return ListJob{.make = NoBytes};
  if (label != kReadData || data_)
    return Error(KVF_CORRUPTED, "that is no answer to the read");
  data_ = write.transfer;
  return ListJob{.make = [list = request_.destination] { return list; }};
}

void OutgoingRead::OnWriteEnded(const IncomingWrite& write, Outcome outcome) {
  // A later write has shown that the answer was given up. The news says why.
  if (ending_ || CodeOf(outcome.status) == KVF_CANCELLED) return;
  if (outcome.status.ok() && write.transfer != data_) {
    return End(Annotate(DecodeFailure(outcome.aux), "peer ", peer().name(),
                        ": its answer failed"));
  }
  outcome_ = std::move(outcome);
  outcome_.aux.clear();
  End(outcome_.status);
}

void OutgoingRead::OnDeadline() {
  const char* stage = answered_at_          ? "reading"
                      : asked()             ? "waiting for the answer"
                      : awaits_destination_ ? "waiting for the destination"
                                            : "waiting behind other reads";
  End(Error(KVF_DEADLINE_EXCEEDED, "peer ", peer().name(),
            ": the deadline passed while ", stage));
}

void OutgoingRead::End(const absl::Status& outcome) {
  if (std::exchange(ending_, true)) return;
  outcome_.status = outcome;
  timer_.Set(kNever);
  watch_.reset();
  if (telling_ && !outcome.ok()) sender_.Cancel(*telling_, outcome);
  receiver_.CloseGrant(reply_, outcome, [this] { Report(); });
}

void OutgoingRead::Report() {
  const Time now = reactor_.now();
  const Time asked = asked_at_.value_or(now);
  Timings& timings = outcome_.timings;
  timings.admission += asked - started_;
  timings.peer_wait = answered_at_.value_or(now) - asked;
  timings.total = std::max(now - started_, timings.total);
  request_.done(std::move(outcome_));
  owner_.OnEnded(*this);
}

}  // namespace kvf
