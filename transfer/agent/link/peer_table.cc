#include "transfer/agent/link/peer_table.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "transfer/base/check.h"
#include "transfer/plan/limits.h"
#include "transfer/protocol/codec.h"

namespace kvf {
namespace {

constexpr size_t kMostForgottenPeers = 4 * kMaxPeers;
constexpr uint64_t kSmallestMessageLimit = 2 * kFrameOverheadBytes;

std::string BackendNames(const AgentInfo& info) {
  std::vector<std::string_view> names;
  for (const AgentInfo::BackendAddress& backend : info.backends) {
    if (std::ranges::count(names, backend.name) == 0)
      names.push_back(backend.name);
  }
  return absl::StrJoin(names, ", ");
}

size_t FirstEntry(const AgentInfo& info, const std::string& backend) {
  return std::ranges::find(info.backends, backend,
                           &AgentInfo::BackendAddress::name) -
         info.backends.begin();
}

}  // namespace

PeerTable::PeerTable(const Identity& self, const Options& options,
                     Reactor& reactor, Dispatcher& dispatcher,
                     StagingPools& pools, Counters& counters,
                     MessageHandler on_message)
    : self_(self),
      options_(options),
      reactor_(reactor),
      dispatcher_(dispatcher),
      pools_(pools),
      counters_(counters),
      on_message_(std::move(on_message)) {}

absl::Status PeerTable::AddTransport(NamedBackend backend,
                                     size_t control_receives) {
  Transport::Owner& owner = *this;
  Transport& transport = *transports_.emplace_back(std::make_unique<Transport>(
      std::move(backend), control_receives, reactor_, pools_, owner));
  return Annotate(transport.PostControlReceives(), "backend ",
                  transport.name());
}

absl::StatusOr<Peer*> PeerTable::Add(std::string_view encoded_info) {
  KVF_ASSIGN_OR_RETURN(const AgentInfo info, DecodeAgentInfo(encoded_info));
  const bool known = peers_.contains(info.incarnation);
  if (!known) KVF_RETURN_IF_ERROR(CheckSecret(info, encoded_info));
  KVF_ASSIGN_OR_RETURN(Peer * peer, AddToWorkWith(info, {.dials = true}));
  if (!peer->privacy().is_denied()) return peer;
  peer->Doubt();
  if (!known) peer->AwaitConfirmation();
  return peer;
}

absl::StatusOr<Peer*> PeerTable::AddCaller(std::string_view encoded_info) {
  KVF_ASSIGN_OR_RETURN(const AgentInfo info, DecodeAgentInfo(encoded_info));
  return AddToWorkWith(info, {});
}

absl::StatusOr<Peer*> PeerTable::AddDialled(std::string_view encoded_info,
                                            const std::string& via) {
  KVF_ASSIGN_OR_RETURN(const AgentInfo info, DecodeAgentInfo(encoded_info));
  return AddToWorkWith(info, {.dials = true, .via = via});
}

absl::StatusOr<Peer*> PeerTable::AddToWorkWith(const AgentInfo& info,
                                               const Approach& approach) {
  KVF_ASSIGN_OR_RETURN(Peer * peer, FindOrMake(info, approach));
  KVF_RETURN_IF_ERROR(peer->privacy().refusal());
  if (approach.dials) peer->Dial(approach);
  return peer;
}

absl::StatusOr<Peer*> PeerTable::FindOrMake(const AgentInfo& info,
                                            const Approach& approach) {
  if (Peer* known = Find(info.incarnation)) return known;
  KVF_ASSIGN_OR_RETURN(const std::vector<RailPair> rails, ChooseRails(info));
  if (peers_.size() >= kMaxPeers) {
    const auto unused = std::ranges::find_if(
        peers_, [](const auto& entry) { return entry.second->unused(); });
    if (unused == peers_.end())
      return Error(KVF_RESOURCE_EXHAUSTED, "this rank has ", peers_.size(),
                   " peers in use, and the fixed limit is ", kMaxPeers,
                   "; release those that it no longer needs");
    Forget(unused->first);
  }
  const auto known_before = forgotten_.find(info.incarnation);
  Peer::Owner& owner = *this;
  std::vector<Route> routes;
  routes.reserve(rails.size());
  for (const auto [ours, theirs] : rails)
    routes.push_back(
        {*transports_[ours], info.backends[theirs].address, approach});
  auto peer = std::make_unique<Peer>(
      info, self_, options_, PairTerms::Between(self_, info, rails),
      Privacy(self_, info, last_serial_), std::move(routes),
      known_before == forgotten_.end() ? Peer::History{} : known_before->second,
      reactor_, dispatcher_, owner);
  dispatcher_.AddPeer(peer->id(), info.host(), peer->terms().slots,
                      rails.size());
  return (peers_[info.incarnation] = std::move(peer)).get();
}

Peer* PeerTable::Find(Incarnation id) const {
  const auto found = peers_.find(id);
  return found == peers_.end() ? nullptr : found->second.get();
}

void PeerTable::AddTo(kvf_stats& stats) const {
  stats.peers = peers_.size();
  for (const auto& [id, peer] : peers_) {
    stats.rails_up += peer->rails().up().count();
    stats.rails_down += peer->rails().failing();
  }
}

std::map<std::string, uint64_t> PeerTable::CountByTransport() const {
  std::map<std::string, uint64_t> counts;
  for (const auto& [id, peer] : peers_) ++counts[peer->transport_name()];
  return counts;
}

bool PeerTable::Progress(bool thorough) {
  bool moved = false;
  for (const auto& transport : transports_) {
    if (thorough || transport->has_endpoints()) moved |= transport->Progress();
  }
  return moved;
}

void PeerTable::Flush() {
  std::erase_if(backlogged_,
                [this](Incarnation id) { return !peers_.at(id)->Flush(); });
}

void PeerTable::BeginFarewells() {
  for (const auto& [id, peer] : peers_) peer->BeginFarewell();
}

bool PeerTable::farewells_over() const {
  return std::ranges::all_of(
      peers_, [](const auto& entry) { return entry.second->farewell_over(); });
}

std::unique_ptr<Rail> PeerTable::NewRail(const Route& route,
                                         std::function<void()> on_change) {
  return std::make_unique<Rail>(route, pools_, std::move(on_change));
}

void PeerTable::OnReachedByTcp(const Peer& peer) {
  if (expects_rdma_) counters_.CountRdmaFallback(peer.name());
}

void PeerTable::OnBundle(absl::StatusOr<std::span<const std::byte>> bundle,
                         const std::shared_ptr<const void>& keeper) {
  absl::Status refusal = bundle.status();
  for (bool more = refusal.ok(); more; more = refusal.ok() && !bundle->empty())
    refusal = OnFrame(TakeFrame(*bundle), keeper);
  if (!refusal.ok()) counters_.CountRefusal(refusal, reactor_.now());
}

absl::Status PeerTable::CheckSecret(const AgentInfo& peer,
                                    std::string_view encoded) const {
  const Authenticator& authenticator = self_.authenticator;
  const bool proved =
      authenticator.VerifyProof(peer.incarnation, peer.secret_proof);
  if (proved &&
      (peer.exchange_key.empty() || IsSignedAgentInfo(encoded, authenticator)))
    return absl::OkStatus();
  const char* fault = "has another secret than this side";
  if (proved) fault = "has info that was changed on its way";
  if (peer.secret_proof.empty()) fault = "has no secret, and this side has one";
  if (!authenticator.keyed()) fault = "has a secret, and this side has none";
  return Error(KVF_UNAUTHENTICATED, "peer ", peer.name, " ", fault);
}

// Both sides must choose alike, so their preferences count equally.
absl::StatusOr<std::vector<RailPair>> PeerTable::ChooseRails(
    const AgentInfo& peer) const {
  const auto reaches = [&](RailPair pair) {
    const AgentInfo::BackendAddress& theirs = peer.backends[pair.theirs];
    return theirs.max_message_bytes >= kSmallestMessageLimit &&
           transports_[pair.ours]->backend().Reaches(theirs.address);
  };
  std::vector<RailPair> best;
  std::pair<size_t, std::string_view> best_place;
  for (size_t ours = 0; ours < transports_.size(); ++ours) {
    const std::string& name = transports_[ours]->name();
    const decltype(best_place) place(ours + FirstEntry(peer, name), name);
    if (ours != FirstEntry(self_.info, name) ||
        (!best.empty() && place >= best_place))
      continue;
    std::vector<RailPair> rails = PairRails(self_.info, peer, name, reaches);
    if (rails.empty()) continue;
    best = std::move(rails);
    best_place = place;
  }
  if (!best.empty()) return best;
  return Error(KVF_UNSUPPORTED, "no common backend reaches peer ", peer.name,
               ": it has ", BackendNames(peer), ", and this side has ",
               BackendNames(self_.info));
}

absl::Status PeerTable::OnFrame(std::span<const std::byte> frame,
                                const std::shared_ptr<const void>& keeper) {
  KVF_ASSIGN_OR_RETURN(Envelope envelope,
                       DecodeFrame(frame, self_.authenticator, keeper));
  // These were meant for an earlier life at this address, or come from one
  // forgotten.
  if (envelope.target != self_.info.incarnation) return absl::OkStatus();
  // One that may not be worked with is added too, so that it can be told why.
  if (!peers_.contains(envelope.source) && !envelope.hello.empty()) {
    KVF_ASSIGN_OR_RETURN(const AgentInfo info, DecodeAgentInfo(envelope.hello));
    KVF_RETURN_IF_ERROR(FindOrMake(info, {}).status());
  }
  Peer* peer = Find(envelope.source);
  if (peer != nullptr && peer->Hear(envelope) && envelope.transfer != 0 &&
      !std::holds_alternative<Unknown>(envelope.body))
    on_message_(*peer, envelope.transfer, std::move(envelope.body));
  return absl::OkStatus();
}

void PeerTable::Forget(Incarnation id) {
  const std::unique_ptr<Peer> peer = TakeEntry(peers_, id);
  KVF_CHECK(peer->unused());
  if (forgotten_.insert_or_assign(id, peer->history()).second)
    forgotten_order_.push_back(id);
  if (forgotten_order_.size() > kMostForgottenPeers) {
    forgotten_.erase(forgotten_order_.front());
    forgotten_order_.pop_front();
  }
  backlogged_.erase(id);
  peer->rails().Close();
  dispatcher_.RemovePeer(id);
}

}  // namespace kvf
