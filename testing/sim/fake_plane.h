#ifndef KVFERRY_TESTING_SIM_FAKE_PLANE_H_
#define KVFERRY_TESTING_SIM_FAKE_PLANE_H_

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "orchestration/plane/plane.h"
#include "testing/sim/schedule.h"

namespace kvf::sim {

class FakePlane;

struct Exchange {
  Schedule& schedule;
  std::map<std::string, FakePlane*> listeners;  // The latest at each address.
  std::vector<FakePlane*> planes;               // A route is an index here.
};

// Loses, delays and repeats. Short of a storm, it loses no message thrice.
class FakePlane final : public Plane {
 public:
  FakePlane(Exchange& exchange, Life& life, std::string address)
      : exchange_(exchange),
        life_(life),
        address_(std::move(address)),
        route_(std::to_string(exchange.planes.size())) {
    exchange.listeners[address_] = this;
    exchange.planes.push_back(this);
  }

  // Those who dialled this plane see their connections break.
  void Reset() {
    for (FakePlane* other : exchange_.planes) {
      if (!other->dialled_.contains(address_)) continue;
      exchange_.schedule.Soon([this, other] {
        other->Enqueue(
            [this](Handler& handler) { handler.OnDisconnected(address_, {}); });
      });
    }
  }

  absl::Status Dial(const std::string& address) override {
    dialled_.insert(address);
    return absl::OkStatus();
  }
  void HangUp(const std::string& address) override { dialled_.erase(address); }

  void SendToDialled(const std::string& address,
                     std::string_view bytes) override {
    exchange_.schedule.Require(dialled_.contains(address),
                               "a message to an address that is not dialled");
    Carry(bytes, [this, address](const std::string& text) {
      exchange_.listeners.at(address)->Enqueue([this, text](Handler& handler) {
        handler.OnCallerMessage(route_, text);
      });
    });
  }
  void SendToCaller(const std::string& route, std::string_view bytes) override {
    Carry(bytes, [this, caller = exchange_.planes.at(std::stoul(route))](
                     const std::string& text) {
      caller->Enqueue([this, text](Handler& handler) {
        handler.OnDialledMessage(address_, text);
      });
    });
  }

  bool Poll(Handler& handler) override {
    const bool any = !inbox_.empty();
    for (const auto& delivery : std::exchange(inbox_, {})) delivery(handler);
    return any;
  }
  int wait_fd() const override { return -1; }
  bool needs_poll() const override { return false; }

 private:
  void Enqueue(std::function<void(Handler&)> delivery) {
    if (life_.dead) return;
    inbox_.push_back(std::move(delivery));
    life_.wake();
  }

  void Carry(std::string_view bytes,
             const std::function<void(const std::string&)>& arrive) {
    Schedule& schedule = exchange_.schedule;
    if (schedule.OneIn(8) && (life_.stormy || ++losses_[bytes] < 3)) return;
    schedule.Soon([arrive, text = std::string(bytes)] { arrive(text); });
    if (schedule.OneIn(8))
      schedule.After(schedule.UpTo(milliseconds(50)),
                     [arrive, text = std::string(bytes)] { arrive(text); });
  }

  Exchange& exchange_;
  Life& life_;
  std::string address_;
  std::string route_;
  std::set<std::string> dialled_;
  std::vector<std::function<void(Handler&)>> inbox_;
  absl::flat_hash_map<std::string, int> losses_;
};

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_FAKE_PLANE_H_
