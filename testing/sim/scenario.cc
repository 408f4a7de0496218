#include "testing/sim/scenario.h"

#include <algorithm>
#include <utility>

namespace kvf::sim {
namespace {

using std::chrono::seconds;

constexpr Duration kStormLength = milliseconds(500);
constexpr size_t kLongestRewrite = 768;
constexpr size_t kFloodBytes = 4096;  // Two windows of chunks, at the least.
constexpr uint64_t kMostFloods = 3;   // For each victim.
constexpr uint64_t kLargestFleet = 24;

}  // namespace

Scenario::Scenario(Cluster& cluster, bool all_stormy)
    : cluster_(cluster), world_(cluster.world()), schedule_(world_.schedule) {
  world_.fleet ? PlanFleet() : PlanSmallWorld(all_stormy);
  if (!world_.secrets.empty() && schedule_.OneIn(2)) PlanRotation();
}

void Scenario::CheckAtRest() {
  for (const auto& workload : workloads_) workload->CheckAtRest();
  for (const auto& node : cluster_.lives())
    node->CheckAtRest(world_.weather.stormy || world_.weather.rough_links ||
                      rolls_out_);
}

void Scenario::PlanSmallWorld(bool all_stormy) {
  for (uint64_t groups = 2 + schedule_.Below(2); groups > 0; --groups)
    cluster_.AddGroup(1 + schedule_.Below(2), 12 * kFloodBytes);
  // An exit leaves tags in quarantine, which narrow ones could not spare.
  rolls_out_ = !world_.weather.stormy && world_.weather.tag_bits >= 32 &&
               schedule_.OneIn(3);
  if (rolls_out_) return StartRollout();
  if (world_.weather.stormy) {
    all_stormy |= world_.weather.strays_match() || schedule_.OneIn(4);
    for (const size_t rank : AnyOf(cluster_.groups()))
      cluster_.rank(rank).life().stormy = true;
    for (size_t rank = 0; rank < cluster_.ranks(); ++rank)
      cluster_.rank(rank).life().stormy |= all_stormy;
  }
  StartStorm();
  if (world_.weather.rough_links) RoughenLinks();
  if (world_.weather.stormy && !world_.weather.strays_match())
    schedule_.After(kStormLength, [this] { Heal(); });
}

void Scenario::PlanFleet() {
  const uint64_t victims = 4 + schedule_.Below(kLargestFleet - 3);
  cluster_.AddGroup(1, (victims + 1) * kMostFloods * kFloodBytes);
  cluster_.AddGroup(1 + schedule_.Below(2));
  std::vector<std::vector<size_t>> waves(1 + schedule_.Below(3));
  for (uint64_t victim = 0; victim < victims; ++victim) {
    waves[victim % waves.size()].push_back(cluster_.ranks());
    cluster_.AddGroup(1);
  }
  // By the next wave, the last one's buffers are in quarantine.
  Duration delay{};
  for (const std::vector<size_t>& wave : waves) {
    schedule_.After(delay, [this, wave] {
      Besiege({cluster_.groups()[0], cluster_.groups()[1]}, wave);
    });
    delay += 4 * world_.peer_timeout;
  }
}

// Each step reaches every rank before the next begins. What was signed with the
// old secret has arrived by the time that it is retired.
void Scenario::PlanRotation() {
  const std::string old = world_.secrets.front();
  const bool calm = !world_.weather.stormy && !world_.weather.rough_links;
  const Duration start = schedule_.UpTo(milliseconds(10));
  using Step = std::pair<Duration, std::vector<std::string>>;
  for (const auto& [delay, secrets] :
       {Step(start, {old, "another"}),
        Step(start + milliseconds(6), {"another", old}),
        Step(start + milliseconds(calm ? 30 : 2000), {"another"})}) {
    schedule_.After(delay, [this, secrets] {
      world_.secrets = secrets;
      for (size_t rank = 0; rank < cluster_.ranks(); ++rank) {
        schedule_.After(schedule_.UpTo(milliseconds(5)),
                        [&node = cluster_.rank(rank), secrets] {
                          if (!node.life().dead)
                            node.engine().SetSecrets(secrets);
                        });
      }
    });
  }
}

void Scenario::StartRollout() {
  const std::vector<Group>& groups = cluster_.groups();
  for (uint64_t requests = 2 + schedule_.Below(5); requests > 0; --requests) {
    const size_t from = schedule_.OneIn(4) ? 1 : 0;
    workloads_.push_back(StartRequest(
        cluster_,
        {.senders = groups[from],
         .receivers =
             groups[from == 1 ? 0 : 1 + schedule_.Below(groups.size() - 1)],
         .slot = slots_used_++,
         .delay = schedule_.UpTo(milliseconds(schedule_.OneIn(3) ? 200 : 20)),
         .healthy = true,
         .ticketed = schedule_.OneIn(2),
         .in_rollout = true}));
  }
  for (size_t rank = 0; rank < cluster_.ranks(); ++rank) {
    if (schedule_.OneIn(2)) continue;
    schedule_.After(schedule_.UpTo(milliseconds(60)), [this, rank] {
      Replace(rank, schedule_.OneIn(4) ? schedule_.UpTo(milliseconds(10))
                                       : seconds(60));
    });
  }
}

void Scenario::Replace(size_t rank, Duration patience) {
  Node& node = cluster_.rank(rank);
  node.Retire(patience, [this, rank, &node] {
    if (schedule_.OneIn(2)) node.plane().Reset();
    cluster_.Restart(rank);
  });
}

void Scenario::StartStorm() {
  for (uint64_t requests = 1 + schedule_.Below(4); requests > 0; --requests) {
    std::vector<Group> groups = cluster_.groups();
    for (size_t i = groups.size(); i > 1; --i)
      std::swap(groups[i - 1], groups[schedule_.Below(i)]);
    const bool healthy = IsHealthy(groups[0]) && IsHealthy(groups[1]);
    const bool late = world_.weather.stormy && schedule_.OneIn(3);
    const bool rivalry =
        !world_.weather.stormy && groups.size() > 2 && schedule_.OneIn(4);
    workloads_.push_back(StartRequest(
        cluster_, {.senders = groups[0],
                   .receivers = groups[1],
                   .rivals = rivalry ? groups[2] : Group(),
                   .slot = slots_used_++,
                   .delay = schedule_.UpTo(milliseconds(late ? 300 : 10)),
                   .healthy = healthy,
                   .disturbed = !rivalry && schedule_.OneIn(3),
                   .ticketed = !rivalry && schedule_.OneIn(4)}));
  }
  if (schedule_.OneIn(2)) {
    const size_t from = schedule_.Below(cluster_.ranks());
    const size_t to = schedule_.Below(cluster_.ranks());
    const bool healthy = IsHealthy({from, to});
    workloads_.push_back(StartRewrites(
        cluster_,
        {.from = from,
         .to = to,
         .bytes = schedule_.OneIn(2) ? kLongestRewrite
                                     : 1 + schedule_.Below(kLongestRewrite),
         .timeout = healthy ? kPatience : milliseconds(150),
         .healthy = healthy,
         .disturbed = true}));
  }
  if (schedule_.OneIn(4)) {
    const size_t from = schedule_.Below(cluster_.ranks());
    const size_t to = schedule_.Below(cluster_.ranks());
    const bool healthy = IsHealthy({from, to});
    workloads_.push_back(StartMessages(
        cluster_,
        {from, to, healthy ? kPatience : milliseconds(150), healthy}));
  }
  if (schedule_.OneIn(3)) {
    const size_t owner = schedule_.Below(cluster_.ranks());
    const size_t reader = schedule_.Below(cluster_.ranks());
    const bool healthy = IsHealthy({owner, reader});
    workloads_.push_back(StartReads(
        cluster_, {owner, reader, 2 * kLongestRewrite,
                   healthy ? kPatience : milliseconds(150), healthy}));
  }
  if (cluster_.groups().size() > 2 && schedule_.OneIn(2))
    workloads_.push_back(StartFanOut(cluster_, PlanSharing()));
  if (schedule_.OneIn(4))
    workloads_.push_back(StartOffers(cluster_, PlanSharing()));
  for (size_t rank = 0; rank < cluster_.ranks(); ++rank) {
    if (!cluster_.rank(rank).life().stormy) continue;
    while (schedule_.OneIn(3)) {
      schedule_.After(
          schedule_.UpTo(milliseconds(schedule_.OneIn(4) ? 300 : 25)),
          [this, rank] { Strike(rank); });
    }
  }
}

SharingPlan Scenario::PlanSharing() {
  SharingPlan plan{.takers = cluster_.groups(), .slot = slots_used_++};
  std::swap(plan.takers.back(),
            plan.takers[schedule_.Below(plan.takers.size())]);
  plan.givers = std::move(plan.takers.back());
  plan.takers.pop_back();
  for (size_t rank = 0; rank < cluster_.ranks(); ++rank) {
    if (!IsHealthy({rank})) plan.stormy.push_back(rank);
  }
  return plan;
}

void Scenario::Strike(size_t rank) {
  Node& node = cluster_.rank(rank);
  const uint64_t fault = schedule_.Below(5);
  if (node.life().dead) return;
  if (fault == 0) return node.Freeze(schedule_.UpTo(kStormLength));
  if (fault == 1) return StrikeLink(rank, world_.weather.all_resume);
  if (fault == 2) return node.plane().Reset();
  if (fault == 3) return Replace(rank, schedule_.UpTo(milliseconds(100)));
  node.life().dead = true;
  if (schedule_.OneIn(2)) node.plane().Reset();
  if (schedule_.OneIn(4)) return;
  schedule_.After(schedule_.UpTo(world_.peer_timeout),
                  [this, rank] { cluster_.Restart(rank); });
}

void Scenario::StrikeLink(size_t rank, bool may_be_silent) {
  const std::vector<FakeBackend*>& devices = cluster_.rank(rank).backends();
  FakeBackend* device = AnyOf(devices);
  if (!may_be_silent || world_.weather.shared_staging || schedule_.OneIn(3))
    return device->BreakConnections();
  if (schedule_.OneIn(2)) return device->ForgetConnections();
  // The first devices of any two ranks are paired, so any other can be spared.
  const bool spare = world_.weather.rough_links && device != devices[0];
  device->CutUntil(schedule_.now() +
                   (spare && schedule_.OneIn(2)
                        ? seconds(60)
                        : schedule_.UpTo(world_.peer_timeout / 8)));
}

// A single rail bears one silent fault, and any number of resets. Staging that
// is shared has no network to blame, so there a second in a row means a dead
// peer.
void Scenario::RoughenLinks() {
  for (uint64_t floods = schedule_.Below(4); floods > 0; --floods) {
    workloads_.push_back(
        StartRewrites(cluster_, {.from = schedule_.Below(cluster_.ranks()),
                                 .to = schedule_.Below(cluster_.ranks()),
                                 .bytes = kFloodBytes,
                                 .timeout = kPatience,
                                 .healthy = true,
                                 .disturbed = schedule_.OneIn(4)}));
  }
  const uint64_t faults =
      world_.weather.shared_staging ? 1 : 1 + schedule_.Below(4);
  for (uint64_t fault = 0; fault < faults; ++fault) {
    schedule_.After(schedule_.UpTo(milliseconds(40)), [this, fault] {
      StrikeLink(schedule_.Below(cluster_.ranks()), fault == 0);
    });
  }
}

void Scenario::Heal() {
  std::vector<Group> healthy = cluster_.groups();
  std::vector<size_t> victims;
  if (healthy.size() > 2 && !schedule_.OneIn(4)) {
    std::swap(healthy.back(), healthy[schedule_.Below(healthy.size())]);
    victims = std::move(healthy.back());
    healthy.pop_back();
  }
  for (const Group& group : healthy) {
    for (const size_t rank : group) {
      cluster_.rank(rank).life().stormy = false;
      if (cluster_.rank(rank).life().dead) cluster_.Restart(rank);
    }
  }
  // By then the storm's work has ended, though not all that it left behind.
  schedule_.After(kPatience,
                  [this, healthy, victims] { Besiege(healthy, victims); });
}

void Scenario::Besiege(const std::vector<Group>& healthy,
                       const std::vector<size_t>& victims) {
  const uint64_t inward_chance = schedule_.Below(3);  // In halves.
  for (const size_t victim : victims) {
    for (uint64_t floods = 1 + schedule_.Below(kMostFloods); floods > 0;
         --floods) {
      const size_t target = AnyOf(healthy[0]);
      const bool inward = schedule_.Below(2) < inward_chance;
      workloads_.push_back(
          StartRewrites(cluster_, {.from = inward ? victim : target,
                                   .to = inward ? target : victim,
                                   .bytes = kFloodBytes,
                                   .timeout = 2 * world_.peer_timeout}));
    }
    schedule_.After(milliseconds(2) + schedule_.UpTo(milliseconds(8)),
                    [this, &node = cluster_.rank(victim)] {
                      node.life().dead |= schedule_.OneIn(4);
                      node.Freeze(seconds(60));
                    });
  }
  for (int pair = 0; pair < 2; ++pair) {
    schedule_.After(schedule_.UpTo(world_.peer_timeout / 5), [this, healthy] {
      const bool forward = schedule_.OneIn(2);
      StartHealthyWork(healthy[forward ? 0 : 1], healthy[forward ? 1 : 0]);
    });
  }
}

void Scenario::StartHealthyWork(const Group& one, const Group& other) {
  if (schedule_.OneIn(4)) {
    workloads_.push_back(StartRewrites(
        cluster_,
        {AnyOf(one), AnyOf(other), kLongestRewrite, kPatience, true}));
  } else {
    workloads_.push_back(
        StartRequest(cluster_, {.senders = one,
                                .receivers = other,
                                .slot = slots_used_++,
                                .healthy = true,
                                .ticketed = schedule_.OneIn(2)}));
  }
}

bool Scenario::IsHealthy(const Group& group) const {
  return std::ranges::none_of(
      group, [this](size_t rank) { return cluster_.rank(rank).life().stormy; });
}

}  // namespace kvf::sim
