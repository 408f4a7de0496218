#include "transfer/backends/shm/senders.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

namespace kvf::shm {
namespace {

// A doorbell costs each side a few microseconds.
constexpr Duration kPolledFor = std::chrono::milliseconds(1);
constexpr int kMostRecordsPerTurn = 16;
// More than a socket holds.
constexpr size_t kAllNotices = 4096;

}  // namespace

Senders::Senders(const BackendConfig& config, Poller& poller,
                 Receives& receives, Inbound::OnWithdrawn on_withdrawn,
                 OnShortage on_shortage)
    : config_(config),
      poller_(poller),
      receives_(receives),
      on_withdrawn_(std::move(on_withdrawn)),
      on_shortage_(std::move(on_shortage)) {}

absl::Status Senders::Listen(const Name& name) {
  KVF_ASSIGN_OR_RETURN(listener_, shm::Listen(name));
  // Edge-triggered, or a lack of descriptors would keep the loop awake.
  return poller_.Add(listener_.get(), kListenerKey, EPOLLIN | EPOLLET);
}

void Senders::OnReady(uint64_t key, uint32_t events, Time now) {
  if (const auto found = senders_.find(key); found != senders_.end()) {
    // One is nearly always all, and the poller says if it was not.
    return Read(key, found->second, (events & EPOLLHUP) != 0 ? kAllNotices : 1,
                now);
  }
  if (key != kListenerKey) return;
  while (std::optional<Connection> connection = Accept(listener_.get())) {
    const uint64_t added = ++last_key_;
    if (const absl::Status watched =
            poller_.Add(connection->socket.get(), added);
        !watched.ok()) {
      Refuse(connection->socket.get(), watched);
      continue;
    }
    RingDoorbell(connection->socket.get());
    Read(added,
         senders_.try_emplace(added, *std::move(connection), on_withdrawn_)
             .first->second,
         1, now);
  }
}

bool Senders::Deliver(Time now) {
  for (const uint64_t key : dozing_) {
    const auto found = senders_.find(key);
    if (found != senders_.end() && now - found->second.last_heard < kPolledFor)
      Poll(key, found->second);
  }
  dozing_.clear();

  bool moved = false;
  for (size_t turns = polled_.size(); turns > 0; --turns) {
    const uint64_t key = polled_.front();
    polled_.pop_front();
    const auto found = senders_.find(key);
    if (found == senders_.end()) continue;
    Sender& sender = found->second;
    const bool had_receives = receives_.awaits_control();
    absl::StatusOr<bool> delivered = true;
    for (int i = 0;
         i < kMostRecordsPerTurn &&
         (delivered = sender.inbound.DeliverOne(receives_)).value_or(false);
         ++i) {
      moved = true;
      sender.last_heard = now;
    }
    if (!delivered.ok()) {
      Drop(key, delivered.status());
    } else if ((!sender.ended && now - sender.last_heard < kPolledFor) ||
               !Rest(key, sender)) {
      polled_.push_back(key);
    }
    // The next in line goes first next time, so that none starves.
    if (had_receives && !receives_.awaits_control()) break;
  }
  return moved;
}

bool Senders::Sleep() {
  std::erase_if(polled_, [this](uint64_t key) {
    const auto found = senders_.find(key);
    if (found == senders_.end()) return true;
    dozing_.push_back(key);
    return Rest(key, found->second);
  });
  // With no control receive, a ring that begins with a control message must
  // wait.
  return std::ranges::none_of(polled_, [this](uint64_t key) {
    const auto entry = senders_.at(key).inbound.reader().Peek();
    return receives_.awaits_control() || !entry.ok() || !entry->has_value() ||
           (*entry)->record.tag != kControlTag;
  });
}

UniqueFd Senders::Take(const PeerId& peer, MemoryId memory) {
  std::vector<uint64_t> keys;
  for (auto [entry, last] = by_peer_.equal_range(peer); entry != last; ++entry)
    keys.push_back(entry->second);
  for (const uint64_t key : keys) {
    // The notice was sent before the record that named the memory.
    for (size_t i = 0; i < kAllNotices; ++i) {
      const auto found = senders_.find(key);
      if (found == senders_.end()) break;
      if (UniqueFd memfd = found->second.inbound.Take(memory); memfd.valid())
        return memfd;
      if (found->second.ended || !Readable(found->second.inbound.socket()))
        break;
      Read(key, found->second, 1, Clock::now());
    }
  }
  return {};
}

void Senders::Read(uint64_t key, Sender& sender, size_t most, Time now) {
  Inbound& inbound = sender.inbound;
  const bool was_introduced = inbound.introduced();
  const absl::Status status = inbound.ReadNotices(most);
  if (!was_introduced && inbound.introduced())
    by_peer_.emplace(inbound.peer(), key);
  if (!status.ok()) {
    if (!inbound.introduced() || CodeOf(status) != KVF_PEER_LOST)
      return Drop(key, status);
    poller_.Remove(inbound.socket());
    sender.ended = true;
  }
  sender.last_heard = now;
  if (inbound.introduced()) Poll(key, sender);
}

void Senders::Poll(uint64_t key, Sender& sender) {
  if (std::exchange(sender.polled, true)) return;
  sender.inbound.reader().Wake();
  polled_.push_back(key);
}

bool Senders::Rest(uint64_t key, Sender& sender) {
  if (!sender.inbound.reader().Sleep()) return false;
  sender.polled = false;
  if (sender.ended) Drop(key, absl::OkStatus());
  return true;
}

void Senders::Drop(uint64_t key, const absl::Status& cause) {
  if (!cause.ok() && CodeOf(cause) != KVF_PEER_LOST) {
    config_.log(KVF_LOG_WARNING,
                absl::StrCat("closed a shm connection: ", cause.message()));
  }
  const auto dropped = senders_.extract(key);
  Inbound& inbound = dropped.mapped().inbound;
  poller_.Remove(inbound.socket());
  inbound.WithdrawAll();
  if (IsShortage(cause)) {
    Refuse(inbound.socket(), cause);
    on_shortage_(inbound.peer(), cause);
  }
  const auto [first, last] = by_peer_.equal_range(inbound.peer());
  const auto entry = std::find_if(
      first, last, [key](const auto& pair) { return pair.second == key; });
  if (entry != last) by_peer_.erase(entry);
}

}  // namespace kvf::shm
