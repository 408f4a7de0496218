#include "cli/plan/queueing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <queue>
#include <random>
#include <set>
#include <tuple>
#include <utility>

namespace kvf::cli {
namespace {

// The request, the announcement, the credit and the last chunk each go one way.
constexpr double kRoundTripsOfASession = 2;
// How many writes of one chunk, and of more, a pair works on at once.
constexpr std::array<size_t, 2> kSlots = {48, 8};

// The writes between one prefill rank and one decode rank.
class Pair {
 public:
  Pair(const Staging& staging, size_t resource)
      : staging_(staging), resource_(resource) {}

  size_t resource() const { return resource_; }
  double weight() const { return weight_; }
  void set_weight(double weight) { weight_ = weight; }
  bool idle() const { return chunks_.empty(); }
  double next_chunk_seconds() const { return chunks_.front().seconds; }

  void Add(size_t request, uint64_t bytes, double seconds) {
    const size_t kind = bytes > staging_.chunk_size ? 1 : 0;
    waiting_[kind].push_back(
        {request, kind, bytes, seconds / static_cast<double>(bytes)});
    Deal();
  }

  // Returns the request, if that was the last chunk of its write.
  std::optional<size_t> LandNextChunk() {
    const auto flow = chunks_.front().flow;
    chunks_.pop_front();
    std::optional<size_t> finished;
    if (--flow->in_flight == 0 && flow->unsent == 0) {
      finished = flow->request;
      ++free_slots_[flow->kind];
      admitted_.erase(flow);
    }
    Deal();
    return finished;
  }

 private:
  struct Flow {
    size_t request;
    size_t kind;
    uint64_t unsent;
    double seconds_a_byte;
    uint64_t in_flight = 0;
    uint64_t turn = 0;
  };
  struct Chunk {
    std::list<Flow>::iterator flow;
    double seconds;
  };

  void Deal() {
    for (size_t kind = 0; kind < kSlots.size(); ++kind) {
      for (; free_slots_[kind] > 0 && !waiting_[kind].empty();
           --free_slots_[kind]) {
        admitted_.push_back(waiting_[kind].front());
        admitted_.back().turn = ++last_turn_;
        waiting_[kind].pop_front();
      }
    }
    while (!admitted_.empty() && chunks_.size() < staging_.peer_share) {
      const auto flow =
          std::ranges::min_element(admitted_, {}, [](const Flow& f) {
            return std::tuple(f.unsent == 0, f.in_flight, f.turn);
          });
      if (!MayTake(*flow)) return;
      const uint64_t bytes = std::min(flow->unsent, staging_.chunk_size);
      flow->unsent -= bytes;
      ++flow->in_flight;
      flow->turn = ++last_turn_;
      chunks_.push_back(
          {flow, flow->seconds_a_byte * static_cast<double>(bytes)});
    }
  }

  bool MayTake(const Flow& flow) const {
    const uint64_t window = staging_.max_in_flight_ops;
    return flow.unsent > 0 && flow.in_flight < window &&
           (flow.in_flight == 0 || chunks_.size() < 2 * window);
  }

  const Staging& staging_;
  size_t resource_;
  double weight_ = 1;
  std::array<size_t, 2> free_slots_ = kSlots;
  std::array<std::deque<Flow>, 2> waiting_;
  std::list<Flow> admitted_;
  std::deque<Chunk> chunks_;
  uint64_t last_turn_ = 0;
};

// Serves one chunk of each busy pair at the same time, at speeds in
// proportion to their weights.
class SharedResource {
 public:
  bool idle() const { return due_.empty(); }
  double next_landing() const {
    if (due_.empty()) return INFINITY;
    return now_ + std::max(0.0, due_.top().served - served_) * weights_;
  }

  void Begin(Pair& pair, double now) {
    Advance(now);
    weights_ += pair.weight();
    due_.push(
        {served_ + pair.next_chunk_seconds() / pair.weight(), ++begun_, &pair});
  }

  Pair& Land(double now) {
    Advance(now);
    Pair& pair = *due_.top().pair;
    due_.pop();
    weights_ = due_.empty() ? 0 : weights_ - pair.weight();
    return pair;
  }

 private:
  struct Due {
    double served;
    uint64_t order;
    Pair* pair;

    bool operator>(const Due& other) const {
      return std::tie(served, order) > std::tie(other.served, other.order);
    }
  };

  void Advance(double now) {
    if (!due_.empty()) served_ += (now - now_) / weights_;
    now_ = now;
  }

  double now_ = 0;
  double weights_ = 0;
  // The service that a pair of weight 1 would have had, if it had always been
  // busy.
  double served_ = 0;
  uint64_t begun_ = 0;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
};

class Simulation {
 public:
  Simulation(const Traffic& traffic, const Network& network,
             const Demand& demand, const Staging& staging, uint64_t seed)
      : traffic_(traffic),
        demand_(demand),
        staging_(staging),
        delay_(kRoundTripsOfASession * network.round_trip_seconds),
        unevenness_(network.unevenness),
        random_(seed),
        arrivals_(traffic.arrivals),
        writes_left_(traffic.requests),
        resources_(demand.resources()),
        timeline_{std::vector<double>(traffic.requests)} {
    if (arrivals_.empty())
      arrivals_.resize(std::min<size_t>(traffic.concurrency, traffic.requests));
  }

  Timeline Run() {
    for (size_t next = 0;;) {
      const double landing =
          landings_.empty() ? INFINITY : landings_.begin()->first;
      if (next < arrivals_.size() && arrivals_[next] <= landing) {
        Arrive(next++);
      } else if (!landings_.empty()) {
        Land(landings_.begin()->second, landing);
      } else {
        return std::move(timeline_);
      }
    }
  }

 private:
  void Arrive(size_t request) {
    const double now = arrivals_[request];
    for (const Write& write : traffic_.writes_of(request)) {
      if (write.bytes == 0) continue;
      Pair& pair = pairs_
                       .try_emplace({write.prefill_rank, write.decode_rank},
                                    staging_, demand_.BottleneckOf(write))
                       .first->second;
      const bool was_idle = pair.idle();
      pair.Add(request, write.bytes, demand_.SecondsOn(pair.resource(), write));
      if (was_idle) {
        // A rank's own copying serves its peers in turn.
        if (demand_.IsLink(pair.resource()))
          pair.set_weight(std::exp(unevenness_ * normal_(random_)));
        SharedResource& resource = resources_[pair.resource()];
        landings_.erase({resource.next_landing(), pair.resource()});
        resource.Begin(pair, now);
        landings_.emplace(resource.next_landing(), pair.resource());
      }
      ++writes_left_[request];
    }
    if (writes_left_[request] == 0) Finish(request, now);
  }

  void Land(size_t index, double now) {
    landings_.erase({now, index});
    SharedResource& resource = resources_[index];
    Pair& pair = resource.Land(now);
    const std::optional<size_t> request = pair.LandNextChunk();
    if (!pair.idle()) resource.Begin(pair, now);
    if (!resource.idle()) landings_.emplace(resource.next_landing(), index);
    if (request && --writes_left_[*request] == 0) Finish(*request, now);
  }

  void Finish(size_t request, double now) {
    timeline_.end = now + delay_;
    timeline_.seconds[request] = timeline_.end - arrivals_[request];
    // Without a schedule, the end of one request starts the next.
    if (arrivals_.size() < traffic_.requests)
      arrivals_.push_back(timeline_.end);
  }

  const Traffic& traffic_;
  const Demand& demand_;
  const Staging& staging_;
  const double delay_;
  const double unevenness_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
  std::vector<double> arrivals_;
  std::vector<uint32_t> writes_left_;
  std::map<std::pair<uint32_t, uint32_t>, Pair> pairs_;
  std::vector<SharedResource> resources_;
  // When each busy resource will land its next chunk.
  std::set<std::pair<double, size_t>> landings_;
  Timeline timeline_;
};

}  // namespace

Timeline Simulate(const Traffic& traffic, const Network& network,
                  const Demand& demand, const Staging& staging, uint64_t seed) {
  return Simulation(traffic, network, demand, staging, seed).Run();
}

}  // namespace kvf::cli
