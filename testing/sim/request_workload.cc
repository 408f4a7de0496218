#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <utility>

#include "testing/sim/request_bytes.h"
#include "testing/sim/workload.h"

namespace kvf::sim {
namespace {

constexpr Duration kLongestStagger = milliseconds(8);
// A deadline that leaves time to hear of a longer one, and no more.
constexpr Duration kShortLease = milliseconds(600);

class Request final : public Workload {
 public:
  Request(Cluster& cluster, RequestPlan plan)
      : cluster_(cluster),
        schedule_(cluster.world().schedule),
        plan_(std::move(plan)),
        id_(absl::StrCat("request ", plan_.slot)),
        tokens_(schedule_.Below(kRequestTokens + 1)),
        prefix_(schedule_.OneIn(4) ? schedule_.Below(tokens_ + 1) : 0),
        aux_(schedule_.OneIn(6) ? 2000 : schedule_.Below(3),
             static_cast<char>('a' + plan_.slot)) {
    // A fleet's long peer_timeout resends lost news too late for a short lease.
    if (must_succeed() && !plan_.in_rollout && plan_.rivals.empty() &&
        !cluster.world().fleet && cluster.world().weather.all_resume &&
        schedule_.OneIn(4))
      lease_ = static_cast<Lease>(1 + schedule_.Below(3));
    // A sender knows only of the rivals that have asked before it is done.
    const Duration rivals_lead =
        plan_.rivals.empty() ? Duration() : milliseconds(400);
    for (const size_t rank : plan_.senders) {
      peers_.push_back(cluster.rank(rank).shape().address);
      AddParty(rank, Role::kSender, plan_.delay + rivals_lead);
    }
    const Duration ticket_delay =
        plan_.ticketed ? kLongestStagger + schedule_.UpTo(milliseconds(30))
                       : Duration();
    for (const size_t rank : plan_.receivers)
      AddParty(rank, Role::kReceiver, plan_.delay + ticket_delay);
    for (const size_t rank : plan_.rivals)
      AddParty(rank, Role::kRival, plan_.delay);
  }

  void CheckAtRest() override {
    if (ShardsMayMeetRelease()) return CheckRefusals();
    if (plan_.in_rollout) return CheckRollout();
    for (const Party& party : parties_) {
      if (party.node == nullptr || party.node->life().dead) continue;
      schedule_.Require(party.outcome.has_value(), "promise 5: ", id_,
                        " has no outcome");
      if (!party.outcome || !must_succeed() || !plan_.rivals.empty()) continue;
      schedule_.Require(
          party.outcome->ok(), "promise 6: ", id_,
          " failed with no fault of its own: ", party.outcome->message());
    }
    if (!plan_.rivals.empty()) CheckRivalry();
  }

 private:
  enum class Role : uint8_t { kSender, kReceiver, kRival };

  // Who keeps the other side from failing at the end of a short lease.
  enum class Lease : uint8_t { kNone, kBySender, kByReceiver, kBeforeReceive };

  struct Party {
    Role role;
    size_t rank;
    bool sends = role == Role::kSender;
    Node* node = nullptr;
    Session* session = nullptr;
    std::vector<int64_t> blocks;
    bool came_during_drain = false;
    Time deadline;
    std::optional<absl::Status> outcome;
    std::vector<bool> landed_at_end;
  };
  using Byte = RequestByte;

  bool must_succeed() const { return plan_.healthy && !plan_.disturbed; }
  bool Disturbs(uint64_t one_in) {
    return plan_.disturbed && schedule_.OneIn(one_in);
  }

  void AddParty(size_t rank, Role role, Duration delay) {
    Party& party = parties_.emplace_back(Party{role, rank});
    if (Disturbs(12)) return;
    schedule_.After(delay + schedule_.UpTo(kLongestStagger), [this, &party,
                                                              rank] {
      party.node = &cluster_.rank(rank);
      if (Disturbs(12))
        party.node->Post([this, &party] {
          party.node->transceiver().Cancel(id_, Error(KVF_CANCELLED, "early"));
        });
      if (!party.sends && lease_ == Lease::kBeforeReceive)
        return RenewThenStart(party);
      const bool withdraws = !party.sends && Disturbs(12);
      party.node->Post([this, &party, withdraws] {
        if (withdraws)
          party.node->transceiver().CancelRemoteSend(
              id_, peers_, Error(KVF_CANCELLED, "left"));
        Start(party);
      });
    });
  }

  void RenewThenStart(Party& party) {
    schedule_.After(kShortLease / 4, [this, &party] {
      party.node->Post([this, &party] {
        NoteExtension(party, schedule_.now() + kPatience);
        party.node->transceiver().ExtendRemoteSend(id_, peers_, kPatience);
      });
    });
    schedule_.After(kShortLease * 3 / 2, [this, &party] {
      party.node->Post([this, &party] { Start(party); });
    });
  }

  // The other side counts the time from when it hears, which may be as late as
  // the end of this side's wait.
  void NoteExtension(const Party& party, Time deadline) {
    Time& allowed = extended_to_[party.sends ? 0 : 1];
    allowed = std::max(allowed, deadline + (deadline - schedule_.now()) +
                                    cluster_.world().peer_timeout);
  }

  void Extend(Party& party, Session& session, Duration more) {
    NoteExtension(party, std::max(party.deadline += more,
                                  extended_to_[party.sends ? 1 : 0]));
    session.Extend(party.deadline);
  }

  template <typename Visit>
  void ForEachByte(const Party& party, Range tokens, Visit visit) const {
    ForEachRequestByte(party.node->shape(), party.blocks, plan_.slot, tokens_,
                       tokens, visit);
  }

  void Start(Party& party) {
    Node& node = *party.node;
    party.came_during_drain = node.draining();
    began_ = std::min(began_, schedule_.now());
    party.blocks = ShuffledBlocks(schedule_, node.shape(), plan_.slot);
    const kvf_blocks list{.ids = party.blocks.data(),
                          .count = party.blocks.size(),
                          .first_token = party.sends ? 0 : prefix_};
    party.deadline =
        schedule_.now() + (Disturbs(6)      ? schedule_.UpTo(milliseconds(20))
                           : must_succeed() ? kPatience
                                            : milliseconds(150));
    const bool renews = party.sends == (lease_ == Lease::kBySender);
    if (lease_ != Lease::kNone && !renews)
      party.deadline = schedule_.now() + kShortLease;
    SessionSpec spec{
        id_,
        {node.cache(),
         node.cache()->MakeTables({&list, 1}, tokens_, !party.sends).value()},
        tokens_,
        party.deadline,
        [this, &party](const Outcome& outcome) { Finish(party, outcome); }};
    party.sends ? Send(party, std::move(spec))
                : Receive(party, std::move(spec));

    if (Disturbs(3))
      Later(party, milliseconds(15), [](Session& session) {
        session.Cancel(Error(KVF_CANCELLED, "user"));
      });
    if (lease_ == Lease::kNone ? schedule_.OneIn(8) : renews) {
      Later(party, milliseconds(15), [this, &party](Session& session) {
        Extend(party, session, milliseconds(50));
      });
    }
  }

  void Receive(Party& party, SessionSpec spec) {
    Shadow& shadow = party.node->shadow();
    ForEachByte(party, {prefix_, tokens_},
                [&](const Byte& byte) { shadow.Expect(byte.at, byte.value); });
    const auto on_layers = [this, &party,
                            &shadow](std::span<const uint32_t> layers) {
      ForEachByte(party, {prefix_, tokens_}, [&](const Byte& byte) {
        schedule_.Require(std::ranges::count(layers, byte.layer) == 0 ||
                              shadow.landed(byte.at),
                          "a layer was announced before it had landed");
      });
    };
    std::vector<Incarnation> offered_by;
    for (const Party& other : parties_) {
      if (!plan_.ticketed || !other.sends) continue;
      offered_by.push_back(
          other.node ? other.node->engine().identity().info.incarnation : 0);
    }
    party.session = party.node->transceiver().Receive({std::move(spec), peers_,
                                                       party.node->MaybeFence(),
                                                       on_layers, offered_by});
  }

  // Each slice's bytes are offered only with it, so an early read is caught.
  void Send(Party& party, SessionSpec spec) {
    const SendSpec options{
        .low_priority = schedule_.OneIn(8),
        .bytes_per_second = schedule_.OneIn(8) ? uint64_t{200'000} : 0};
    const bool blocks_come_late = schedule_.OneIn(3);
    if (blocks_come_late) spec.blocks = {party.node->cache(), {}};
    party.session = party.node->transceiver().Send(
        {std::move(spec), options.low_priority, options.bytes_per_second},
        std::nullopt);
    std::deque<Slice> slices;
    const uint64_t cut = schedule_.OneIn(2) ? schedule_.Below(tokens_ + 1) : 0;
    for (const Range layers : schedule_.OneIn(2)
                                  ? std::vector<Range>{{0, 1}, {1, 2}}
                                  : std::vector<Range>{{0, 2}}) {
      for (const Range tokens : {Range{0, cut}, Range{cut, tokens_}}) {
        if (!tokens.empty() && !Disturbs(12))
          slices.push_back({layers, tokens, nullptr, false});
        if (!slices.empty() && Disturbs(24)) slices.push_back(slices.back());
      }
    }
    if (slices.empty() || schedule_.OneIn(4)) slices.push_back({{}, {}});
    slices.back().last = true;
    slices.back().aux = aux_;
    for (Slice& slice : slices) {
      if (blocks_come_late) slice.blocks = BlocksOf(party, slice.tokens);
    }
    if (lease_ == Lease::kNone) return Feed(party, std::move(slices));
    schedule_.After(kShortLease * 3 / 2,
                    [this, &party, slices = std::move(slices)]() mutable {
                      Feed(party, std::move(slices));
                    });
  }

  // No more than these tokens need.
  SessionBlocks BlocksOf(const Party& party, Range tokens) const {
    const RankShape& shape = party.node->shape();
    const uint64_t size = shape.block_tokens;
    const uint64_t first = shape.SlotOf(tokens.begin, tokens_) / size;
    const kvf_blocks list{
        .ids = party.blocks.data() + first,
        .count = (shape.SlotOf(tokens.end, tokens_) + size - 1) / size - first,
        .first_block = first};
    const auto& cache = party.node->cache();
    return {cache, cache->MakeSliceTables({&list, 1}, tokens_, tokens).value()};
  }

  void Feed(Party& party, std::deque<Slice> slices) {
    if (slices.empty()) return;
    Later(party, milliseconds(2),
          [this, &party, slices = std::move(slices)](Session& session) mutable {
            Slice slice = std::move(slices.front());
            slices.pop_front();
            ForEachByte(party, slice.tokens, [&](const Byte& byte) {
              if (slice.layers.Contains(byte.layer))
                party.node->shadow().Offer(byte.at, byte.value);
            });
            slice.ready = party.node->MaybeFence();
            static_cast<SendSession&>(session).AddSlice(std::move(slice));
            Feed(party, std::move(slices));
          });
  }

  void Later(Party& party, Duration within,
             absl::AnyInvocable<void(Session&)> action) {
    schedule_.After(
        schedule_.UpTo(within), [&party, action = std::move(action)]() mutable {
          party.node->Post([&party, action = std::move(action)]() mutable {
            if (!party.outcome) action(*party.session);
          });
        });
  }

  void Finish(Party& party, const Outcome& outcome) {
    Shadow& shadow = party.node->shadow();
    schedule_.Require(!party.outcome, "promise 5: ", id_, " has two outcomes");
    schedule_.Require(
        schedule_.now() <=
            party.node->LatestOutcome(
                std::max(party.deadline, extended_to_[party.sends ? 1 : 0])),
        "promise 5: ", id_, " outlived its deadline");
    schedule_.Require(!party.came_during_drain || !outcome.status.ok(), id_,
                      " was taken on by a rank that was draining");
    party.outcome = outcome.status;
    ++cluster_.outcomes()[CodeOf(outcome.status)];
    if (!party.sends)
      ForEachByte(party, {prefix_, tokens_}, [&](const Byte& byte) {
        party.landed_at_end.push_back(shadow.landed(byte.at));
      });
    if (outcome.status.ok() && party.sends && plan_.rivals.empty())
      CheckDelivered(party);
    if (outcome.status.ok() && !party.sends) {
      schedule_.Require(std::ranges::count(party.landed_at_end, false) == 0,
                        "promise 1: ", id_, " succeeded with bytes missing");
      schedule_.Require(
          outcome.bytes == party.landed_at_end.size() && outcome.aux == aux_,
          id_, " has the wrong byte count or aux");
    }
    ForEachByte(party, {0, tokens_},
                [&](const Byte& byte) { shadow.Reclaim(byte.at); });
  }

  // What only this sender holds must have landed on every receiver that wants
  // it.
  void CheckDelivered(const Party& sender) {
    const RankShape& from = sender.node->shape();
    for (const Party& party : parties_) {
      if (party.sends || from.replicated) continue;
      schedule_.Require(party.session != nullptr || party.outcome,
                        "promise 1: ", id_,
                        " was sent before every receiver had asked");
      if (party.blocks.empty()) continue;
      size_t index = 0;
      ForEachByte(party, {prefix_, tokens_}, [&](const Byte& byte) {
        const bool landed = party.outcome
                                ? party.landed_at_end[index++]
                                : party.node->shadow().landed(byte.at);
        schedule_.Require(landed || !from.layers().Contains(byte.layer) ||
                              !from.heads().Contains(byte.head) ||
                              !from.Holds(byte.token, tokens_),
                          "promise 1: ", id_,
                          " was reported sent before it had landed");
      });
    }
  }

  // A rank may have dealt with any life of another.
  bool ShardsMayMeetRelease() const {
    for (const Party& party : parties_) {
      const std::string& address = cluster_.rank(party.rank).shape().address;
      for (const auto& life : cluster_.lives()) {
        const auto is_refused = [&](const Party& other) {
          return other.sends != party.sends &&
                 CannotMeet(*life, cluster_.rank(other.rank));
        };
        if (life->shape().address == address &&
            std::ranges::any_of(parties_, is_refused))
          return true;
      }
    }
    return false;
  }

  void CheckRefusals() {
    for (const Party& party : parties_) {
      if (party.node == nullptr || party.node->life().dead) continue;
      schedule_.Require(party.outcome.has_value(), "promise 5: ", id_,
                        " has no outcome");
      if (!party.outcome || !must_succeed() || plan_.in_rollout ||
          !plan_.rivals.empty())
        continue;
      for (const Party& other : parties_) {
        schedule_.Require(
            other.sends == party.sends ||
                !CannotMeet(*party.node, *other.node) ||
                CodeOf(*party.outcome) == KVF_UNSUPPORTED,
            id_, " was not refused between a shard and the first release: ",
            party.outcome->message());
      }
    }
  }

  void CheckRollout() {
    bool all_live = true;
    // Whether each party that is let down has some way to know of it.
    bool knowable = true;
    for (const Party& party : parties_) {
      Node& node = *party.node;
      // The receivers may have dealt with the life before.
      const bool latecomer = party.sends && node.born() >= began_;
      all_live &= !party.came_during_drain && !node.closed() && !latecomer;
      knowable &= party.sends
                      ? !latecomer && (plan_.ticketed || !node.life().dead)
                      : !node.closed();
    }
    for (const Party& party : parties_) {
      schedule_.Require(party.outcome.has_value(), "promise 5: ", id_,
                        " has no outcome");
      if (!party.outcome || party.outcome->ok()) continue;
      const std::string_view cause = party.outcome->message();
      schedule_.Require(!all_live, "a drain cost ", id_, ": ", cause);
      schedule_.Require(IsRetryable(*party.outcome), "a rollout made ", id_,
                        " fail for good: ", cause);
      schedule_.Require(
          !knowable || CodeOf(*party.outcome) != KVF_DEADLINE_EXCEEDED, id_,
          " was left to wait for a rank that had gone: ", cause);
    }
  }

  bool AllSucceeded(Role role) const {
    return std::ranges::all_of(parties_, [role](const Party& party) {
      return party.role != role || (party.outcome && party.outcome->ok());
    });
  }

  void CheckRivalry() {
    const bool one_is_whole =
        AllSucceeded(Role::kReceiver) || AllSucceeded(Role::kRival);
    const bool sent = AllSucceeded(Role::kSender);
    schedule_.Require(one_is_whole || !sent, "promise 1: ", id_,
                      " was reported sent, and neither group is whole");
    const auto named = [this](const Group& group) {
      return !cluster_.rank(group[0]).shape().instance.empty();
    };
    schedule_.Require(sent || plan_.senders.size() > 1 ||
                          !named(plan_.receivers) || !named(plan_.rivals),
                      "promise 6: a group with another name made ", id_,
                      " fail");
  }

  Cluster& cluster_;
  Schedule& schedule_;
  RequestPlan plan_;
  std::string id_;
  uint64_t tokens_;
  uint64_t prefix_;
  std::string aux_;
  std::vector<std::string> peers_;
  Time began_ = kNever;
  Lease lease_ = Lease::kNone;
  // How far the senders, and the receivers, may have moved the other side.
  std::array<Time, 2> extended_to_{};
  std::deque<Party> parties_;
};

}  // namespace

std::unique_ptr<Workload> StartRequest(Cluster& cluster, RequestPlan plan) {
  return std::make_unique<Request>(cluster, std::move(plan));
}

}  // namespace kvf::sim
