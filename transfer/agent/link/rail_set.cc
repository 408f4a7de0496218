#include "transfer/agent/link/rail_set.h"

#include <algorithm>
#include <utility>

#include "transfer/base/log.h"
#include "transfer/protocol/liveness.h"

namespace kvf {
namespace {

// With more waiting, the rail is stuck, and more would tell nothing.
constexpr size_t kMostQueuedPings = 8;

}  // namespace

RailSet::RailSet(std::vector<Route> routes, bool resumes, Duration peer_timeout,
                 MakeRail make_rail, Time now)
    : resumes_(resumes),
      make_rail_(std::move(make_rail)),
      chooser_(routes.size()),
      refusals_(routes.size()) {
  // Nothing between two processes of a host drops or resets a connection.
  const bool may_heal = resumes && !routes[0].transport.traits().shares_staging;
  if (may_heal) refusal_grace_ = 2 * Liveness::PingInterval(peer_timeout);
  members_.reserve(routes.size());
  for (Route& route : routes) {
    std::unique_ptr<Rail> rail = make_rail_(route);
    members_.push_back(
        {std::move(route), {peer_timeout, may_heal}, std::move(rail)});
  }
  // With no other to choose, a probe would only delay the first write.
  if (size() == 1) Raise(0, now);
}

Rail& RailSet::Use(uint32_t rail) {
  members_[rail].used = true;
  return *members_[rail].rail;
}

RailChooser::Rails RailSet::up() const {
  RailChooser::Rails up;
  for (uint32_t rail = 0; rail < size(); ++rail)
    up[rail] = members_[rail].health.up();
  return up;
}

size_t RailSet::failing() const {
  return std::ranges::count_if(
      members_, [](const Member& member) { return member.health.failing(); });
}

void RailSet::SetApproach(const Approach& approach, bool idle) {
  if (approach == members_[0].route.approach) return;
  for (Member& member : members_) {
    const bool dialled = std::exchange(member.route.approach, approach).dials;
    // To stop awaiting loses nothing: that connection is the peer's, and stays.
    if (idle && !dialled && traits().uses_agents_port && member.flushed() &&
        member.rail->failure().ok())
      Replace(member);
  }
}

void RailSet::QueuePing(uint32_t rail, Ping ping, Time now) {
  members_[rail].pinged_at = now;
  if (pings(rail).size() < kMostQueuedPings) pings(rail).Add(0, ping);
}

bool RailSet::flushed() const {
  return std::ranges::all_of(members_, [](const Member& member) {
    return !member.health.up() || member.flushed();
  });
}

void RailSet::NoteLife(uint32_t rail, Time now) {
  if (!members_[rail].health.up()) return;
  members_[rail].health.NoteLife(now);
  refusals_.Clear();
  last_failure_ = absl::OkStatus();
}

bool RailSet::NoteAnswer(uint32_t rail, Time now) {
  const bool was_down = !members_[rail].health.up();
  // A peer that dials anew ends the connection that took the probe.
  if (Member& member = members_[rail]; was_down && !member.used &&
                                       awaits_connections() &&
                                       !member.rail->failure().ok())
    Replace(member);
  if (was_down) Raise(rail, now);
  NoteLife(rail, now);
  return was_down;
}

void RailSet::NoteWorkBegun(Time now) {
  for (Member& member : members_) member.health.NoteWorkBegun(now);
  refusals_.Clear();
}

std::optional<RailSet::Break> RailSet::Check(Time now, bool busy) {
  for (uint32_t rail = 0; rail < size(); ++rail) {
    Member& member = members_[rail];
    absl::Status cause = member.rail->failure();
    const bool failed = !cause.ok();
    if (!failed && busy) {
      const RailHealth::Verdict verdict = member.health.Check(now, !lead_);
      if (verdict == RailHealth::Verdict::kPing)
        QueuePing(rail, {.wants_reply = true, .probe = !member.health.up()},
                  now);
      if (verdict == RailHealth::Verdict::kSilent) {
        cause = Error(KVF_PEER_LOST, "a connection was silent for ",
                      ToSeconds(member.health.patience()),
                      "s, a limit that follows the option peer_timeout");
      }
    }
    if (!busy && now >= StuckSince(member))
      cause.Update(Error(KVF_PEER_LOST, "a probe could not be sent"));
    if (cause.ok()) continue;
    if (std::optional<Break> broke = OnBroken(rail, cause, !failed, now))
      return broke;
  }
  return std::nullopt;
}

Time RailSet::next_check(Time now, bool busy) const {
  Time next = kNever;
  for (const Member& member : members_) {
    // A failure is dealt with from a timer, once the call stack has unwound.
    if (!member.rail->failure().ok()) return now;
    next = std::min(
        next, busy ? member.health.next_check(!lead_) : StuckSince(member));
  }
  return std::max(next, now);
}

void RailSet::ReplaceAll(Retirement why, Time now) {
  for (Member& member : members_) {
    Replace(member);
    member.health.NoteReplaced();
  }
  chooser_.NoteBreak(now);
  lead_.reset();
  if (why == Retirement::kPeerLost) refusals_.Clear();
  if (size() > 1 || (resumes_ && why == Retirement::kBroken)) return;
  Raise(0, now);
  if (why == Retirement::kBroken) members_[0].health.PingSoon(now);
}

void RailSet::Close() {
  for (Member& member : members_) member.rail->Close();
}

std::optional<RailSet::Break> RailSet::OnBroken(uint32_t rail,
                                                const absl::Status& cause,
                                                bool by_silence, Time now) {
  Member& member = members_[rail];
  const bool mattered = member.used || member.health.up();
  const bool refused = !by_silence && !(resumes_ && member.rail->unreachable());
  if (!mattered && !member.health.failing())
    Log(KVF_LOG_INFO, "a rail over ", member.route.transport.name(),
        " does not come up: ", cause.message());
  member.health.NoteBroken(now, by_silence);
  if (by_silence) {
    refusals_.Clear();
  } else {
    last_failure_ = cause;
  }
  if (refused && (mattered || !lead_)) {
    // Any other code names a shortage or a setting, which waiting would hide.
    const Duration grace =
        CodeOf(cause) == KVF_PEER_LOST ? refusal_grace_ : Duration();
    if (refusals_.NoteRefused(rail, grace, now))
      return Break{cause, Retirement::kPeerLost};
  } else {
    refusals_.NoteBroken(rail, now);
  }
  if (mattered) return Break{cause, Retirement::kBroken};
  Replace(member);
  return std::nullopt;
}

// A probe that outlives the peer's work would keep its backend awake.
Time RailSet::StuckSince(const Member& member) {
  return member.health.up() || member.flushed()
             ? kNever
             : member.pinged_at + member.health.patience();
}

void RailSet::Replace(Member& member) {
  member.rail->Close();
  member.rail = make_rail_(member.route);
  member.pings.Clear();
  member.used = false;
}

void RailSet::Raise(uint32_t rail, Time now) {
  members_[rail].health.NoteUp(now);
  lead_ = lead_.value_or(rail);
}

}  // namespace kvf
