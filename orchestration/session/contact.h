#ifndef KVFERRY_ORCHESTRATION_SESSION_CONTACT_H_
#define KVFERRY_ORCHESTRATION_SESSION_CONTACT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "orchestration/session/message_router.h"

namespace kvf {

// Who was at an address when it last answered.
struct Registration {
  Incarnation incarnation;
  std::string agent_info;
  RankLayout layout;
  std::string via;  // Where it answered, as numbers.

  // It lasts as PeerTable says.
  absl::StatusOr<Peer*> FindPeer(PeerTable& peers) const;
};

// A release without context parallelism ignores what a rank says of its shard,
// and would take its slots for the whole request's. `role` is this rank's.
absl::Status CheckPeerKnowsShards(const RankLayout& own, Role role,
                                  const Peer& peer);

// An address that this rank dials. While anyone shares it, it keeps registering
// until it is answered; when nobody has for a while, it asks to be dropped.
class Contact : public std::enable_shared_from_this<Contact> {
 public:
  // Hears of each registration and each break. A failure is a refusal for good.
  // It must not stop listening from inside the call.
  using Listener = std::function<void(const absl::Status&)>;

  Contact(Engine& engine, MessageRouter& router, std::string address,
          std::function<void()> drop);
  ~Contact();

  const std::string& address() const { return address_; }
  // Null until it has answered, and again after any doubt.
  const std::shared_ptr<const Registration>& registration() const {
    return registration_;
  }

  // The failure for when it has not answered in that time.
  absl::Status Unreachable(Duration waited) const;

  // Dials, if it has not or was refused.
  absl::Status Use();
  uint64_t Listen(Listener listener);
  void StopListening(uint64_t listener) { listeners_.erase(listener); }
  // The contact stays until the message has gone.
  uint64_t Post(Incarnation target, SessionBody body, Time expiry,
                std::function<void()> on_ack);

  void OnRegistered(const SessionEnvelope& envelope, RegisterRankInfo info);
  void OnDisconnected(const absl::Status& refusal);
  // Someone else may be at the address by now.
  void Doubt();

 private:
  void RedialIfUnansweredSince(Time posted);
  absl::Status Dial();
  void OnTimer();
  void Notify(const absl::Status& status);

  Engine& engine_;
  MessageRouter& router_;
  std::string address_;
  std::function<void()> drop_;
  bool dialled_ = false;
  bool refused_ = false;
  Time redial_at_;
  Time registered_at_;
  Time last_used_;
  uint64_t question_ = 0;  // The sequence that a registration must answer.
  std::shared_ptr<const Registration> registration_;
  std::map<uint64_t, Listener> listeners_;
  uint64_t last_listener_ = 0;
  Reactor::Timer timer_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_CONTACT_H_
