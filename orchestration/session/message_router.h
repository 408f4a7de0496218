#ifndef KVFERRY_ORCHESTRATION_SESSION_MESSAGE_ROUTER_H_
#define KVFERRY_ORCHESTRATION_SESSION_MESSAGE_ROUTER_H_

#include <map>
#include <string>
#include <string_view>

#include "orchestration/plane/plane.h"
#include "orchestration/session/outbox.h"
#include "transfer/agent/engine.h"

namespace kvf {

// Gets session messages onto the plane: to the addresses that this rank dials,
// and back to the ranks that have called it.
class MessageRouter {
 public:
  MessageRouter(Engine& engine, Plane& plane, const RankLayout& layout);

  Plane& plane() const { return plane_; }
  Outbox& outbox() { return outbox_; }
  // How long news of an ended session is still worth sending.
  Time news_expiry() const {
    return engine_.now() + engine_.options().peer_timeout;
  }

  void SendToDialled(const std::string& address, std::string_view bytes);
  // Once each. The answer to a registration repeats its `sequence`.
  void Register(const std::string& address, uint64_t sequence);
  void AnswerRegistration(const std::string& route,
                          const SessionEnvelope& asked,
                          const absl::Status& refusal);
  // Once, as the answer to `asked`.
  void AnswerDialled(const std::string& address, const SessionEnvelope& asked,
                     SessionBody body);
  void AnswerCaller(const std::string& route, const SessionEnvelope& asked,
                    SessionBody body);

  // Remembers the way back to a caller and, from its registration, the size of
  // its group. Fails if there are too many.
  absl::Status NoteCaller(Incarnation caller, const std::string& route,
                          uint64_t ranks = 0);
  // 0 if it has not registered.
  uint64_t RanksOf(Incarnation caller) const;
  // Until it is acknowledged, or is no longer news.
  void TellCaller(Incarnation caller, SessionFailure failure);
  void ExtendCaller(Incarnation caller, ExtendSession extend);
  // False if the peer is known, and would ignore a longer deadline.
  bool SharesDeadlines(Incarnation peer) const;
  // The deadline that a peer's wish comes to.
  Time DeadlineAfter(Duration timeout) const;

 private:
  struct Caller {
    std::string route;
    Time heard;
    uint64_t ranks = 0;
  };

  void PostToCaller(Incarnation caller, SessionBody body);
  void SendToCaller(const std::string& route, std::string_view bytes);
  void ForgetSilentCallers();

  Engine& engine_;
  Plane& plane_;
  const RankLayout& layout_;
  Incarnation self_;
  Outbox outbox_;
  std::map<Incarnation, Caller> callers_;
  Reactor::Timer sweep_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_MESSAGE_ROUTER_H_
