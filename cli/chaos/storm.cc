#include "cli/chaos/storm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "cli/support/measure.h"

namespace kvf::cli {
namespace {

using State = Fleet::State;

constexpr double kSessionsPerSecond = 60;
constexpr double kSecondsBetweenFaults = 1.2;

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  double Between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  // Each power of ten is as likely as the next.
  double Magnitude(double low, double high) {
    return std::exp(Between(std::log(low), std::log(high)));
  }
  bool Chance(double probability) { return Between(0, 1) < probability; }
  uint32_t Below(size_t count) { return random_() % count; }

 private:
  std::mt19937_64 random_;
};

class Storm {
 public:
  Storm(Fleet& fleet, Network& network, const std::vector<Fault>& kinds,
        uint64_t seed, Findings& findings)
      : fleet_(fleet),
        network_(network),
        kinds_(kinds),
        findings_(findings),
        load_(seed * 2),
        faults_(seed * 2 + 1),
        recover_at_(fleet.size()) {}

  void Run(double seconds) {
    const double end = Now() + seconds;
    double next_session = Now();
    double next_fault = Now() + kSecondsBetweenFaults / 2;
    while (Now() < end) {
      if (Now() >= next_session) {
        LaunchAtRandom();
        next_session = Now() + load_.Between(0, 2 / kSessionsPerSecond);
      }
      if (Now() >= next_fault) {
        Strike();
        next_fault = Now() + kSecondsBetweenFaults * faults_.Between(0.4, 1.6);
      }
      for (uint32_t worker = 0; worker < fleet_.size(); ++worker) {
        if (Now() < recover_at_[worker]) continue;
        if (fleet_.state(worker) == State::kFrozen && worker != 0 &&
            std::ranges::count(kinds_, Fault::kKill) > 0 &&
            faults_.Chance(0.15) && !fleet_.IsLate(worker)) {
          Kill(worker);
        } else {
          Recover(worker);
        }
      }
      if (Now() >= mend_at_) network_.Mend();
      fleet_.Pump(std::min(next_session, next_fault) - Now());
    }
    network_.Mend();
    for (uint32_t worker = 0; worker < fleet_.size(); ++worker) Recover(worker);
  }

 private:
  void LaunchAtRandom() {
    const uint32_t from = load_.Below(fleet_.size());
    const uint32_t to =
        (from + 1 + load_.Below(fleet_.size() - 1)) % fleet_.size();
    Order send{.tokens = static_cast<uint64_t>(load_.Magnitude(1, 1024)),
               .timeout = kChaosSessionTimeout};
    Order receive = send;
    // About how long the session takes, so that a cancel can fall inside it.
    double span = 0.002;
    if (load_.Chance(0.3)) {
      span = load_.Between(0.02, 0.4);
      send.bytes_per_second = static_cast<uint64_t>(
          static_cast<double>(send.tokens * kChaosBytesPerToken) / span);
    } else if (load_.Chance(0.2)) {
      send.last_slice_at = span = load_.Magnitude(0.001, 0.2);
    }
    const auto either = [&]() -> Order& {
      return load_.Chance(0.5) ? send : receive;
    };
    if (load_.Chance(0.3)) either().start_at = load_.Magnitude(0.001, 0.1);
    if (load_.Chance(0.04)) either().timeout = load_.Between(0.0001, span);
    if (load_.Chance(0.15)) {
      Order& order = either();
      order.stop = std::array{Order::Stop::kCancelOp, Order::Stop::kCancelId,
                              Order::Stop::kRelease}[load_.Below(3)];
      order.stop_at = load_.Between(0, span);
    }
    // A router would soon stop sending work to a rank in trouble.
    const bool healthy = fleet_.state(from) == State::kRunning &&
                         fleet_.state(to) == State::kRunning;
    if ((load_.Chance(0.15) || healthy) && fleet_.HasRoom(from) &&
        fleet_.HasRoom(to)) {
      fleet_.Launch(from, send, to, receive);
    }
  }

  // Left to chance, a fault would rarely find a chunk on the wire. So it comes
  // just after large sessions have started in both directions.
  void Bait(uint32_t victim, uint32_t other) {
    const Order large{.tokens = kLongestSession,
                      .timeout = kChaosSessionTimeout};
    std::vector<uint64_t> sessions;
    for (const auto& [from, to] : {std::pair(victim, other), {other, victim}}) {
      if (!fleet_.HasRoom(from) || !fleet_.HasRoom(to)) continue;
      sessions.push_back(fleet_.Launch(from, large, to, large));
    }
    const double give_up = Now() + 0.2;
    for (const uint64_t session : sessions) {
      while (fleet_.AwaitsStart(session) && Now() < give_up) fleet_.Pump(0.01);
    }
    AwaitInput({}, faults_.Below(4) * 0.001);
  }

  void Strike() {
    std::vector<uint32_t> running;
    for (uint32_t worker = 0; worker < fleet_.size(); ++worker) {
      if (fleet_.state(worker) == State::kRunning) running.push_back(worker);
    }
    if (running.size() < 2) return;
    // Taking turns gives even a short run every kind of fault.
    const Fault kind = kinds_[strikes_++ % kinds_.size()];
    const bool kill = kind == Fault::kKill;
    const uint32_t spared = kill && running.front() == 0 ? 1 : 0;
    const uint32_t pick = spared + faults_.Below(running.size() - spared);
    const uint32_t victim = running[pick];
    // What it has not yet noticed would die with it.
    if (kill) fleet_.Patrol(victim);
    Bait(victim, running[(pick + 1 + faults_.Below(running.size() - 1)) %
                         running.size()]);
    if (fleet_.state(victim) != State::kRunning) return;
    if (kind == Fault::kCut) return Cut(victim);
    if (kind == Fault::kReset) {
      ++findings_.resets;
      return fleet_.ResetConnections(victim);
    }
    if (kill && !fleet_.IsLate(victim)) return Kill(victim);
    // Unnoticed, or noticed, or until the peers' quarantine has let go too.
    fleet_.Freeze(victim);
    ++findings_.freezes;
    recover_at_[victim] =
        Now() +
        faults_.Between(0.02, 1.5 * (kChaosPeerTimeout + kChaosQuarantineTtl));
  }

  void Cut(uint32_t victim) {
    const std::vector<std::string>& links = network_.LinksOf(victim);
    const std::string& link = links[faults_.Below(links.size())];
    fleet_.Note("cutting " + link);
    network_.Cut(link);
    ++findings_.cuts;
    mend_at_ = Now() + faults_.Between(0.02, 4 * kChaosPeerTimeout);
  }

  void Kill(uint32_t worker) {
    fleet_.Kill(worker);
    ++findings_.kills;
    // Half come back before their peers can have timed out.
    recover_at_[worker] =
        Now() + (faults_.Chance(0.5) ? 0 : faults_.Between(0, 1.5));
  }

  void Recover(uint32_t worker) {
    if (fleet_.state(worker) == State::kFrozen) fleet_.Resume(worker);
    if (fleet_.state(worker) != State::kDown) return;
    network_.Mend();  // Or it would start without that rail.
    fleet_.Start(worker);
  }

  Fleet& fleet_;
  Network& network_;
  const std::vector<Fault>& kinds_;
  Findings& findings_;
  Dice load_;
  Dice faults_;
  std::vector<double> recover_at_;
  double mend_at_ = 0;
  size_t strikes_ = 0;
};

}  // namespace

void RunStorm(Fleet& fleet, Network& network, const std::vector<Fault>& faults,
              double seconds, uint64_t seed, Findings& findings) {
  Storm(fleet, network, faults, seed, findings).Run(seconds);
}

}  // namespace kvf::cli
