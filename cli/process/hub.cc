#include "cli/process/hub.h"

#include <deque>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "cli/process/child.h"
#include "cli/process/team.h"
#include "cli/process/team_message.h"
#include "cli/support/error.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

using Kind = TeamMessage::Kind;

// Patience is counted in beats, so time that the hub itself spends suspended is
// held against nobody.
constexpr double kBeatSeconds = 1;
constexpr int kMostMissedBeats = 30;
constexpr double kExitSeconds = 60;

// A local rank, or the partner with all of its ranks.
struct Member {
  std::string name;
  std::unique_ptr<Child> child;
  Channel* channel = nullptr;
  size_t ranks = 1;
  // The partner may be one step ahead of us.
  std::deque<TeamMessage> said;
  int missed_beats = 0;

  bool done() const { return !said.empty() && said.back().kind == Kind::kDone; }
};

void Hear(Member& member, TeamMessage message) {
  member.missed_beats = 0;
  if (message.kind == Kind::kHeartbeat) return;
  if (message.kind == Kind::kGather || message.kind == Kind::kDone) {
    RequireWellFormed(member.said.size() < 2 &&
                      message.parts.size() == member.ranks);
    member.said.push_back(std::move(message));
    return;
  }
  const std::string cause = Join(message.parts, " ");
  if (message.kind == Kind::kBadUsage) {
    throw UsageError(member.child ? cause : Cat(member.name, ": ", cause));
  }
  throw std::runtime_error(Cat(member.name, ": ", cause));
}

void Listen(Member& member) {
  while (!member.done()) {
    const std::optional<std::string> message = member.channel->TryReceive();
    if (!message) break;
    Hear(member, Decode<TeamMessage>(*message));
  }
  if (member.done() || !member.channel->ended()) return;
  throw std::runtime_error(
      Cat(member.name, " ",
          member.child ? member.child->Reap(kExitSeconds).value_or("left early")
                       : "went away"));
}

class Hub {
 public:
  Hub(std::string_view program, const std::string& settings, TeamSize size,
      Partner* partner)
      : partner_(partner) {
    size_t rank = 0;
    bool leads = true;
    for (const Side side : {Side::kPrefill, Side::kDecode}) {
      const size_t count = side == Side::kPrefill ? size.prefill : size.decode;
      if (partner != nullptr && partner->side == side) {
        members_.push_back({"the other side", {}, &partner->channel, count});
        rank += count;
        continue;
      }
      for (const size_t end = rank + count; rank < end; ++rank) {
        auto child = std::make_unique<Child>(program);
        Channel* channel = &child->channel();
        channel->Send(
            Encode(Enrolment{rank, std::exchange(leads, false), settings}));
        members_.push_back({size.NameOf(rank), std::move(child), channel});
      }
    }
  }

  std::string Run() {
    while (true) {
      const TeamMessage local = Collect(/*with_partner=*/false);
      if (partner_ != nullptr) partner_->channel.Send(Encode(local));
      const TeamMessage all = Collect(/*with_partner=*/true);
      if (all.kind == Kind::kDone) {
        ReapAll();
        return local.parts.front();
      }
      const std::string answer = Encode(all.parts);
      for (Member& member : members_) {
        member.said.pop_front();
        if (member.child) member.channel->Send(answer);
      }
    }
  }

 private:
  // Waits for a message from each member, and joins them in rank order.
  TeamMessage Collect(bool with_partner) {
    const auto wanted = [&](const Member& member) {
      return with_partner || member.child;
    };
    while (true) {
      std::vector<int> fds;
      bool complete = true;
      for (Member& member : members_) {
        Listen(member);
        if (!member.done()) fds.push_back(member.channel->fd());
        if (wanted(member) && member.said.empty()) complete = false;
      }
      if (Now() >= next_beat_) Beat();
      if (complete) break;
      AwaitInput(fds, next_beat_ - Now());
    }
    TeamMessage joined;
    for (const Member& member : members_) {
      if (!wanted(member)) continue;
      const auto& [kind, parts] = member.said.front();
      RequireWellFormed(joined.parts.empty() || joined.kind == kind);
      joined.kind = kind;
      joined.parts.insert(joined.parts.end(), parts.begin(), parts.end());
    }
    return joined;
  }

  void Beat() {
    next_beat_ = Now() + kBeatSeconds;
    if (partner_ != nullptr) partner_->channel.Send(Encode(TeamMessage{}));
    for (Member& member : members_) {
      if (member.done() || (member.child && !member.child->IsStopped())) {
        member.missed_beats = 0;
      } else if (++member.missed_beats > kMostMissedBeats) {
        throw std::runtime_error(
            Cat(member.name, " has been ", member.child ? "stopped" : "silent",
                " for ", kMostMissedBeats, " s, which is the fixed limit"));
      }
    }
  }

  void ReapAll() {
    for (Member& member : members_) {
      if (!member.child) continue;
      if (const auto fate = member.child->Reap(kExitSeconds)) {
        throw std::runtime_error(Cat(member.name, " ", *fate));
      }
    }
  }

  Partner* partner_;
  std::vector<Member> members_;
  double next_beat_ = 0;
};

}  // namespace

std::string TeamSize::NameOf(size_t rank) const {
  return rank < prefill ? Cat("prefill rank ", rank)
                        : Cat("decode rank ", rank - prefill);
}

std::string RunTeam(std::string_view program, const std::string& settings,
                    TeamSize size, std::optional<Partner> partner) {
  try {
    return Hub(program, settings, size, partner ? &*partner : nullptr).Run();
  } catch (const std::exception& error) {
    if (partner) partner->channel.Send(Encode(FailureMessage(error)));
    throw;
  }
}

}  // namespace kvf::cli
