#ifndef KVFERRY_TRANSFER_AGENT_WRITE_SENDER_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_SENDER_H_

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "transfer/agent/telemetry/counters.h"
#include "transfer/agent/write/outbound.h"

namespace kvf {

// An agent's outgoing writes. Loop thread only.
class Sender final : private Outbound::Owner {
 public:
  // `timeline` is optional, and `clock` is read only for it.
  Sender(const Identity& self, Reactor& reactor, Dispatcher& dispatcher,
         Copier& copier, Counters& counters, Timeline* timeline,
         std::function<Time()> clock)
      : self_(self),
        reactor_(reactor),
        dispatcher_(dispatcher),
        copier_(copier),
        counters_(counters),
        timeline_(timeline),
        clock_(std::move(clock)) {}

  // For WriteRequest::session.
  uint64_t NewSession() { return ++last_session_; }
  WriteId Start(Peer& peer, WriteRequest request);
  // These two do nothing to a write that has ended.
  void Cancel(WriteId id, const absl::Status& cause);
  void Extend(WriteId id, Time deadline);
  // For closing.
  void CancelAll(const absl::Status& cause);
  bool closing() const { return closing_; }

  void OnMessage(const Peer& peer, TransferId transfer,
                 const MessageBody& message);
  // Moves on the writes whose sources have become ready.
  void PollFences();

  size_t live_writes() const { return writes_.size(); }
  bool all_reported() const;

 private:
  TransferId OnAdmitted(Outbound& write) override;
  LiveTransfers LiveBefore(const Outbound& write) const override;
  Time ReadClock() const override {
    return timeline_ != nullptr ? clock_() : Time();
  }
  void OnStage(const Timeline::Span& span) override {
    if (timeline_ != nullptr) timeline_->Add(span);
  }
  void OnHeaderSent(uint64_t bytes) override {
    counters_.CountMessages(0, bytes);
  }
  void OnReported(Outcome outcome, OutcomeCallback done) override;
  void OnDone(Outbound& write) override;

  const Identity& self_;
  Reactor& reactor_;
  Dispatcher& dispatcher_;
  Copier& copier_;
  Counters& counters_;
  Timeline* timeline_;
  std::function<Time()> clock_;
  std::map<WriteId, std::unique_ptr<Outbound>> writes_;
  std::map<std::pair<Incarnation, TransferId>, Outbound*> admitted_;
  std::set<WriteId> fenced_;
  WriteId last_id_ = 0;
  TransferId last_transfer_ = 0;
  uint64_t last_session_ = 0;
  bool closing_ = false;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_SENDER_H_
