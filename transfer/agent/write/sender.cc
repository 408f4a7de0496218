#include "transfer/agent/write/sender.h"

#include <algorithm>
#include <utility>

#include "transfer/base/check.h"

namespace kvf {

WriteId Sender::Start(Peer& peer, WriteRequest request) {
  WriteHeader& header = request.header;
  if (header.bytes.size() > peer.control_room() && header.digest.empty())
    header.digest = self_.authenticator.Digest(header.bytes);
  const WriteId id = ++last_id_;
  Owner& owner = *this;
  auto write = std::make_unique<Outbound>(peer, id, std::move(request), owner,
                                          reactor_, dispatcher_, copier_);
  if (!(writes_[id] = std::move(write))->PollReady()) fenced_.insert(id);
  return id;
}

void Sender::Cancel(WriteId id, const absl::Status& cause) {
  if (const auto found = writes_.find(id); found != writes_.end())
    found->second->Cancel(cause);
}

void Sender::Extend(WriteId id, Time deadline) {
  if (const auto found = writes_.find(id); found != writes_.end())
    found->second->Extend(deadline);
}

void Sender::CancelAll(const absl::Status& cause) {
  closing_ = true;
  for (const auto& [id, write] : writes_) write->Cancel(cause);
}

void Sender::OnMessage(const Peer& peer, TransferId transfer,
                       const MessageBody& message) {
  const auto write = admitted_.find({peer.id(), transfer});
  if (write != admitted_.end()) write->second->OnMessage(message);
}

void Sender::PollFences() {
  std::erase_if(fenced_,
                [this](WriteId id) { return writes_.at(id)->PollReady(); });
}

bool Sender::all_reported() const {
  return std::ranges::all_of(
      writes_, [](const auto& entry) { return entry.second->reported(); });
}

TransferId Sender::OnAdmitted(Outbound& write) {
  admitted_[{write.peer().id(), ++last_transfer_}] = &write;
  return last_transfer_;
}

LiveTransfers Sender::LiveBefore(const Outbound& write) const {
  LiveTransfers live;
  for (auto other = admitted_.lower_bound({write.peer().id(), 0});
       other->second != &write; ++other) {
    if (other->second->running()) live.push_back(other->first.second);
  }
  // With more, the peer would refuse the message as malformed.
  KVF_CHECK(live.size() < write.peer().terms().slots);
  return live;
}

void Sender::OnReported(Outcome outcome, OutcomeCallback done) {
  counters_.CountSent(outcome.bytes, outcome.wire_bytes);
  reactor_.Defer(
      [done = std::move(done), outcome = std::move(outcome)]() mutable {
        done(std::move(outcome));
      });
}

void Sender::OnDone(Outbound& write) {
  reactor_.Defer([this, id = write.id()] {
    const std::unique_ptr<Outbound> ended = TakeEntry(writes_, id);
    admitted_.erase({ended->peer().id(), ended->transfer()});
    fenced_.erase(id);
  });
}

}  // namespace kvf
