#include "transfer/protocol/receive_machine.h"

#include <algorithm>
#include <utility>

#include "absl/functional/overload.h"
#include "transfer/base/check.h"

namespace kvf {
namespace {

// A credit leaves out the zeros at the end of such a list.
void SetUnlessZero(std::vector<uint32_t>& values, size_t index,
                   uint32_t value) {
  if (value == 0) return;
  values.resize(index);
  values.push_back(value);
}

}  // namespace

ReceiveActions ReceiveMachine::Start() {
  started_ = true;
  return Advance();
}

ReceiveActions ReceiveMachine::OnValidated(const absl::Status& status,
                                           Time now) {
  validating_ = false;
  validated_ = status.ok();
  if (!status.ok()) Fail(status, now);
  return Advance();
}

std::optional<uint64_t> ReceiveMachine::next_chunk() const {
  const uint64_t allowed =
      validated_ ? config_.plan.chunks() : config_.plan.header_chunks();
  if (!started_ || !running() || pause_ || next_chunk_ >= allowed ||
      chunks_.size() >= config_.window)
    return std::nullopt;
  if (chunks_.empty()) return next_chunk_;
  // Later chunks of the last attempt are still being scattered.
  if (chunks_.rbegin()->first > next_chunk_) return std::nullopt;
  // The sender refuses credits that run too far ahead of its oldest chunk.
  if (next_chunk_ - chunks_.begin()->first >= kMaxWindow) return std::nullopt;
  return next_chunk_;
}

void ReceiveMachine::OnPosted(uint64_t memory, uint32_t tag_salt,
                              uint32_t rail) {
  KVF_CHECK(next_chunk().has_value());
  auto& memories = unsent_credit_.memories;
  SetUnlessZero(unsent_credit_.tag_salts, memories.size(), tag_salt);
  SetUnlessZero(unsent_credit_.rails, memories.size(), rail);
  memories.push_back(memory);
  chunks_[next_chunk_++] = ChunkState::kPosted;
  for (; arrived_ahead_.erase(next_chunk_) > 0; ++next_chunk_)
    memories.push_back(kAlreadyArrived);
}

ReceiveActions ReceiveMachine::FlushCredits() {
  if (!running() || unsent_credit_.memories.empty()) return {};
  Credit credit = std::exchange(unsent_credit_, {.first_chunk = next_chunk_});
  if (!std::exchange(answered_, true)) {
    actions_.emplace_back(action::Say{Ready{.credit = std::move(credit)}});
  } else {
    actions_.emplace_back(action::Say{std::move(credit)});
  }
  return Advance();
}

ReceiveActions ReceiveMachine::OnRiderStaged(Time now) {
  chunks_[next_chunk_] = ChunkState::kPosted;
  return OnReceived(next_chunk_++, absl::OkStatus(), now);
}

ReceiveActions ReceiveMachine::OnReceived(uint64_t chunk,
                                          const absl::Status& status,
                                          Time now) {
  KVF_CHECK(chunks_.at(chunk) != ChunkState::kScattering);
  ExpireIfDue(now);
  if (!status.ok()) Fail(Annotate(status, "while receiving"), now);
  if (!running()) {
    settle_by_ = now + config_.settle_timeout;
    Release(chunk);
  } else if (config_.plan[chunk].header) {
    actions_.emplace_back(action::Absorb{chunk});
    ++chunks_landed_;
    Release(chunk);
  } else {
    chunks_.at(chunk) = ChunkState::kScattering;
    actions_.emplace_back(action::Scatter{chunk});
  }
  return Advance();
}

ReceiveActions ReceiveMachine::OnScattered(uint64_t chunk,
                                           const absl::Status& status,
                                           Time now) {
  KVF_CHECK(!reported_ && chunks_.at(chunk) == ChunkState::kScattering);
  Release(chunk);
  if (status.ok()) {
    ++chunks_landed_;
  } else {
    Fail(Annotate(status, "while scattering chunk ", chunk), now);
  }
  return Advance();
}

ReceiveActions ReceiveMachine::OnMessage(const MessageBody& message, Time now) {
  std::visit(
      absl::Overload{
          [&](const Abort& abort) {
            Stop(Annotate(abort.cause, "the sender stopped the write"), now);
            OnChunksCounted(abort.chunks_sent);
          },
          [&](const AbortAck& ack) {
            if (!running()) OnChunksCounted(ack.chunks_sent);
          },
          [&](const Extend& extend) {
            config_.deadline = std::max(config_.deadline, now + extend.timeout);
          },
          [](const auto&) {},
      },
      message);
  return Advance();
}

ReceiveActions ReceiveMachine::OnTimer(Time now) {
  ExpireIfDue(now);
  if (pause_ && now >= pause_->until)
    Fail(Annotate(pause_->cause, "the sender did not resume the write"), now);
  if (now >= settle_by_) Abandon();
  return Advance();
}

ReceiveActions ReceiveMachine::OnConnectionRetired(const absl::Status& cause,
                                                   Retirement why, Time now) {
  if (config_.resumes && running() && why != Retirement::kPeerLost) {
    BeginPause(cause, now);
  } else {
    Stop(Annotate(cause, "while ", stage()), now);
  }
  Abandon();
  return Advance();
}

bool ReceiveMachine::Resume(Time deadline) {
  if (!std::exchange(pause_, std::nullopt)) return false;
  // An extension may have been lost with the connection.
  config_.deadline = std::max(config_.deadline, deadline);
  return true;
}

Time ReceiveMachine::next_timer() const {
  if (!running()) return settle_by_;
  return std::min(config_.deadline, pause_ ? pause_->until : kNever);
}

ReceiveActions ReceiveMachine::Cancel(const absl::Status& cause, Time now) {
  Fail(cause, now);
  return Advance();
}

void ReceiveMachine::BeginPause(const absl::Status& cause, Time now) {
  const auto awaited = [this](uint64_t chunk) {
    const auto found = chunks_.find(chunk);
    return found != chunks_.end() && found->second == ChunkState::kPosted;
  };
  uint64_t first_missing = next_chunk_;
  for (const auto& [chunk, state] : chunks_) {
    if (awaited(chunk)) first_missing = std::min(first_missing, chunk);
  }
  for (uint64_t chunk = first_missing; chunk < next_chunk_; ++chunk) {
    if (!awaited(chunk)) arrived_ahead_.insert(chunk);
  }
  next_chunk_ = first_missing;
  unsent_credit_.memories.clear();
  unsent_credit_.tag_salts.clear();
  unsent_credit_.rails.clear();
  unsent_credit_.first_chunk = next_chunk_;
  answered_ = false;
  pause_ = {cause, now + config_.settle_timeout};
}

void ReceiveMachine::Release(uint64_t chunk) {
  chunks_.erase(chunk);
  actions_.emplace_back(action::Recycle{chunk});
}

void ReceiveMachine::ExpireIfDue(Time now) {
  if (running() && now >= config_.deadline) {
    Fail(Error(KVF_DEADLINE_EXCEEDED, "the sender's deadline passed while ",
               stage()),
         now);
  }
}

// Receives below the count will complete by themselves. The rest never match.
void ReceiveMachine::OnChunksCounted(uint64_t chunks_sent) {
  for (auto& [chunk, state] : chunks_) {
    if (chunk < chunks_sent || state != ChunkState::kPosted) continue;
    state = ChunkState::kCancelling;
    actions_.emplace_back(action::CancelReceive{chunk});
  }
}

void ReceiveMachine::Fail(const absl::Status& cause, Time now) {
  if (!running()) return;
  Stop(cause, now);
  if (answered_) {
    actions_.emplace_back(action::Say{Abort{.cause = cause}});
  } else {
    actions_.emplace_back(action::Say{Ready{.refusal = cause}});
    if (!unsent_credit_.memories.empty()) OnChunksCounted(0);
  }
}

void ReceiveMachine::Stop(const absl::Status& outcome, Time now) {
  if (!running()) return;
  outcome_ = outcome;
  settle_by_ = now + config_.settle_timeout;
}

void ReceiveMachine::Abandon() {
  settle_by_ = kNever;
  OnChunksCounted(0);
  std::erase_if(chunks_, [&](const auto& entry) {
    if (entry.second == ChunkState::kCancelling)
      actions_.emplace_back(action::Quarantine{entry.first});
    return entry.second == ChunkState::kCancelling;
  });
}

const char* ReceiveMachine::stage() const {
  return validated_ ? "receiving" : "reading the destination";
}

ReceiveActions ReceiveMachine::Advance() {
  if (started_ && running() && !validated_ && !validating_ &&
      chunks_landed_ == config_.plan.header_chunks()) {
    validating_ = true;
    actions_.emplace_back(action::Validate{});
  }
  if (running() && validated_ && chunks_landed_ == config_.plan.chunks()) {
    outcome_ = absl::OkStatus();
    actions_.emplace_back(action::Say{Result{}});
  }
  const auto scattering = [](const auto& entry) {
    return entry.second == ChunkState::kScattering;
  };
  if (draining() && std::ranges::none_of(chunks_, scattering)) {
    reported_ = true;
    actions_.emplace_back(action::Report{*outcome_});
  }
  return std::exchange(actions_, {});
}

}  // namespace kvf
