#include "transfer/agent/link/transport.h"

#include <algorithm>
#include <utility>

namespace kvf {

class Transport::BackendHome final : public Home {
 public:
  // With an endpoint, buffers are shared with its peer.
  BackendHome(const std::shared_ptr<Backend>& backend, EndpointId endpoint)
      : backend_(backend), endpoint_(endpoint) {}

  bool shareable() const override { return endpoint_ != 0; }
  bool open() const override { return open_ && !backend_.expired(); }
  void Close() { open_ = false; }

  absl::StatusOr<uint64_t> Register(StagingMemory& memory) override {
    const std::shared_ptr<Backend> backend = backend_.lock();
    if (shareable())
      return backend->Share(endpoint_, memory.data(), memory.size(),
                            memory.TakeFd());
    return backend->Register(memory.data(), memory.size());
  }
  void Deregister(uint64_t id) override {
    if (const std::shared_ptr<Backend> backend = backend_.lock())
      backend->Deregister(id);
  }

 private:
  std::weak_ptr<Backend> backend_;
  EndpointId endpoint_;
  bool open_ = true;
};

Transport::Transport(Context& context, std::string name,
                     std::unique_ptr<Backend> backend, size_t control_receives,
                     BundleHandler on_bundle)
    : context_(context),
      name_(std::move(name)),
      backend_(std::move(backend)),
      traits_(backend_->traits()),
      control_receives_(control_receives),
      on_bundle_(std::move(on_bundle)),
      home_(std::make_shared<BackendHome>(backend_, 0)) {}

// The backend goes first, while all the memory that it was lent is still
// mapped.
Transport::~Transport() {
  backend_ = nullptr;
  for (auto& [op, lease] : control_leases_) lease.Recycle();
}

std::shared_ptr<Home> Transport::HomeFor(EndpointId endpoint) {
  std::shared_ptr<BackendHome>& home = shared_homes_[endpoint];
  if (!home) home = std::make_shared<BackendHome>(backend_, endpoint);
  return home;
}

absl::StatusOr<EndpointId> Transport::Connect(
    std::string_view address,
    std::function<void(const BackendEvent&)> on_event) {
  KVF_ASSIGN_OR_RETURN(const EndpointId endpoint, backend_->Connect(address));
  endpoints_[endpoint] = std::move(on_event);
  return endpoint;
}

void Transport::Disconnect(EndpointId endpoint) {
  endpoints_.erase(endpoint);
  if (const auto home = shared_homes_.extract(endpoint)) {
    home.mapped()->Close();
    context_.receive_pool.DropClosedHomes();
  }
  backend_->Disconnect(endpoint);
}

absl::StatusOr<bool> Transport::Send(OpId op, EndpointId endpoint, uint64_t tag,
                                     size_t length, const Loan& loan,
                                     Callback& done) {
  return Track(
      backend_->Send(endpoint, tag,
                     {loan.buffer->id(), loan.buffer->data(), length}, op),
      op, loan, done);
}

absl::StatusOr<bool> Transport::SendInPlace(OpId op, EndpointId endpoint,
                                            uint64_t tag, size_t length,
                                            MemoryId peer_memory,
                                            Callback& done) {
  return Track(backend_->SendInPlace(endpoint, tag, peer_memory, length, op),
               op, {}, done);
}

absl::StatusOr<bool> Transport::Receive(OpId op, uint64_t tag, size_t length,
                                        const Loan& loan, Callback& done) {
  return Track(backend_->Receive(
                   tag, {loan.buffer->id(), loan.buffer->data(), length}, op),
               op, loan, done);
}

void Transport::CancelReceive(OpId op) {
  if (ops_.contains(op)) backend_->CancelReceive(op);
}

void Transport::Abandon(OpId op) {
  const auto found = ops_.find(op);
  if (found == ops_.end()) return;
  if (found->second.loan.buffer) {
    found->second.done = nullptr;
  } else {
    ops_.erase(found);
  }
}

absl::Status Transport::PostControlReceives() {
  while (lacks_control_receives()) {
    KVF_ASSIGN_OR_RETURN(Lease lease,
                         context_.control_receive_pool.Acquire(home_, 0));
    if (!lease) break;
    const OpId op = NewOp();
    Callback done = [this](const BackendEvent& event) {
      OnControlReceived(event);
    };
    const size_t length =
        std::min<uint64_t>(kControlBufferBytes, traits_.max_message_bytes);
    const absl::StatusOr<bool> posted =
        Receive(op, kControlTag, length, {lease.buffer()}, done);
    if (!posted.value_or(false)) {
      lease.Recycle();
      return posted.status();
    }
    control_leases_.emplace(op, std::move(lease));
  }
  return absl::OkStatus();
}

bool Transport::Progress() {
  events_.clear();
  const bool moved = backend_->Progress(events_);
  for (const BackendEvent& event : events_) {
    if (event.kind != BackendEvent::Kind::kCompleted) {
      if (const auto found = endpoints_.find(event.id);
          found != endpoints_.end())
        std::function(found->second)(event);
    } else if (auto op = ops_.extract(event.id); op && op.mapped().done) {
      op.mapped().loan = {};
      op.mapped().done(event);
    }
  }
  // A failure here is passing, such as a full quarantine: the engine comes
  // back.
  PostControlReceives().IgnoreError();
  return moved || !events_.empty();
}

absl::StatusOr<bool> Transport::Track(absl::StatusOr<bool> posted, OpId op,
                                      const Loan& loan, Callback& done) {
  if (posted.value_or(false)) ops_.emplace(op, Op{loan, std::move(done)});
  if (posted.ok() && !*posted) context_.RetrySoon();
  return posted;
}
void Transport::OnControlReceived(const BackendEvent& event) {
  Lease lease = std::move(control_leases_.extract(event.id).mapped());
  if (event.status.ok()) {
    on_bundle_({lease.buffer()->data(), event.length});
  } else if (CodeOf(event.status) == KVF_CORRUPTED) {
    context_.CountRefusal(Annotate(event.status, "an oversized frame"));
  } else {
    return;  // Its sender failed part way, so the buffer goes to quarantine.
  }
  lease.Recycle();
}

}  // namespace kvf
