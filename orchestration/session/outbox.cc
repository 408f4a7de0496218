#include "orchestration/session/outbox.h"

#include <algorithm>
#include <utility>

#include "orchestration/session/codec.h"
#include "transfer/plan/limits.h"

namespace kvf {

Outbox::Outbox(Reactor& reactor, Incarnation self, Duration peer_timeout)
    : reactor_(reactor),
      self_(self),
      first_gap_(std::min<Duration>(peer_timeout / 16,
                                    std::chrono::milliseconds(200))) {}

uint64_t Outbox::Post(Message message) {
  const uint64_t sequence = NewSequence();
  std::string bytes = EncodeSessionMessage(
      {sequence, self_, message.target, std::exchange(message.body, {})});
  message.send(bytes);
  // A peer can provoke messages that expire, so beyond a cap those go only
  // once.
  if (message.expiry != kNever && entries_.size() >= kMaxLiveOps)
    return sequence;
  Entry& entry = entries_
                     .try_emplace(sequence, reactor_,
                                  [this, sequence] { OnTimer(sequence); })
                     .first->second;
  entry.message = std::move(message);
  entry.bytes = std::move(bytes);
  entry.gap = first_gap_;
  entry.timer.Set(reactor_.now() + entry.gap);
  return sequence;
}

void Outbox::OnAck(uint64_t sequence) {
  const auto entry = entries_.extract(sequence);
  if (entry && entry.mapped().message.on_ack) entry.mapped().message.on_ack();
}

void Outbox::Orphan(uint64_t sequence, Time expiry) {
  const auto entry = entries_.find(sequence);
  if (entry == entries_.end()) return;
  entry->second.message.on_ack = nullptr;
  entry->second.message.expiry = expiry;
}

void Outbox::ResendOn(const void* line) {
  for (auto& [sequence, entry] : entries_) {
    if (entry.message.line == line) entry.timer.SetNoLaterThan(reactor_.now());
  }
}

void Outbox::OnTimer(uint64_t sequence) {
  Entry& entry = entries_.at(sequence);
  if (reactor_.now() >= entry.message.expiry) return Drop(sequence);
  entry.message.send(entry.bytes);
  entry.gap = std::min(2 * entry.gap, 4 * first_gap_);
  entry.timer.Set(reactor_.now() + entry.gap);
}

}  // namespace kvf
