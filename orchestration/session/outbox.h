#ifndef KVFERRY_ORCHESTRATION_SESSION_OUTBOX_H_
#define KVFERRY_ORCHESTRATION_SESSION_OUTBOX_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "orchestration/session/messages.h"
#include "transfer/agent/loop/reactor.h"

namespace kvf {

// Sends messages again, less and less often, until they are acknowledged.
class Outbox {
 public:
  struct Message {
    Incarnation target = 0;
    SessionBody body;
    std::function<void(std::string_view)> send;
    const void* line = nullptr;  // For ResendOn.
    Time expiry = kNever;
    std::function<void()> on_ack;  // Optional.
  };

  Outbox(Reactor& reactor, Incarnation self, Duration peer_timeout);

  uint64_t NewSequence() { return ++last_sequence_; }
  uint64_t Post(Message message);
  // These do nothing to a message that has gone.
  void OnAck(uint64_t sequence);
  void Drop(uint64_t sequence) { entries_.erase(sequence); }
  // Its sender is going: forget `on_ack`, and give up at `expiry`.
  void Orphan(uint64_t sequence, Time expiry);
  void ResendOn(const void* line);

  bool empty() const { return entries_.empty(); }
  Duration first_gap() const { return first_gap_; }

 private:
  struct Entry {
    Entry(Reactor& reactor, std::function<void()> on_timer)
        : timer(reactor, std::move(on_timer)) {}

    Message message;  // Its body has become `bytes`.
    std::string bytes;
    Duration gap{};
    Reactor::Timer timer;
  };

  void OnTimer(uint64_t sequence);

  Reactor& reactor_;
  Incarnation self_;
  Duration first_gap_;
  std::map<uint64_t, Entry> entries_;
  uint64_t last_sequence_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_OUTBOX_H_
