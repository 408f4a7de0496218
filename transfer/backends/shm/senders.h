#ifndef KVFERRY_TRANSFER_BACKENDS_SHM_SENDERS_H_
#define KVFERRY_TRANSFER_BACKENDS_SHM_SENDERS_H_

#include <deque>
#include <map>
#include <unordered_map>

#include "transfer/backends/poller.h"
#include "transfer/backends/shm/inbound.h"
#include "transfer/base/time.h"

namespace kvf::shm {

// The connections that peers have opened. Only rings that were used just now
// are polled; the others have asked for a doorbell, and cost nothing.
class Senders {
 public:
  // Its keys in the poller are this one and those above.
  static constexpr uint64_t kListenerKey = uint64_t{1} << 63;

  // Called when a shortage here has ended a connection from that peer.
  using OnShortage = std::function<void(const PeerId&, const absl::Status&)>;

  Senders(const BackendConfig& config, Poller& poller, Receives& receives,
          Inbound::OnWithdrawn on_withdrawn, OnShortage on_shortage);

  absl::Status Listen(const Name& name);
  void OnReady(uint64_t key, uint32_t events, Time now);
  // Returns whether any record was delivered.
  bool Deliver(Time now);
  // False if a record can be delivered.
  bool Sleep();

  // Invalid if `peer` has not shared it, or it was taken before.
  UniqueFd Take(const PeerId& peer, MemoryId memory);

 private:
  struct Sender {
    Sender(Connection connection, const Inbound::OnWithdrawn& on_withdrawn)
        : inbound(std::move(connection), on_withdrawn) {}

    Inbound inbound;
    Time last_heard;
    bool polled = false;
    // Its socket has ended, and its ring is still to be emptied.
    bool ended = false;
  };

  void Read(uint64_t key, Sender& sender, size_t most, Time now);
  void Poll(uint64_t key, Sender& sender);
  // Stops polling the ring, unless it holds a record.
  bool Rest(uint64_t key, Sender& sender);
  void Drop(uint64_t key, const absl::Status& cause);

  const BackendConfig& config_;
  Poller& poller_;
  Receives& receives_;
  const Inbound::OnWithdrawn on_withdrawn_;
  const OnShortage on_shortage_;
  UniqueFd listener_;
  std::unordered_map<uint64_t, Sender> senders_;
  std::multimap<PeerId, uint64_t> by_peer_;
  std::deque<uint64_t> polled_;
  // Those that Sleep() has stopped polling, though they were in use.
  std::vector<uint64_t> dozing_;
  uint64_t last_key_ = kListenerKey;
};

}  // namespace kvf::shm

#endif  // KVFERRY_TRANSFER_BACKENDS_SHM_SENDERS_H_
