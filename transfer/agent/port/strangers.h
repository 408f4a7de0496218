#ifndef KVFERRY_TRANSFER_AGENT_PORT_STRANGERS_H_
#define KVFERRY_TRANSFER_AGENT_PORT_STRANGERS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "transfer/base/time.h"

namespace kvf {

// The connections that have yet to prove the secret, with their caps in number
// and time. One that must go is shut down, and its holder then sees its end.
class Strangers {
 public:
  static constexpr Duration kPatience = std::chrono::seconds(5);

  // Held until the proof, and let go before the socket is closed.
  class Pass {
   public:
    Pass(Strangers& strangers, uint64_t id) : strangers_(strangers), id_(id) {}
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() { strangers_.Remove(id_); }

    // It has failed to prove the secret.
    void Drop() { strangers_.Drop(id_); }

   private:
    Strangers& strangers_;
    uint64_t id_;
  };

  explicit Strangers(size_t most) : most_(most) {}

  // When there are too many, the oldest from the host with the most must go, so
  // that a flood pushes out only its own.
  std::unique_ptr<Pass> Admit(int socket, const std::string& host, Time now);
  void DropOverdue(Time now);
  Time next_due() const {
    return all_.empty() ? kNever : all_.begin()->second.due;
  }

  size_t size() const { return all_.size(); }
  uint64_t dropped() const { return dropped_; }

 private:
  struct Stranger {
    int socket;
    std::string host;
    Time due;
  };

  void Drop(uint64_t id);
  void Remove(uint64_t id) noexcept;

  const size_t most_;
  std::map<uint64_t, Stranger> all_;  // Oldest first.
  std::map<std::string, std::set<uint64_t>> by_host_;
  uint64_t last_id_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_PORT_STRANGERS_H_
