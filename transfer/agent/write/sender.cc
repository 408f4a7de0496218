#include "transfer/agent/write/sender.h"

#include <algorithm>
#include <utility>

namespace kvf {

WriteId Sender::Start(Link& link, WriteRequest request) {
  const WriteId id = ++last_id_;
  Owner& owner = *this;
  Outbound& write =
      *(writes_[id] = std::make_unique<Outbound>(context_, owner, scheduler_,
                                                 link, id, std::move(request)));
  lanes_[link.peer()].writes.insert(id);
  if (write.PollReady()) {
    Enqueue(write);
  } else {
    fenced_.insert(id);
  }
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
  for (const auto& [peer, lane] : lanes_) {
    for (const WriteId id : lane.writes) Cancel(id, cause);
  }
}

void Sender::OnMessage(const Link& link, TransferId transfer,
                       const MessageBody& message) {
  const auto lane = lanes_.find(link.peer());
  if (lane == lanes_.end()) return;
  const auto write = lane->second.admitted.find(transfer);
  if (write != lane->second.admitted.end()) write->second->OnMessage(message);
}

void Sender::OnLinkRetired(const Link& link, const absl::Status& cause,
                           Retirement why) {
  const auto lane = lanes_.find(link.peer());
  if (lane == lanes_.end()) return;
  for (const WriteId id : lane->second.writes)
    writes_.at(id)->OnLinkRetired(cause, why);
}

void Sender::PollFences() {
  std::erase_if(fenced_, [this](WriteId id) {
    Outbound& write = *writes_.at(id);
    if (!write.PollReady()) return false;
    Enqueue(write);
    return true;
  });
}

bool Sender::all_reported() const {
  return std::ranges::all_of(
      writes_, [](const auto& entry) { return entry.second->reported(); });
}

Sender::Kind Sender::KindOf(const Outbound& write) {
  if (write.background()) return kBackground;
  return write.large() ? kLarge : kSmall;
}

LiveTransfers Sender::LiveBefore(const Outbound& write) const {
  LiveTransfers live;
  for (const auto& [transfer, other] : lanes_.at(write.peer()).admitted) {
    if (transfer >= write.transfer()) break;
    if (other->running()) live.push_back(transfer);
  }
  return live;
}

void Sender::OnDone(Outbound& write) {
  context_.reactor.Defer([this, id = write.id()] { Remove(id); });
}

void Sender::Enqueue(Outbound& write) {
  Lane& lane = lanes_.at(write.peer());
  lane.waiting[KindOf(write)].insert(write.id());
  AdmitWaiting(lane);
}

void Sender::AdmitWaiting(Lane& lane) {
  constexpr std::array<size_t, kKinds> kSlots = {kWritesPerPeer - 16, 8, 8};
  for (const Kind kind : {kSmall, kLarge, kBackground}) {
    std::set<WriteId>& waiting = lane.waiting[kind];
    while (!waiting.empty() && lane.slots_taken[kind] < kSlots[kind]) {
      Outbound& write = *writes_.at(waiting.extract(waiting.begin()).value());
      if (!write.running()) continue;
      ++lane.slots_taken[kind];
      lane.admitted[++last_transfer_] = &write;
      write.Admit(last_transfer_);
    }
  }
}

void Sender::Remove(WriteId id) {
  const std::unique_ptr<Outbound> write =
      std::move(writes_.extract(id).mapped());
  Lane& lane = lanes_.at(write->peer());
  fenced_.erase(id);
  lane.writes.erase(id);
  lane.waiting[KindOf(*write)].erase(id);
  lane.slots_taken[KindOf(*write)] -= lane.admitted.erase(write->transfer());
  context_.buffers_changed = true;
  if (lane.writes.empty()) {
    lanes_.erase(write->peer());
  } else {
    AdmitWaiting(lane);
  }
}

}  // namespace kvf
