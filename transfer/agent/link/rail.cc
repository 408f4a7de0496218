#include "transfer/agent/link/rail.h"

#include <utility>

#include "transfer/base/check.h"
#include "transfer/plan/resolve.h"

namespace kvf {
namespace {

constexpr size_t kMostPeerBuffers = 4096;

}  // namespace

Rail::Rail(const Route& route, StagingPools& pools,
           std::function<void()> on_change)
    : transport_(route.transport),
      pools_(pools),
      address_(route.address),
      approach_(route.approach),
      on_change_(std::move(on_change)),
      name_(transport_.name()) {}

void Rail::Close() {
  queued_chunks_.clear();
  for (const auto& [op, sent] : std::exchange(chunks_in_flight_, {}))
    transport_.Abandon(op);
  for (const auto& [op, lease] : std::exchange(bundles_, {}))
    transport_.Abandon(op);
  for (const auto& [id, buffer] : std::exchange(peer_buffers_, {}))
    Forget(buffer);
  if (connected()) transport_.Disconnect(std::exchange(endpoint_, 0));
}

void Rail::Fail(const absl::Status& cause) {
  if (!failure_.ok()) return;
  // These two say that the fault is on this side.
  const bool local = CodeOf(cause) == KVF_RESOURCE_EXHAUSTED ||
                     CodeOf(cause) == KVF_UNSUPPORTED;
  unreachable_ = CodeOf(cause) == KVF_DEADLINE_EXCEEDED;
  failure_ =
      local ? cause
            : Error(KVF_PEER_LOST, "the connection failed: ", cause.message());
  on_change_();
}

const std::string& Rail::name() {
  if (!name_is_final_ && connected()) {
    // A backend knows for sure only once a send has completed.
    name_is_final_ = has_sent_;
    const std::string carrier = transport_.backend().Transport(endpoint_);
    name_ = carrier == transport_.name()
                ? carrier
                : absl::StrCat(transport_.name(), "/", carrier);
  }
  return name_;
}

bool Rail::SendBundle(Lease lease, size_t length) {
  const OpId op = transport_.NewOp();
  Transport::Callback done = [this](const BackendEvent& event) {
    Lease sent = TakeEntry(bundles_, event.id);
    if (!event.status.ok()) return Fail(event.status);
    sent.Recycle();
    has_sent_ = true;
    on_change_();
  };
  if (!Connect() ||
      !WasPosted(transport_.Send(op, endpoint_, kControlTag, length,
                                 {lease.buffer()}, done))) {
    lease.Recycle();
    return false;
  }
  bundles_.emplace(op, std::move(lease));
  return true;
}

OpId Rail::QueueChunk(Chunk chunk) {
  return queued_chunks_.emplace_back(transport_.NewOp(), std::move(chunk))
      .first;
}

void Rail::AbandonChunk(OpId op) noexcept {
  std::erase_if(queued_chunks_,
                [op](const auto& queued) { return queued.first == op; });
  if (chunks_in_flight_.erase(op) > 0) transport_.Abandon(op);
}

void Rail::SendChunks() {
  for (; !queued_chunks_.empty() && Connect(); queued_chunks_.pop_front()) {
    auto& [op, chunk] = queued_chunks_.front();
    Transport::Callback done = [this](const BackendEvent& event) {
      Task sent = TakeEntry(chunks_in_flight_, event.id);
      event.status.ok() ? sent() : Fail(event.status);
    };
    if (!WasPosted(chunk.buffer
                       ? transport_.Send(op, endpoint_, chunk.tag, chunk.length,
                                         {chunk.buffer}, done)
                       : transport_.SendInPlace(op, endpoint_, chunk.tag,
                                                chunk.length, chunk.peer_memory,
                                                done)))
      return;
    chunks_in_flight_.emplace(op, std::move(chunk.sent));
  }
}

std::shared_ptr<BufferDomain> Rail::ReceiveDomain(Sharing sharing) {
  if (!transport_.traits().shares_staging) return transport_.domain();
  return Connect() ? transport_.DomainFor(endpoint_, sharing) : nullptr;
}

absl::StatusOr<std::shared_ptr<StagingMemory>> Rail::MapPeerBuffer(
    MemoryId id, Sharing sharing) {
  if (!peer_buffers_.contains(id)) {
    if (peer_buffers_.size() >= kMostPeerBuffers) {
      return Error(
          KVF_RESOURCE_EXHAUSTED, "the peer shares ", peer_buffers_.size() + 1,
          " staging buffers, and the fixed limit is ", kMostPeerBuffers,
          "; lower its staging_size, or raise its chunk_size");
    }
    if (!Connect()) return failure_;
    absl::StatusOr<UniqueFd> memfd =
        transport_.backend().TakePeerMemory(endpoint_, id);
    if (!memfd.ok()) {
      // The peer would credit it again, and shares afresh only on a new rail.
      Fail(memfd.status());
      return memfd.status();
    }
    peer_buffers_[id].memfd = *std::move(memfd);
  }
  PeerBuffer& buffer = peer_buffers_.at(id);
  if (!buffer.mapping) {
    KVF_ASSIGN_OR_RETURN(buffer.mapping,
                         pools_.MapPeerBuffer(buffer.memfd, sharing));
    buffer.memfd.Reset();
    // Without its twin, the buffer still serves.
    if (sharing.twinned)
      AdoptTwin(transport_.backend(), endpoint_, *buffer.mapping).IgnoreError();
  }
  return buffer.mapping;
}

bool Rail::WouldTwinIn(kvf_memory memory) const {
  return SameMemory(memory, pools_.twin_memory());
}

// Returns whether the rail can be used.
bool Rail::Connect() {
  if (!connected() && failure_.ok()) {
    const absl::StatusOr<EndpointId> endpoint = transport_.Connect(
        address_, approach_,
        [this](const BackendEvent& event) { OnEndpointEvent(event); });
    endpoint_ = endpoint.value_or(0);
    if (!endpoint.ok()) Fail(endpoint.status());
  }
  return failure_.ok();
}

bool Rail::WasPosted(const absl::StatusOr<bool>& posted) {
  if (!posted.ok()) Fail(posted.status());
  return posted.value_or(false);
}

void Rail::OnEndpointEvent(const BackendEvent& event) {
  if (event.kind == BackendEvent::Kind::kEndpointFailed)
    return Fail(event.status);
  if (const auto withdrawn = peer_buffers_.extract(event.peer_memory))
    Forget(withdrawn.mapped());
}

void Rail::Forget(const PeerBuffer& buffer) {
  if (buffer.mapping) pools_.ForgetPeerBuffer(*buffer.mapping);
}

}  // namespace kvf
