#ifndef KVFERRY_TRANSFER_AGENT_LINK_PEER_TABLE_H_
#define KVFERRY_TRANSFER_AGENT_LINK_PEER_TABLE_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "transfer/agent/link/peer.h"
#include "transfer/agent/telemetry/counters.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// An agent's transports and peers. It admits and forgets peers, and finds the
// one that each message is from. Loop thread only.
class PeerTable final : private Peer::Owner, private Transport::Owner {
 public:
  // Gets the messages that are about a transfer, and of the current generation.
  using MessageHandler = std::function<void(Peer&, TransferId, MessageBody)>;

  PeerTable(const Identity& self, const Options& options, Reactor& reactor,
            Dispatcher& dispatcher, StagingPools& pools, Counters& counters,
            MessageHandler on_message);

  // In the order of the identity's backends, before any peer.
  absl::Status AddTransport(NamedBackend backend, size_t control_receives);
  const std::vector<std::unique_ptr<Transport>>& transports() const {
    return transports_;
  }

  // In each of these, the peer lasts until the loop's next step, or while it is
  // held.

  // From info that the user gave, which anyone may have handled.
  absl::StatusOr<Peer*> Add(std::string_view encoded_info);
  // From info that came over the session plane, from a rank that called.
  absl::StatusOr<Peer*> AddCaller(std::string_view encoded_info);
  // Likewise, from one that this side has reached at `via`, which may be empty.
  absl::StatusOr<Peer*> AddDialled(std::string_view encoded_info,
                                   const std::string& via);
  Peer* Find(Incarnation id) const;
  void AddTo(kvf_stats& stats) const;
  // The host has RDMA, so a peer that is reached by TCP is worth a warning.
  void ExpectRdma() { expects_rdma_ = true; }
  std::map<std::string, uint64_t> CountByTransport() const;

  // Returns whether anything moved. Transports with no peer yet are looked at
  // only if `thorough`.
  bool Progress(bool thorough);
  // Sends what peers have been holding back.
  void Flush();

  void BeginFarewells();
  bool farewells_over() const;

 private:
  std::unique_ptr<Rail> NewRail(const Route& route,
                                std::function<void()> on_change) override;
  void OnBacklog(Peer& peer) override { backlogged_.insert(peer.id()); }
  void OnSent(const MessageQueue::Bundle& bundle) override {
    counters_.CountMessages(bundle.messages,
                            bundle.bytes - bundle.payload_bytes);
  }
  void OnRetired() override { counters_.CountRetiredConnection(); }
  void OnReachedByTcp(const Peer& peer) override;
  void OnExposed(const Peer& peer) override {
    counters_.CountUnencryptedPeer(peer.name());
  }
  void OnForgettable(Peer& peer) override { Forget(peer.id()); }
  void OnBundle(absl::StatusOr<std::span<const std::byte>> bundle,
                const std::shared_ptr<const void>& keeper) override;
  void OnRetryDue() override { dispatcher_.Wake(); }

  absl::Status CheckSecret(const AgentInfo& peer,
                           std::string_view encoded) const;
  // These two take info that is known to come from a holder of the secret.
  absl::StatusOr<Peer*> AddToWorkWith(const AgentInfo& info,
                                      const Approach& approach);
  absl::StatusOr<Peer*> FindOrMake(const AgentInfo& info,
                                   const Approach& approach);
  absl::StatusOr<std::vector<RailPair>> ChooseRails(
      const AgentInfo& peer) const;
  absl::Status OnFrame(std::span<const std::byte> frame,
                       const std::shared_ptr<const void>& keeper);
  void Forget(Incarnation id);

  const Identity& self_;
  const Options& options_;
  Reactor& reactor_;
  Dispatcher& dispatcher_;
  StagingPools& pools_;
  Counters& counters_;
  MessageHandler on_message_;
  std::vector<std::unique_ptr<Transport>> transports_;
  std::map<Incarnation, std::unique_ptr<Peer>> peers_;
  // So that even a peer long forgotten cannot have an old write accepted.
  HashMap<Incarnation, Peer::History> forgotten_;
  std::deque<Incarnation> forgotten_order_;
  std::set<Incarnation> backlogged_;
  bool expects_rdma_ = false;
  uint64_t last_serial_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_PEER_TABLE_H_
