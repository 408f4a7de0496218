#ifndef KVFERRY_TRANSFER_AGENT_LINK_RAIL_SET_H_
#define KVFERRY_TRANSFER_AGENT_LINK_RAIL_SET_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "transfer/agent/flow/rail_chooser.h"
#include "transfer/agent/link/message_queue.h"
#include "transfer/agent/link/rail.h"
#include "transfer/protocol/rail_health.h"
#include "transfer/protocol/refusals.h"

namespace kvf {

// The rails to one peer: which are up, which carries the messages, and when one
// has broken. It pings those that are up and probes the others. Loop thread
// only.
class RailSet {
 public:
  using MakeRail = std::function<std::unique_ptr<Rail>(const Route&)>;

  // Something that was sent may be lost, so the generation must end.
  struct Break {
    absl::Status cause;
    Retirement why;
  };

  // Without `resumes` there is one route, which is never probed.
  RailSet(std::vector<Route> routes, bool resumes, Duration peer_timeout,
          MakeRail make_rail, Time now);

  uint32_t size() const { return members_.size(); }
  // Valid until the next Check() or ReplaceAll().
  Rail& operator[](uint32_t rail) const { return *members_[rail].rail; }
  // The same, for more than a probe: its end is then a Break.
  Rail& Use(uint32_t rail);
  // All its transports have these.
  const BackendTraits& traits() const {
    return members_[0].route.transport.traits();
  }
  RailChooser::Rails up() const;
  size_t failing() const;
  // Of those that are up, the one for this generation's messages.
  std::optional<uint32_t> lead() const { return lead_; }
  RailChooser& chooser() { return chooser_; }
  // Why a rail last broke, or OK if the peer has been heard since.
  const absl::Status& last_failure() const { return last_failure_; }

  // This side keeps the connections up, since the peer cannot open one.
  bool dials_for_both() const {
    return traits().uses_agents_port && members_[0].route.approach.dials;
  }
  bool awaits_connections() const {
    return traits().uses_agents_port && !dials_for_both();
  }
  // For the connections to come. If `idle`, those are the next that are used.
  void SetApproach(const Approach& approach, bool idle);

  // What waits to go on that rail and no other.
  MessageQueue& pings(uint32_t rail) { return members_[rail].pings; }
  void QueuePing(uint32_t rail, Ping ping, Time now);
  Time pinged_at(uint32_t rail) const { return members_[rail].pinged_at; }
  void PingSoon(uint32_t rail, Time now) {
    members_[rail].health.PingSoon(now);
  }
  // Of the rails that are up, none has a message waiting or under way.
  bool flushed() const;

  // These two are for what came in the present generation. The second returns
  // whether the rail was down.
  void NoteLife(uint32_t rail, Time now);
  bool NoteAnswer(uint32_t rail, Time now);
  // Silence counts only from when an answer is due.
  void NoteWorkBegun(Time now);
  // For each transfer or watch, whether or not the peer was busy.
  void NoteNewWork(Time now) { refusals_.NoteNewWork(now); }

  // Deals with failed rails and, if the peer is `busy`, with silent ones. After
  // a Break, ReplaceAll() is due.
  std::optional<Break> Check(Time now, bool busy);
  Time next_check(Time now, bool busy) const;
  void ReplaceAll(Retirement why, Time now);
  // As Rail::Close.
  void Close();

 private:
  struct Member {
    Route route;
    RailHealth health;
    std::unique_ptr<Rail> rail;
    MessageQueue pings;
    bool used = false;
    Time pinged_at;

    bool flushed() const {
      return pings.empty() && rail->bundles_in_flight() == 0;
    }
  };

  std::optional<Break> OnBroken(uint32_t rail, const absl::Status& cause,
                                bool by_silence, Time now);
  static Time StuckSince(const Member& member);
  void Replace(Member& member);
  void Raise(uint32_t rail, Time now);

  const bool resumes_;
  MakeRail make_rail_;
  std::vector<Member> members_;
  // How long connections may be refused before the peer counts as lost.
  Duration refusal_grace_{};
  RailChooser chooser_;
  std::optional<uint32_t> lead_;
  Refusals refusals_;
  absl::Status last_failure_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_RAIL_SET_H_
