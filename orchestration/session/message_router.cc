#include "orchestration/session/message_router.h"

#include <algorithm>
#include <utility>

#include "orchestration/session/codec.h"
#include "transfer/plan/limits.h"

namespace kvf {
namespace {

constexpr Duration kCallerMemory = std::chrono::seconds(60);
// No peer can move a deadline further ahead than this.
constexpr Duration kLongestWaitForPeer = std::chrono::hours(1);

}  // namespace

MessageRouter::MessageRouter(Engine& engine, Plane& plane,
                             const RankLayout& layout)
    : engine_(engine),
      plane_(plane),
      layout_(layout),
      self_(engine.identity().info.incarnation),
      outbox_(engine.reactor(), self_, engine.options().peer_timeout),
      sweep_(engine.reactor(), [this] { ForgetSilentCallers(); }) {}

void MessageRouter::SendToDialled(const std::string& address,
                                  std::string_view bytes) {
  engine_.counters().CountMessages(1, bytes.size());
  plane_.SendToDialled(address, bytes);
}

void MessageRouter::Register(const std::string& address, uint64_t sequence) {
  RegisterRankInfo info{.agent_info = engine_.identity().encoded_info,
                        .layout = layout_};
  SendToDialled(address,
                EncodeSessionMessage({sequence, self_, 0, std::move(info)}));
}

void MessageRouter::AnswerRegistration(const std::string& route,
                                       const SessionEnvelope& asked,
                                       const absl::Status& refusal) {
  AnswerCaller(
      route, asked,
      RegisterRankInfo{refusal, engine_.identity().encoded_info, layout_});
}

void MessageRouter::AnswerDialled(const std::string& address,
                                  const SessionEnvelope& asked,
                                  SessionBody body) {
  SendToDialled(address, EncodeSessionMessage({asked.sequence, self_,
                                               asked.source, std::move(body)}));
}

void MessageRouter::AnswerCaller(const std::string& route,
                                 const SessionEnvelope& asked,
                                 SessionBody body) {
  SendToCaller(route, EncodeSessionMessage({asked.sequence, self_, asked.source,
                                            std::move(body)}));
}

absl::Status MessageRouter::NoteCaller(Incarnation caller,
                                       const std::string& route,
                                       uint64_t ranks) {
  if (callers_.size() >= 2 * kMaxPeers && !callers_.contains(caller)) {
    return Error(KVF_RESOURCE_EXHAUSTED, callers_.size(),
                 " peers have called this rank lately, and the fixed limit is ",
                 2 * kMaxPeers);
  }
  callers_[caller] = {route, engine_.now(), std::max(ranks, RanksOf(caller))};
  sweep_.SetNoLaterThan(engine_.now() + kCallerMemory);
  return absl::OkStatus();
}

uint64_t MessageRouter::RanksOf(Incarnation caller) const {
  const auto found = callers_.find(caller);
  return found == callers_.end() ? 0 : found->second.ranks;
}

void MessageRouter::TellCaller(Incarnation caller, SessionFailure failure) {
  PostToCaller(caller, std::move(failure));
}

void MessageRouter::ExtendCaller(Incarnation caller, ExtendSession extend) {
  if (SharesDeadlines(caller)) PostToCaller(caller, std::move(extend));
}

bool MessageRouter::SharesDeadlines(Incarnation peer) const {
  const Peer* known = engine_.peers().Find(peer);
  return known == nullptr ||
         known->terms().features.Has(Feature::kSharedDeadlines);
}

Time MessageRouter::DeadlineAfter(Duration timeout) const {
  return engine_.now() + std::min(timeout, kLongestWaitForPeer);
}

void MessageRouter::PostToCaller(Incarnation caller, SessionBody body) {
  // The route is looked up each time, because a caller that reconnects gets a
  // new one.
  const auto send = [this, caller](std::string_view bytes) {
    const auto found = callers_.find(caller);
    if (found != callers_.end()) SendToCaller(found->second.route, bytes);
  };
  outbox_.Post({.target = caller,
                .body = std::move(body),
                .send = send,
                .expiry = news_expiry()});
}

void MessageRouter::SendToCaller(const std::string& route,
                                 std::string_view bytes) {
  engine_.counters().CountMessages(1, bytes.size());
  plane_.SendToCaller(route, bytes);
}

// One that waits for a session holds its peer, and so is kept.
void MessageRouter::ForgetSilentCallers() {
  std::erase_if(callers_, [this](const auto& entry) {
    return engine_.now() >= entry.second.heard + kCallerMemory &&
           engine_.peers().Find(entry.first) == nullptr;
  });
  if (!callers_.empty()) sweep_.Set(engine_.now() + kCallerMemory);
}

}  // namespace kvf
