#include "transfer/agent/link/link.h"

#include <algorithm>
#include <utility>

#include "transfer/base/log.h"
#include "transfer/protocol/codec.h"

namespace kvf {
namespace {

constexpr size_t kMostQueuedMessages = 4096;
constexpr size_t kMostInABundle = 32;
constexpr size_t kMostPeerMemories = 4096;
// A peer that we have heard this recently cannot have forgotten us.
constexpr Duration kHelloAfter = std::chrono::seconds(1);
constexpr Duration kShortestMemory = std::chrono::seconds(10);

}  // namespace

Link::Hold::Hold(Link& link, bool busy) : link_(link), busy_(busy) {
  ++(busy_ ? link_.work_ : link_.holds_);
  link_.Rearm();
}

Link::Hold::~Hold() {
  --(busy_ ? link_.work_ : link_.holds_);
  link_.last_used_ = link_.context_.reactor.now();
  link_.Rearm();
}

Link::Link(Context& context, LinkObserver& observer, Transport& transport,
           const AgentInfo& peer, Memory memory)
    : context_(context),
      observer_(observer),
      transport_(transport),
      peer_(peer.incarnation),
      name_(peer.name),
      checksum_(peer.checksum || context.options.checksum),
      generation_(memory.generation),
      ledger_(memory.highest_transfer),
      liveness_(context.options.peer_timeout),
      last_used_(context.reactor.now()),
      timer_(context.reactor, [this] { OnTimer(); }) {
  const auto& theirs = *std::ranges::find(peer.backends, transport.name(),
                                          &AgentInfo::BackendAddress::name);
  const uint64_t longest =
      std::min(theirs.max_message_bytes, transport.traits().max_message_bytes);
  address_ = theirs.address;
  chunk_bytes_ = std::min({peer.chunk_bytes, context.options.chunk_size,
                           longest - kChunkOverheadBytes});
  frame_bytes_ = std::min<uint64_t>(longest, kControlBufferBytes);
  Rearm();
}

Link::~Link() { DropConnection(); }

size_t Link::control_room() const {
  return frame_bytes_ -
         std::min(frame_bytes_,
                  kFrameOverheadBytes + context_.encoded_info.size());
}

const std::string& Link::transport_name() {
  if (!transport_known_ && endpoint_ != 0) {
    // A backend knows for sure only once a send has completed.
    transport_known_ = has_sent_;
    const std::string carrier = transport_.backend().Transport(endpoint_);
    transport_name_ = carrier == transport_.name()
                          ? carrier
                          : absl::StrCat(transport_.name(), "/", carrier);
  }
  return transport_name_.empty() ? transport_.name() : transport_name_;
}

void Link::Say(TransferId transfer, MessageBody body) {
  if (messages_.size() >= kMostQueuedMessages) {
    return Break(Error(KVF_PEER_LOST, "the peer does not take its messages"));
  }
  messages_.push_back({transfer, std::move(body)});
  // One that follows closely on another waits for the loop's next flush, where
  // all such share a send.
  const bool waits =
      !control_sends_.empty() && messages_.size() < kMostInABundle;
  if (waits || Flush()) observer_.OnBacklog(*this);
  Rearm();
}

void Link::SendChunk(Chunk chunk) {
  chunks_.push_back(std::move(chunk));
  if (Flush()) observer_.OnBacklog(*this);
}

void Link::AbandonChunk(OpId op) {
  std::erase_if(chunks_, [op](const Chunk& chunk) { return chunk.op == op; });
  transport_.Abandon(op);
}

bool Link::Flush() {
  const auto drain = [this](const auto& queue, auto post) {
    while (broken_.ok() && !queue.empty()) {
      const absl::Status connected = Connect();
      const absl::StatusOr<bool> posted =
          connected.ok() ? (this->*post)() : connected;
      if (!posted.ok()) Break(posted.status());
      if (!posted.value_or(false)) return;
    }
  };
  drain(messages_, &Link::PostMessages);
  drain(chunks_, &Link::PostChunk);
  return broken_.ok() && !(messages_.empty() && chunks_.empty());
}

absl::StatusOr<std::shared_ptr<Home>> Link::ReceiveHome() {
  if (!transport_.traits().shares_staging) return transport_.home();
  KVF_RETURN_IF_ERROR(Connect());
  return transport_.HomeFor(endpoint_);
}

absl::StatusOr<std::shared_ptr<StagingMemory>> Link::MapPeerMemory(
    MemoryId memory) {
  if (const auto found = peer_memories_.find(memory);
      found != peer_memories_.end())
    return found->second;
  if (peer_memories_.size() >= kMostPeerMemories)
    return Error(KVF_RESOURCE_EXHAUSTED, "the peer shares too many buffers");
  KVF_RETURN_IF_ERROR(Connect());
  KVF_ASSIGN_OR_RETURN(UniqueFd memfd,
                       transport_.backend().TakePeerMemory(endpoint_, memory));
  KVF_ASSIGN_OR_RETURN(auto mapping,
                       context_.platform.memory.MapShared(std::move(memfd)));
  return peer_memories_[memory] = std::move(mapping);
}

bool Link::Hear(const Envelope& envelope) {
  const auto* ping = std::get_if<Ping>(&envelope.body);
  const bool wants_reply = ping != nullptr && ping->wants_reply;
  if (envelope.generation < generation_) {
    // The reply carries our generation, which is all that the peer lacks.
    if (wants_reply || std::holds_alternative<Control>(envelope.body))
      Say(0, Ping{});
    return false;
  }
  if (envelope.generation > generation_) {
    Retire(envelope.generation,
           Error(KVF_PEER_LOST, "the peer gave the connection up"),
           Retirement::kByPeer);
  }
  NoteLife();
  if (ping != nullptr && !wants_reply) awaits_farewell_ = false;
  if (wants_reply) Say(0, Ping{});
  return true;
}

void Link::NoteLife() {
  last_used_ = context_.reactor.now();
  hello_needed_at_ = last_used_ + kHelloAfter;
  broke_unheard_ = false;
  liveness_.Restart(last_used_);
}

void Link::BeginFarewell() {
  awaits_farewell_ =
      endpoint_ != 0 && context_.reactor.now() < hello_needed_at_;
  if (awaits_farewell_) Say(0, Ping{.wants_reply = true});
}

void Link::Break(const absl::Status& cause) {
  if (!broken_.ok()) return;
  broken_ =
      CodeOf(cause) == KVF_RESOURCE_EXHAUSTED ||
              CodeOf(cause) == KVF_UNSUPPORTED
          ? cause
          : Error(KVF_PEER_LOST, "the connection failed: ", cause.message());
  timer_.Set(context_.reactor.now());
}

absl::Status Link::Connect() {
  if (endpoint_ != 0) return absl::OkStatus();
  KVF_ASSIGN_OR_RETURN(
      endpoint_,
      transport_.Connect(address_, [this](const BackendEvent& event) {
        OnEndpointEvent(event);
      }));
  return absl::OkStatus();
}

absl::StatusOr<Link::Bundle> Link::EncodeBundle(
    std::span<std::byte> out) const {
  Bundle bundle;
  for (const Message& message : messages_) {
    const bool first = bundle.messages == 0;
    Envelope envelope{context_.info.incarnation, peer_, generation_,
                      message.transfer,          {},    message.body};
    if (first && context_.reactor.now() >= hello_needed_at_)
      envelope.hello = context_.encoded_info;
    const absl::StatusOr<size_t> length = EncodeFrame(
        envelope, context_.authenticator, out.subspan(bundle.bytes));
    if (!length.ok() && first) return length.status();
    if (!length.ok()) break;  // It starts the next bundle.
    bundle.bytes += *length;
    const auto* control = std::get_if<Control>(&message.body);
    if (control != nullptr && control->payload)
      bundle.payload_bytes += control->payload->size();
    if (++bundle.messages == kMostInABundle) break;
  }
  return bundle;
}

absl::StatusOr<bool> Link::PostMessages() {
  KVF_ASSIGN_OR_RETURN(Lease lease, context_.control_send_pool.Acquire(
                                        transport_.home(), peer_));
  if (!lease) return false;
  const absl::StatusOr<Bundle> bundle =
      EncodeBundle({lease.buffer()->data(), frame_bytes_});

  const OpId op = transport_.NewOp();
  Transport::Callback done = [this](const BackendEvent& event) {
    Lease sent = std::move(control_sends_.extract(event.id).mapped());
    if (!event.status.ok()) return Break(event.status);
    sent.Recycle();
    has_sent_ = true;
    Rearm();
  };
  absl::StatusOr<bool> posted =
      bundle.ok() ? transport_.Send(op, endpoint_, kControlTag, bundle->bytes,
                                    {lease.buffer()}, done)
                  : bundle.status();
  if (!posted.value_or(false)) {
    lease.Recycle();
    return posted;
  }
  control_sends_.emplace(op, std::move(lease));
  for (size_t i = 0; i < bundle->messages; ++i) messages_.pop_front();
  context_.counters.messages_sent += bundle->messages;
  context_.counters.message_bytes_sent += bundle->bytes - bundle->payload_bytes;
  return true;
}

absl::StatusOr<bool> Link::PostChunk() {
  Chunk& chunk = chunks_.front();
  auto sent = std::make_shared<Task>(std::move(chunk.sent));
  Transport::Callback done = [this, sent](const BackendEvent& event) {
    event.status.ok() ? (*sent)() : Break(event.status);
  };
  absl::StatusOr<bool> posted =
      chunk.loan.buffer
          ? transport_.Send(chunk.op, endpoint_, chunk.tag, chunk.length,
                            chunk.loan, done)
          : transport_.SendInPlace(chunk.op, endpoint_, chunk.tag, chunk.length,
                                   chunk.peer_memory, done);
  if (posted.value_or(false)) {
    chunks_.pop_front();
  } else {
    chunk.sent = std::move(*sent);
  }
  return posted;
}

void Link::OnEndpointEvent(const BackendEvent& event) {
  if (event.kind == BackendEvent::Kind::kEndpointFailed)
    return Break(event.status);
  const auto withdrawn = peer_memories_.extract(event.peer_memory);
  if (withdrawn) context_.copier.Forget(*withdrawn.mapped());
}

void Link::OnTimer() {
  const Time now = context_.reactor.now();
  if (!broken_.ok()) {
    // Once may be a stale connection. Twice in a row is a dead peer.
    const bool first_time = !broke_unheard_;
    Retire(generation_ + 1, absl::Status(broken_),
           first_time ? Retirement::kBroken : Retirement::kPeerLost);
    broke_unheard_ = first_time && busy();
    if (broke_unheard_) liveness_.PingSoon(now);
  } else if (busy()) {
    const Liveness::Verdict verdict = liveness_.Check(now);
    if (verdict == Liveness::Verdict::kPing) Say(0, Ping{.wants_reply = true});
    if (verdict == Liveness::Verdict::kSilent) {
      Retire(generation_ + 1,
             Error(KVF_PEER_LOST, "the peer was silent for ",
                   ToSeconds(context_.options.peer_timeout), "s"),
             Retirement::kPeerLost);
      broke_unheard_ = false;
      liveness_.Restart(now);
    }
  } else if (unused() && now >= forget_at()) {
    return observer_.OnForgettable(*this);
  }
  Rearm();
}

void Link::Retire(uint64_t next_generation, const absl::Status& cause,
                  Retirement why) {
  Log(work_ > 0 && why == Retirement::kPeerLost ? KVF_LOG_WARNING
                                                : KVF_LOG_INFO,
      "peer ", name_, ": ", cause.message());
  ++context_.counters.links_retired;
  DropConnection();
  generation_ = next_generation;
  broken_ = absl::OkStatus();
  hello_needed_at_ = Time::min();
  observer_.OnRetired(*this, cause, why);
}

void Link::DropConnection() {
  awaits_farewell_ = has_sent_ = transport_known_ = false;
  messages_.clear();
  chunks_.clear();
  for (const auto& [op, lease] : std::exchange(control_sends_, {}))
    transport_.Abandon(op);
  for (const auto& [id, memory] : std::exchange(peer_memories_, {}))
    context_.copier.Forget(*memory);
  if (endpoint_ != 0) transport_.Disconnect(std::exchange(endpoint_, 0));
}

Time Link::forget_at() const {
  return last_used_ +
         std::max({kShortestMemory, context_.options.quarantine_ttl,
                   4 * context_.options.peer_timeout});
}

void Link::Rearm() {
  if (busy() && !watching_) liveness_.Restart(context_.reactor.now());
  watching_ = busy();
  if (watching_) {
    timer_.SetNoLaterThan(liveness_.next_check());
  } else if (unused()) {
    timer_.SetNoLaterThan(forget_at());
  }
}

}  // namespace kvf
