// One rank and its fleet of peers, half of which freeze in mid-transfer.
#include <csignal>
#include <stdexcept>
#include <unordered_map>

#include "benchmarks/scenarios/scenario.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

using Addresses = std::vector<std::string>;

constexpr double kWarmUpSeconds = 2;
constexpr double kAloneSeconds = 4;
// Past the default peer_timeout, so that quarantine is part of it.
constexpr double kFrozenSeconds = 8;

// One process's ends of some pairs, each of which runs session after session.
class Traffic {
 public:
  struct Count {
    uint64_t bytes = 0;
    uint64_t failures = 0;
  };

  Traffic(const Scenario& scenario, uint64_t pairs)
      : tokens_(scenario.tokens),
        blocks_(Sharding().BlocksFor(tokens_)),
        cache_(SmallModel(), {}, 0, pairs * blocks_),
        allocator_(pairs * blocks_, 0) {}

  const kvf_cache& cache() const { return cache_.description(); }

  // With no `sender`, this end sends. `node` must outlive all later calls.
  void AddPair(uint64_t number, const kvferry::Transceiver& node,
               Addresses sender) {
    Start({number, &node, std::move(sender), allocator_.Allocate(blocks_)});
  }

  // Counts the sessions of the pairs numbered below `counted`.
  Count Run(double seconds, uint64_t counted = 0) {
    Count count;
    for (const double end = Now() + seconds; Now() < end;) {
      for (const kvf_op op : finished_.Poll(0.01)) {
        auto [done, pair] = std::move(live_.extract(op.id).mapped());
        if (const kvferry::Result result = done.Wait(); pair.number < counted) {
          count.bytes += result.ok() ? result.bytes : 0;
          count.failures += result.ok() ? 0 : 1;
        }
        Start(std::move(pair));
      }
    }
    return count;
  }

 private:
  struct Pair {
    uint64_t number;
    const kvferry::Transceiver* node;
    Addresses sender;
    std::vector<int64_t> blocks;
    uint64_t sessions = 0;
  };

  void Start(Pair pair) {
    const std::string id = Cat(pair.number, "-", ++pair.sessions);
    kvferry::Op op =
        pair.sender.empty()
            ? pair.node->Send(id, pair.blocks, tokens_)
            : pair.node->Receive(id, pair.sender, pair.blocks, tokens_);
    finished_.Watch(op);
    const uint64_t key = op.handle().id;
    live_.try_emplace(key, std::move(op), std::move(pair));
  }

  uint64_t tokens_;
  uint64_t blocks_;
  PagedCache cache_;
  BlockAllocator allocator_;
  kvferry::Queue finished_;
  std::unordered_map<uint64_t, std::pair<kvferry::Op, Pair>> live_;
};

struct HalfOfFleet {
  Scenario scenario;
  uint64_t first_number = 0;
  Addresses sender;
};

}  // namespace

int ServeHalfOfFleet() {
  Channel parent = ChannelToParent();
  const auto half = Decode<HalfOfFleet>(parent.Receive());
  std::vector<kvferry::Transceiver> nodes;
  Traffic traffic(half.scenario, half.scenario.peers / 2);
  Addresses addresses;
  while (nodes.size() < half.scenario.peers / 2) {
    addresses.push_back(
        nodes.emplace_back(traffic.cache(), half.scenario.options).Address());
  }
  parent.Send(Encode(addresses));
  for (uint64_t i = 0; i < nodes.size(); ++i)
    traffic.AddPair(half.first_number + i, nodes[i], half.sender);
  while (!parent.TryReceive() && !parent.ended()) traffic.Run(1);
  return 0;
}

Figures MeasureFrozenPeers(const Scenario& scenario, bool sends) {
  if (scenario.peers < 2 || scenario.tokens == 0)
    throw std::runtime_error("it needs tokens, and two peers or more");
  const uint64_t healthy = scenario.peers / 2;
  Traffic traffic(scenario, 2 * healthy);
  const kvferry::Transceiver node(traffic.cache(), scenario.options);
  const auto join = [&](Child& half, uint64_t number) {
    half.channel().Send(Encode(HalfOfFleet{
        scenario, number, sends ? Addresses{node.Address()} : Addresses{}}));
    for (const std::string& peer : Decode<Addresses>(half.channel().Receive()))
      traffic.AddPair(number++, node, sends ? Addresses{} : Addresses{peer});
    return traffic.Run(kWarmUpSeconds, healthy).failures;
  };

  Child healthy_half(kHalfOfFleet), frozen_half(kHalfOfFleet);
  uint64_t failures = join(healthy_half, 0);
  const Traffic::Count alone = traffic.Run(kAloneSeconds, healthy);
  failures += join(frozen_half, healthy);
  frozen_half.Signal(SIGSTOP);
  const Traffic::Count beside = traffic.Run(kFrozenSeconds, healthy);
  return {{"alone_gb_per_s", GbPerSecond(alone.bytes, kAloneSeconds)},
          {"beside_gb_per_s", GbPerSecond(beside.bytes, kFrozenSeconds)},
          {"failures", failures + alone.failures + beside.failures},
          {"buffers_quarantined", node.Stats().buffers_quarantined}};
}

}  // namespace kvf::cli
