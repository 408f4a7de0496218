#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "testing/sim/request_bytes.h"
#include "testing/sim/workload.h"

namespace kvf::sim {
namespace {

// What fan-outs and offers have in common: one group gives, and others take.
class Sharing : public Workload {
 protected:
  struct Party {
    Node* node = nullptr;
    Session* session = nullptr;
    std::vector<int64_t> blocks;
    uint64_t tokens = 0;
    Time deadline;
    std::optional<Outcome> outcome;
  };

  Sharing(Cluster& cluster, SharingPlan plan)
      : cluster_(cluster),
        schedule_(cluster.world().schedule),
        plan_(std::move(plan)),
        id_(absl::StrCat("shared ", plan_.slot)),
        tokens_(1 + schedule_.Below(kRequestTokens)) {
    for (const size_t rank : plan_.givers)
      peers_.push_back(cluster.rank(rank).shape().address);
  }

  // A storm may fail the work of its own ranks, but no other.
  bool IsSound(const Group& group) const {
    return std::ranges::all_of(group, [this](size_t rank) {
      return std::ranges::count(plan_.stormy, rank) == 0;
    });
  }
  bool CanMeet(const Group& takers, std::optional<Feature> needed) const {
    for (const size_t giver : plan_.givers) {
      for (const size_t taker : takers) {
        Node &one = cluster_.rank(giver), &other = cluster_.rank(taker);
        if (CannotMeet(one, other) ||
            (needed && !HaveFeature(one, other, *needed)))
          return false;
      }
    }
    return true;
  }

  void OnRank(size_t rank, Duration delay, Party& party, Task task) {
    schedule_.After(delay,
                    [this, rank, &party, task = std::move(task)]() mutable {
                      party.node = &cluster_.rank(rank);
                      party.node->Post(std::move(task));
                    });
  }
  void Later(Party& party, Duration delay,
             std::function<void(Session&)> action) {
    schedule_.After(delay, [&party, action = std::move(action)] {
      party.node->Post([&party, action] {
        if (!party.outcome) action(*party.session);
      });
    });
  }

  template <typename Visit>
  void ForEachByte(const Party& party, Visit visit) const {
    ForEachRequestByte(party.node->shape(), party.blocks, plan_.slot,
                       party.tokens, {0, party.tokens}, visit);
  }

  SessionSpec Describe(Party& party, uint64_t tokens, Duration timeout,
                       bool takes) {
    party.tokens = tokens;
    party.blocks = ShuffledBlocks(schedule_, party.node->shape(), plan_.slot);
    party.deadline = schedule_.now() + timeout;
    Shadow& shadow = party.node->shadow();
    ForEachByte(party, [&](const RequestByte& byte) {
      takes ? shadow.Expect(byte.at, byte.value)
            : shadow.Offer(byte.at, byte.value);
    });
    const kvf_blocks list{.ids = party.blocks.data(),
                          .count = party.blocks.size()};
    const auto& cache = party.node->cache();
    return {id_,
            {cache, cache->MakeTables({&list, 1}, tokens, takes).value()},
            tokens,
            party.deadline,
            [this, &party, takes](Outcome outcome) {
              Finish(party, takes, std::move(outcome));
            }};
  }

  void Take(Party& party, uint64_t tokens, bool pulls, bool quits) {
    ReceiveSpec spec{Describe(party, tokens, kPatience, true), peers_,
                     party.node->MaybeFence()};
    spec.pulls = pulls;
    party.session = party.node->transceiver().Receive(std::move(spec));
    if (!quits) return;
    Later(
        party, schedule_.UpTo(milliseconds(schedule_.OneIn(2) ? 0 : 15)),
        [](Session& session) { session.Cancel(Error(KVF_CANCELLED, "user")); });
  }

  void CheckEnded(const Party& party) {
    schedule_.Require(
        party.node == nullptr || party.node->life().dead || party.outcome,
        "promise 5: ", id_, " has no outcome");
  }

  Cluster& cluster_;
  Schedule& schedule_;
  const SharingPlan plan_;
  const std::string id_;
  const uint64_t tokens_;
  std::vector<std::string> peers_;
  std::deque<Party> givers_;

 private:
  void Finish(Party& party, bool takes, Outcome outcome) {
    schedule_.Require(!party.outcome, "promise 5: ", id_, " has two outcomes");
    schedule_.Require(
        schedule_.now() <= party.node->LatestOutcome(party.deadline),
        "promise 5: ", id_, " outlived its deadline");
    ++cluster_.outcomes()[CodeOf(outcome.status)];
    Shadow& shadow = party.node->shadow();
    ForEachByte(party, [&](const RequestByte& byte) {
      schedule_.Require(
          !takes || !outcome.status.ok() || shadow.landed(byte.at),
          "promise 1: ", id_, " succeeded with bytes missing");
      shadow.Reclaim(byte.at);
    });
    party.outcome = std::move(outcome);
  }
};

class FanOut final : public Sharing {
 public:
  FanOut(Cluster& cluster, SharingPlan plan)
      : Sharing(cluster, std::move(plan)) {
    const Duration send_delay = schedule_.UpTo(milliseconds(40));
    for (const size_t rank : plan_.givers) {
      Party& party = givers_.emplace_back();
      OnRank(rank, send_delay + schedule_.UpTo(milliseconds(8)), party,
             [this, &party] { Send(party); });
    }
    for (const Group& ranks : plan_.takers) {
      Takers& group = groups_.emplace_back(ranks, schedule_.OneIn(4));
      const Duration delay = schedule_.UpTo(milliseconds(40));
      for (const size_t rank : ranks) {
        Party& party = group.parties.emplace_back();
        const bool quits = group.quits && rank == ranks.back();
        OnRank(rank, delay + schedule_.UpTo(milliseconds(8)), party,
               [this, &party, quits] { Take(party, tokens_, false, quits); });
      }
    }
  }

  void CheckAtRest() override {
    for (const Party& giver : givers_) CheckEnded(giver);
    for (const Takers& group : groups_) {
      for (const Party& party : group.parties) CheckEnded(party);
      if (MustSucceed(group)) CheckSuccess(group);
    }
    for (const Party& giver : givers_) {
      if (!giver.outcome) continue;
      const std::vector<DeliveryOutcome>& deliveries =
          giver.outcome->deliveries;
      const auto served = std::ranges::count_if(
          deliveries,
          [](const DeliveryOutcome& one) { return one.status.ok(); });
      schedule_.Require(
          deliveries.size() == groups_.size() &&
              giver.outcome->status.ok() == (served == std::ssize(groups_)),
          id_, " has an outcome that its deliveries do not bear out");
      schedule_.Require(
          served >= std::ranges::count_if(groups_,
                                          [this](const Takers& group) {
                                            return MustSucceed(group);
                                          }),
          "promise 6: ", id_, " did not report a sound group as served: ",
          giver.outcome->status.message());
    }
  }

 private:
  struct Takers {
    Group ranks;
    bool quits = false;
    std::deque<Party> parties;
  };

  void Send(Party& party) {
    SendSpec spec{Describe(party, tokens_, kPatience, false)};
    spec.receivers = groups_.size();
    party.session = party.node->transceiver().Send(
        std::move(spec), Slice{.ready = party.node->MaybeFence()});
  }

  bool MustSucceed(const Takers& group) const {
    const auto is_mistaken_for = [&](const Takers& other) {
      const auto unnamed = [this](const Takers& one) {
        return cluster_.rank(one.ranks[0]).shape().instance.empty();
      };
      return &other != &group && other.ranks.size() == group.ranks.size() &&
             group.ranks.size() > 1 && (unnamed(group) || unnamed(other));
    };
    return !group.quits && IsSound(plan_.givers) && IsSound(group.ranks) &&
           CanMeet(group.ranks, std::nullopt) &&
           std::ranges::none_of(groups_, is_mistaken_for);
  }

  void CheckSuccess(const Takers& group) {
    for (const Party& party : group.parties) {
      if (!party.outcome) continue;
      schedule_.Require(party.outcome->status.ok(), "promise 6: a group of ",
                        id_, " failed with no fault of its own: ",
                        party.outcome->status.message());
    }
  }

  std::deque<Takers> groups_;
};

class Offers final : public Sharing {
 public:
  Offers(Cluster& cluster, SharingPlan plan)
      : Sharing(cluster, std::move(plan)), ends_early_(schedule_.OneIn(2)) {
    for (const size_t rank : plan_.givers) {
      Party& party = givers_.emplace_back();
      OnRank(rank, {}, party, [this, &party] { Offer(party); });
    }
    for (const Group& group : plan_.takers) {
      for (const size_t rank : group) AddPull(rank, schedule_.Below(3));
    }
  }

  void CheckAtRest() override {
    for (const Party& giver : givers_) CheckEnded(giver);
    for (const Pull& pull : pulls_) {
      CheckEnded(pull.party);
      if (!pull.party.outcome || pull.quits || !IsSound(plan_.givers) ||
          !IsSound({pull.rank}))
        continue;
      const absl::Status& status = pull.party.outcome->status;
      const kvf_code code = CodeOf(status);
      // A later write may show that the pull's was given up before its cause
      // comes.
      const bool withdrawn =
          ends_early_ && (code == KVF_NOT_GRANTED || code == KVF_CANCELLED);
      const bool refused =
          code == KVF_UNSUPPORTED && !CanMeet({pull.rank}, Feature::kOffers);
      schedule_.Require(status.ok() || withdrawn || refused,
                        "promise 6: a pull of ", id_,
                        " failed with no fault of its own: ", status.message());
    }
  }

 private:
  struct Pull {
    size_t rank = 0;
    bool quits = false;
    Party party;
  };

  void Offer(Party& party) {
    const Duration life =
        ends_early_ ? schedule_.UpTo(milliseconds(40)) : 4 * kPatience;
    const bool expires = schedule_.OneIn(3);
    party.session = party.node->transceiver().StartOffer(
        {Describe(party, tokens_, expires ? life : 5 * kPatience, false)},
        {.ready = party.node->MaybeFence()});
    if (expires) return;
    Later(party, life, [this, &party](Session& offer) {
      party.deadline = schedule_.now();  // It may wait only for its own copies.
      offer.Cancel(absl::OkStatus());
    });
  }

  // A rank's pulls use the same blocks, so each begins once the last has ended.
  void AddPull(size_t rank, uint64_t repeats) {
    Pull& pull = pulls_.emplace_back(rank, schedule_.OneIn(6));
    const bool contiguous =
        cluster_.rank(plan_.givers[0]).shape().cp_interleave ==
        KVF_CP_CONTIGUOUS;
    const uint64_t tokens = contiguous || schedule_.OneIn(2)
                                ? tokens_
                                : 1 + schedule_.Below(tokens_);
    OnRank(rank, milliseconds(1) + schedule_.UpTo(milliseconds(20)), pull.party,
           [this, &pull, tokens, repeats] {
             Take(pull.party, tokens, true, pull.quits);
             if (repeats > 0) RepeatAfter(pull, repeats);
           });
  }

  void RepeatAfter(Pull& pull, uint64_t repeats) {
    schedule_.After(milliseconds(30), [this, &pull, repeats] {
      if (pull.party.outcome) AddPull(pull.rank, repeats - 1);
    });
  }

  const bool ends_early_;
  std::deque<Pull> pulls_;
};

}  // namespace

std::unique_ptr<Workload> StartFanOut(Cluster& cluster, SharingPlan plan) {
  return std::make_unique<FanOut>(cluster, std::move(plan));
}

std::unique_ptr<Workload> StartOffers(Cluster& cluster, SharingPlan plan) {
  return std::make_unique<Offers>(cluster, std::move(plan));
}

}  // namespace kvf::sim
