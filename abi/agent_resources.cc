#include "abi/agent_resources.h"

#include <algorithm>
#include <utility>

#include "transfer/agent/write/inbox.h"
#include "transfer/base/check.h"

namespace kvf {
namespace {

template <typename Table>
Op::Controls ControlsOf(Table& table, uint64_t id) {
  return {[&table, id](const absl::Status& cause) { table.Cancel(id, cause); },
          [&table, id](Time later) { table.Extend(id, later); }};
}

}  // namespace

AgentResources::AgentResources(Engine& engine)
    : engine_(engine), drain_(engine) {
  grants_[kInbox].grant =
      std::make_unique<StandingGrant>(engine_.receiver(), engine_.reactor(),
                                      kInboxToken, InboxRanges(), nullptr);
}

absl::Status AgentResources::AddPeer(uint64_t peer, std::string_view info) {
  KVF_RETURN_IF_ERROR(CheckNotOnOthersLoopback(info));
  KVF_ASSIGN_OR_RETURN(Peer * added, engine_.peers().Add(info));
  peers_[peer] = std::make_unique<Peer::Hold>(*added);
  return absl::OkStatus();
}

absl::Status AgentResources::OpenGrant(
    uint64_t grant, const Token& token,
    std::shared_ptr<const GrantedRanges> ranges, std::shared_ptr<Fence> ready,
    Access access) {
  if (!closed_.ok()) return Agent::Closed();
  std::vector<uint64_t> regions;
  for (const auto& [id, region] : ranges->regions()) regions.push_back(id);
  KVF_RETURN_IF_ERROR(CheckRegions(regions));
  grants_[grant].grant = std::make_unique<StandingGrant>(
      engine_.receiver(), engine_.reactor(), token, std::move(ranges),
      std::move(ready), access);
  if (drain_.begun()) grants_[grant].grant->Drain(drain_.refusal());
  return absl::OkStatus();
}

absl::Status AgentResources::OpenScope(uint64_t scope, uint64_t number) {
  if (!closed_.ok()) return Agent::Closed();
  KVF_RETURN_IF_ERROR(engine_.receiver().OpenScope(number));
  scope_numbers_[scope] = number;
  return absl::OkStatus();
}

StandingGrant* AgentResources::FindGrant(uint64_t grant) {
  const auto found = grants_.find(grant);
  return found == grants_.end() || found->second.closing
             ? nullptr
             : found->second.grant.get();
}

template <typename Request, typename Starter>
Op::Controls AgentResources::Track(uint64_t peer, std::vector<uint64_t> regions,
                                   Request request, Starter start) {
  const auto target = peers_.find(peer);
  absl::Status usable = target == peers_.end()
                            ? Error(KVF_CANCELLED, "the peer was released")
                            : CheckRegions(regions);
  usable.Update(drain_.refusal());
  if (!usable.ok()) {
    request.ready = nullptr;
    request.done({.status = usable});
    return {};
  }
  const uint64_t key = ++last_transfer_;
  request.done = [this, key,
                  done = std::move(request.done)](Outcome outcome) mutable {
    done(std::move(outcome));
    CountDown(TakeEntry(transfers_, key).waiters);
  };
  regions.push_back(peer);
  Op::Controls controls = start(target->second->peer(), std::move(request));
  transfers_[key] = {controls.cancel, std::move(regions)};
  return controls;
}

Op::Controls AgentResources::Start(uint64_t peer, std::vector<uint64_t> regions,
                                   WriteRequest request) {
  return Track(peer, std::move(regions), std::move(request),
               [this](Peer& target, WriteRequest write) {
                 Sender& sender = engine_.sender();
                 return ControlsOf(sender,
                                   sender.Start(target, std::move(write)));
               });
}

Op::Controls AgentResources::Start(uint64_t peer, std::vector<uint64_t> regions,
                                   ReadRequest request) {
  return Track(peer, std::move(regions), std::move(request),
               [this](Peer& target, ReadRequest read) {
                 Reader& reader = engine_.reader();
                 return ControlsOf(reader, reader.Start(target, std::move(read),
                                                        engine_.NewToken()));
               });
}

void AgentResources::Release(uint64_t handle, Task released) {
  if (scope_numbers_.contains(handle)) {
    return engine_.receiver().FenceScope(TakeEntry(scope_numbers_, handle),
                                         std::move(released));
  }
  const auto waiter = std::make_shared<Waiter>(std::move(released));
  const bool region = regions_.erase(handle) > 0;
  const bool peer = peers_.erase(handle) > 0;
  const absl::Status cause =
      Error(KVF_CANCELLED, region ? "its region was released"
                           : peer ? "its peer was released"
                                  : "the grant was closed");
  for (auto& [id, grant] : grants_) {
    if (id != handle && !grant.grant->ranges().regions().contains(handle))
      continue;
    grant.waiters.push_back(waiter);
    ++waiter->awaited;
    CloseGrant(id, grant, cause);
  }
  if (!region && !peer) return CountDown({waiter});
  for (auto& [key, transfer] : transfers_) {
    if (std::ranges::count(transfer.uses, handle) == 0) continue;
    transfer.waiters.push_back(waiter);
    ++waiter->awaited;
    transfer.cancel(cause);
  }
  CountDown({waiter});
}

kvf_stats AgentResources::Stats() const {
  kvf_stats stats = engine_.Stats();
  stats.draining = drain_.begun() ? 1 : 0;
  return stats;
}

void AgentResources::BeginDrain() {
  if (!drain_.Begin()) return;
  for (auto& [id, grant] : grants_) grant.grant->Drain(drain_.refusal());
}

void AgentResources::Shutdown(const absl::Status& cause) {
  closed_ = Retryable(cause);
  for (auto& [id, grant] : grants_) CloseGrant(id, grant, closed_);
  engine_.reader().CancelAll(closed_);
  engine_.sender().CancelAll(closed_);
}

void AgentResources::CountDown(const Waiters& waiters) {
  for (const std::shared_ptr<Waiter>& waiter : waiters) {
    if (--waiter->awaited == 0) waiter->released();
  }
}

// A release on another thread may have got in between the call and the loop.
absl::Status AgentResources::CheckRegions(
    const std::vector<uint64_t>& regions) const {
  const bool all = std::ranges::all_of(
      regions, [this](uint64_t region) { return regions_.contains(region); });
  return all ? closed_ : Error(KVF_CANCELLED, "its region was released");
}

void AgentResources::CloseGrant(uint64_t handle, Grant& grant,
                                const absl::Status& cause) {
  if (std::exchange(grant.closing, true)) return;
  grant.grant->Close(cause, [this, handle] {
    const Waiters waiters = TakeEntry(grants_, handle).waiters;
    CountDown(waiters);
  });
}

}  // namespace kvf
