#ifndef KVFERRY_TRANSFER_AGENT_ENGINE_H_
#define KVFERRY_TRANSFER_AGENT_ENGINE_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "transfer/agent/context.h"
#include "transfer/agent/link/link.h"
#include "transfer/agent/link/transport.h"
#include "transfer/agent/write/receiver.h"
#include "transfer/agent/write/sender.h"

namespace kvf {

// A whole agent but for its thread and its clock: whoever owns it calls Step().
// Everything is for that thread only, except where said.
class Engine final : private LinkObserver {
 public:
  struct Config {
    Options options;  // Settled.
    std::string name;
    std::vector<NamedBackend> backends;
    size_t control_receives = 32;
  };

  // Pings a peer for as long as it lives, and says once if the peer is lost.
  class Watch {
   public:
    Watch(Engine& engine, Link& link,
          std::function<void(const absl::Status&)> on_lost);
    ~Watch();

   private:
    friend class Engine;

    Engine& engine_;
    Link::Hold hold_;
    uint64_t id_;
    std::function<void(const absl::Status&)> on_lost_;
  };

  static absl::StatusOr<std::unique_ptr<Engine>> Create(Config config,
                                                        Platform platform,
                                                        Time now);
  // No copy is under way.
  ~Engine() override;

  Context& context() { return context_; }
  Reactor& reactor() { return context_.reactor; }
  Sender& sender() { return sender_; }
  Receiver& receiver() { return receiver_; }
  const std::vector<std::unique_ptr<Transport>>& transports() const {
    return transports_;
  }
  // Thread-safe.
  Token NewToken() const;

  // The link lasts until the next Step(), or while it is held.
  absl::StatusOr<Link*> AddPeer(std::string_view encoded_info);
  Link* FindPeer(Incarnation peer) const;

  // Does what can be done at `now`, and returns whether there was anything.
  // Backends with no peer yet are looked at only if `thorough`.
  bool Step(Time now, bool thorough);
  kvf_stats Stats() const;
  std::map<std::string, uint64_t> PeersByTransport() const;

  // For closing. No write is running or settling.
  bool settled() const {
    return sender_.live_writes() + receiver_.live_writes() == 0;
  }
  void BeginFarewells();
  bool farewells_over() const;

 private:
  Engine(Options options, Platform platform);

  void OnRetired(Link& link, const absl::Status& cause,
                 Retirement why) override;
  void OnForgettable(Link& link) override;
  void OnBacklog(Link& link) override;

  absl::StatusOr<Transport*> ChooseTransport(const AgentInfo& peer) const;
  void FlushLinks();
  absl::Status OnFrame(std::span<const std::byte> frame);
  void Forget(Incarnation peer);
  bool RunQueuedWork();
  void ExpireQuarantine();

  Context context_;
  std::vector<std::unique_ptr<Transport>> transports_;
  std::map<Incarnation, std::unique_ptr<Link>> links_;
  // So that even a peer long forgotten cannot have an old write accepted.
  absl::flat_hash_map<Incarnation, Link::Memory> forgotten_;
  std::deque<Incarnation> forgotten_order_;
  std::set<Incarnation> backlogged_;
  std::map<std::pair<Incarnation, uint64_t>, Watch*> watches_;
  uint64_t last_watch_ = 0;
  Sender sender_;
  Receiver receiver_;
  Reactor::Timer quarantine_timer_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_ENGINE_H_
