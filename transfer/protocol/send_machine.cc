#include "transfer/protocol/send_machine.h"

#include <algorithm>
#include <utility>

#include "absl/functional/overload.h"
#include "transfer/base/check.h"

namespace kvf {
namespace {

// A path that carries small messages and never a chunk would otherwise be tried
// until the deadline, whose error names no cause.
constexpr int kMostFruitlessAttempts = 8;
constexpr const char* kReadRefused = "the read was refused";

uint32_t AtOrZero(const std::vector<uint32_t>& values, size_t index) {
  return index < values.size() ? values[index] : 0;
}

}  // namespace

SendActions SendMachine::Admit() {
  KVF_CHECK(running() && phase_ == Phase::kWaiting);
  phase_ = Phase::kAdmitted;
  if (config_.payload_rides) {
    credits_[0] = {};
  } else {
    Announce(false);
  }
  return Advance();
}

std::optional<SendMachine::Fill> SendMachine::next_fill() const {
  if (!running() || chunks_.size() >= config_.window || credits_.empty() ||
      credits_.begin()->first != next_fill_ || awaits_starting_point_ ||
      chunks_.contains(next_fill_)) {
    return std::nullopt;
  }
  return credits_.begin()->second;
}

void SendMachine::BeginFill() {
  KVF_CHECK(next_fill().has_value());
  credits_.erase(next_fill_);
  chunks_[next_fill_++] = ChunkState::kFilling;
  SkipWhatHasArrived();
}

SendActions SendMachine::OnFilled(uint64_t chunk, const absl::Status& status,
                                  Time now) {
  const bool stale = chunks_.at(chunk) == ChunkState::kStale;
  KVF_CHECK(!reported_ && (stale || chunks_.at(chunk) == ChunkState::kFilling));
  chunks_.at(chunk) = ChunkState::kFilled;
  if (!running()) settle_by_ = now + config_.settle_timeout;
  if (!status.ok())
    Stop(Annotate(status, "while gathering"), Farewell::kAbort, now);
  const bool rides = running() && config_.payload_rides;
  if (rides) Announce(false);
  if (rides || stale) {
    chunks_.erase(chunk);
    actions_.emplace_back(action::Recycle{chunk});
  }
  return Advance();
}

SendActions SendMachine::OnTransmitted(uint64_t chunk, Time now) {
  const ChunkState state = TakeEntry(chunks_, chunk);
  KVF_CHECK(state == ChunkState::kOnWire);
  actions_.emplace_back(action::Recycle{chunk});
  if (!running()) settle_by_ = now + config_.settle_timeout;
  return Advance();
}

SendActions SendMachine::OnMessage(const MessageBody& message, Time now) {
  if (phase_ < Phase::kAnnounced) return {};
  phase_ = Phase::kAnswered;
  if (std::exchange(extended_unanswered_, false) &&
      running()) {  // It may have overtaken CONTROL.
    actions_.emplace_back(action::Say{Extend{config_.deadline - now}});
  }
  std::visit(absl::Overload{
                 [&](const Ready& ready) {
                   if (ready.refusal.ok()) return OnReady(ready.credit, now);
                   Stop(Annotate(ready.refusal,
                                 config_.asks_to_read
                                     ? kReadRefused
                                     : "the receiver refused the write"),
                        Farewell::kNothing, now);
                 },
                 [&](const Credit& credit) { OnCredit(credit, now); },
                 [&](const Result&) { OnResult(now); },
                 [&](const Abort& abort) { OnAbort(abort, now); },
                 [&](const AbortAck&) { awaits_ack_ = false; },
                 [](const auto&) {},
             },
             message);
  return Advance();
}

SendActions SendMachine::OnTimer(Time now) {
  if (running() && now >= config_.deadline) {
    Stop(Error(KVF_DEADLINE_EXCEEDED, "the deadline passed while ", stage()),
         Farewell::kAbort, now);
  } else if (now >= settle_by_) {
    Abandon();
  }
  return Advance();
}

SendActions SendMachine::OnConnectionRetired(const absl::Status& cause,
                                             Retirement why, Time now) {
  if (config_.resumes && why != Retirement::kPeerLost) {
    if (phase_ >= Phase::kAnnounced) BeginNextAttempt(cause, now);
    return Advance();
  }
  if (running() && why != Retirement::kPeerLost) {
    if (phase_ < Phase::kAnnounced) return {};
    if (phase_ == Phase::kAnnounced &&
        (why == Retirement::kByPeer || !std::exchange(retried_, true))) {
      Announce(true);
      return Advance();
    }
  }
  Stop(Annotate(cause, "while ", stage()), Farewell::kNothing, now);
  farewell_ = Farewell::kNothing;
  Abandon();
  return Advance();
}

SendActions SendMachine::Cancel(const absl::Status& cause, Time now) {
  Stop(cause, Farewell::kAbort, now);
  return Advance();
}

SendActions SendMachine::ExtendDeadline(Time deadline, Time now) {
  if (!running() || deadline <= config_.deadline) return {};
  config_.deadline = deadline;
  extended_unanswered_ = phase_ == Phase::kAnnounced;
  if (phase_ >= Phase::kAnnounced)
    actions_.emplace_back(action::Say{Extend{deadline - now}});
  return Advance();
}

Time SendMachine::next_timer() const {
  return running() ? config_.deadline : settle_by_;
}

void SendMachine::BeginNextAttempt(const absl::Status& cause, Time now) {
  std::erase_if(chunks_, [&](auto& entry) {
    auto& [chunk, state] = entry;
    if (state == ChunkState::kOnWire)
      actions_.emplace_back(action::Quarantine{chunk});
    if (state == ChunkState::kFilled)
      actions_.emplace_back(action::Recycle{chunk});
    return state == ChunkState::kOnWire || state == ChunkState::kFilled;
  });
  for (auto& [chunk, state] : chunks_) state = ChunkState::kStale;
  credits_.clear();
  if (!config_.payload_rides) {
    if (next_fill_ > attempt_began_at_) ++fruitless_attempts_;
    next_fill_ = chunks_sent_ = 0;
    awaits_starting_point_ = true;
  }

  if (fruitless_attempts_ >= kMostFruitlessAttempts) {
    Stop(Annotate(cause, "no chunk got through in ", kMostFruitlessAttempts,
                  " attempts, which is the fixed limit"),
         Farewell::kAbort, now);
  }
  if (running()) return Announce(true);
  // The receiver would wait for the write to resume.
  if (awaits_ack_) actions_.emplace_back(action::Say{Abort{true, *outcome_}});
}

void SendMachine::OnReady(const Credit& credit, Time now) {
  if (running() && std::exchange(awaits_starting_point_, false)) {
    if (credit.first_chunk > most_sent_) return Disbelieve(now);
    if (credit.first_chunk > attempt_began_at_) fruitless_attempts_ = 0;
    attempt_began_at_ = next_fill_ = chunks_sent_ = credit.first_chunk;
    credits_.erase(credits_.begin(), credits_.lower_bound(next_fill_));
  }
  OnCredit(credit, now);
}

void SendMachine::SkipWhatHasArrived() {
  while (config_.resumes && !credits_.empty() &&
         credits_.begin()->first == next_fill_ &&
         credits_.begin()->second.peer_memory == kAlreadyArrived) {
    credits_.erase(next_fill_++);
  }
}

void SendMachine::OnCredit(const Credit& credit, Time now) {
  if (!running() || credit.memories.empty()) return;
  const uint64_t end = credit.first_chunk + credit.memories.size();
  const auto unknown = [this](uint32_t rail) { return rail >= config_.rails; };
  if (config_.payload_rides || end > config_.plan.chunks() ||
      end > most_sent_ + kMaxWindow || credits_.size() > kMaxWindow ||
      std::ranges::any_of(credit.rails, unknown)) {
    return Stop(Error(KVF_CORRUPTED, "the receiver credited chunk ", end - 1,
                      ", which is not due"),
                Farewell::kAbort, now);
  }
  for (uint64_t chunk = std::max(credit.first_chunk, next_fill_); chunk < end;
       ++chunk) {
    const size_t i = chunk - credit.first_chunk;
    if (config_.resumes && credit.memories[i] == kAlreadyArrived &&
        chunk >= most_sent_)
      return Disbelieve(now);
    credits_.try_emplace(
        chunk, Fill{chunk, credit.memories[i], AtOrZero(credit.tag_salts, i),
                    AtOrZero(credit.rails, i)});
  }
  if (!awaits_starting_point_) SkipWhatHasArrived();
}

void SendMachine::Disbelieve(Time now) {
  Stop(Error(KVF_CORRUPTED, "the receiver claimed chunks that were not sent"),
       Farewell::kAbort, now);
}

void SendMachine::OnResult(Time now) {
  if (!config_.payload_rides && most_sent_ < config_.plan.chunks())
    return Disbelieve(now);
  Stop(absl::OkStatus(), Farewell::kNothing, now);
}

void SendMachine::OnAbort(const Abort& abort, Time now) {
  // If our own ABORT is out or on its way, it gives the count instead.
  Stop(Annotate(abort.cause, config_.asks_to_read
                                 ? kReadRefused
                                 : "the receiver stopped the write"),
       Farewell::kAbortAck, now);
}

void SendMachine::Announce(bool retry) {
  phase_ = Phase::kAnnounced;
  actions_.emplace_back(action::Announce{retry});
}

void SendMachine::Stop(const absl::Status& outcome, Farewell farewell,
                       Time now) {
  if (!running()) return;
  outcome_ = outcome;
  farewell_ = phase_ >= Phase::kAnnounced ? farewell : Farewell::kNothing;
  settle_by_ = now + config_.settle_timeout;
  credits_.clear();
}

void SendMachine::Abandon() {
  awaits_ack_ = false;
  settle_by_ = kNever;
  std::erase_if(chunks_, [&](const auto& entry) {
    if (entry.second == ChunkState::kOnWire)
      actions_.emplace_back(action::Quarantine{entry.first});
    return entry.second == ChunkState::kOnWire;
  });
}

const char* SendMachine::stage() const {
  if (phase_ < Phase::kAnnounced)
    return "waiting for the source or for admission";
  if (phase_ == Phase::kAnnounced) return "waiting for the receiver to accept";
  return chunks_sent_ < config_.plan.chunks() ? "sending"
                                              : "waiting for the result";
}

SendActions SendMachine::Advance() {
  if (running()) {
    for (; chunks_sent_ < next_fill_ && !config_.payload_rides;
         ++chunks_sent_) {
      const auto next = chunks_.find(chunks_sent_);
      if (next == chunks_.end()) continue;  // It was skipped.
      if (next->second != ChunkState::kFilled) break;
      next->second = ChunkState::kOnWire;
      actions_.emplace_back(action::Transmit{chunks_sent_});
      most_sent_ = std::max(most_sent_, chunks_sent_ + 1);
    }
    return std::exchange(actions_, {});
  }

  bool filling = false;
  std::erase_if(chunks_, [&](const auto& entry) {
    filling = filling || entry.second == ChunkState::kFilling ||
              entry.second == ChunkState::kStale;
    if (entry.second == ChunkState::kFilled)
      actions_.emplace_back(action::Recycle{entry.first});
    return entry.second == ChunkState::kFilled;
  });
  // A fill reads the caller's memory, and may be writing the receiver's
  // staging.
  if (!filling && !std::exchange(reported_, true)) {
    if (farewell_ == Farewell::kAbort) {
      awaits_ack_ = true;
      actions_.emplace_back(action::Say{Abort{true, *outcome_, chunks_sent_}});
    } else if (farewell_ == Farewell::kAbortAck) {
      actions_.emplace_back(action::Say{AbortAck{true, chunks_sent_}});
    }
    actions_.emplace_back(action::Report{*outcome_});
  }
  return std::exchange(actions_, {});
}

}  // namespace kvf
