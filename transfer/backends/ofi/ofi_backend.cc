// The backend over libfabric's reliable, unconnected, tagged endpoints.

#include <sys/timerfd.h>

#include <chrono>
#include <utility>

#include "transfer/backends/address.h"
#include "transfer/backends/export.h"
#include "transfer/backends/ofi/inbox.h"
#include "transfer/backends/ofi/lifelines.h"
#include "transfer/backends/ofi/outbox.h"
#include "transfer/base/time.h"

namespace kvf {
namespace ofi {
namespace {

// How often a busy loop looks at the lifelines, and for stray messages.
constexpr Duration kChoreInterval = std::chrono::milliseconds(1);
// Nothing announces that the provider can take a send again.
constexpr Duration kRetryInterval = std::chrono::milliseconds(2);
// libfabric starts once in a process, and for good goes without a provider that
// it could not load then.
constexpr Headroom kRoomToOpen = {.descriptors = 20, .bytes = size_t{48} << 20};
// After this many sleeps in a row with nothing to show, the cause is sought.
constexpr int kMostIdleWakes = 16;
constexpr Duration kRecountInterval = std::chrono::milliseconds(200);

class OfiBackend final : public Backend {
 public:
  explicit OfiBackend(BackendConfig config) : config_(std::move(config)) {}
  OfiBackend(const OfiBackend&) = delete;
  OfiBackend& operator=(const OfiBackend&) = delete;
  // The provider lets go of contexts and buffers before they are freed.
  ~OfiBackend() override {
    outbox_.Stop();
    fabric_.Stop();
  }

  absl::Status Open() {
    KVF_RETURN_IF_ERROR(RequireHeadroom("cannot start libfabric", kRoomToOpen));
    KVF_ASSIGN_OR_RETURN(const SocketAddress host,
                         SocketAddress::FromHost(config_.host));
    KVF_RETURN_IF_ERROR(poller_.Open());
    const absl::StatusOr<SocketAddress> listening =
        lifelines_.Listen(host, config_.ports);
    KVF_RETURN_IF_ERROR(Annotate(listening.status(), config_.host));
    lifeline_ = *listening;

    KVF_ASSIGN_OR_RETURN(Info info, ChooseProvider(config_, host));
    const std::string provider =
        absl::StrCat("libfabric's ", info->fabric_attr->prov_name);
    realm_ = absl::StrCat(provider, " (address format ", info->addr_format,
                          ") with ", host.Realm());
    KVF_RETURN_IF_ERROR(Annotate(fabric_.Open(std::move(info), config_),
                                 "cannot start ", provider));
    KVF_RETURN_IF_ERROR(inbox_.Open());
    if (fabric_.wait_fd() < 0) return absl::OkStatus();

    retry_timer_.Reset(
        timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    if (!retry_timer_.valid()) return SystemError("timerfd_create");
    KVF_RETURN_IF_ERROR(poller_.Add(retry_timer_.get(), 0));
    return poller_.Add(fabric_.wait_fd(), 0);
  }

  BackendTraits traits() const override {
    return {.tag_bits = fabric_.tag_bits(),
            .max_message_bytes = fabric_.info().ep_attr->max_msg_size,
            .sending_is_the_limit = CoreProvider(fabric_.info()) == "tcp"};
  }
  std::string address() const override {
    return PackAddress({realm_, lifeline_.Pack() + fabric_.name()});
  }
  bool Reaches(std::string_view address) const override {
    return PayloadInRealm(address, realm_).ok();
  }

  absl::StatusOr<EndpointId> Connect(std::string_view address) override {
    KVF_ASSIGN_OR_RETURN(const std::string_view payload,
                         PayloadInRealm(address, realm_));
    const size_t split = lifeline_.Pack().size();
    KVF_ASSIGN_OR_RETURN(const SocketAddress lifeline,
                         lifeline_.UnpackPeer(payload.substr(0, split)));
    KVF_RETURN_IF_ERROR(RequireHeadroom("cannot connect", kRoomToConnect));
    KVF_ASSIGN_OR_RETURN(const EndpointId endpoint,
                         outbox_.Connect(payload.substr(split)));
    absl::Status attached = lifelines_.Attach(endpoint, lifeline);
    if (attached.ok()) return endpoint;
    outbox_.Disconnect(endpoint);
    return attached;
  }

  void Disconnect(EndpointId endpoint) override {
    lifelines_.Detach(endpoint);
    outbox_.Disconnect(endpoint);
  }

  std::string Transport(EndpointId /*endpoint*/) override {
    return std::string(CoreProvider(fabric_.info()));
  }

  absl::StatusOr<MemoryId> Register(std::byte* data, size_t length) override {
    return fabric_.Register(data, length);
  }
  void Deregister(MemoryId memory) override { fabric_.Deregister(memory); }

  absl::StatusOr<bool> Send(EndpointId endpoint, uint64_t tag,
                            BackendBuffer buffer, OpId op) override {
    KVF_RETURN_IF_ERROR(outbox_.Send(endpoint, tag, buffer, op));
    return true;
  }
  absl::StatusOr<bool> Receive(uint64_t tag, BackendBuffer buffer,
                               OpId op) override {
    return inbox_.Receive(tag, buffer, op);
  }
  void CancelReceive(OpId op) override { inbox_.Cancel(op); }

  bool Progress(std::vector<BackendEvent>& events) override {
    if (const Time now = Clock::now(); now >= next_chores_) {
      next_chores_ = now + kChoreInterval;
      for (auto& peer : lifelines_.Poll()) gone_.push_back(std::move(peer));
      fabric_.DrainEvents();
      if (!std::exchange(slept_, false)) inbox_.Peek();
    }
    bool moved = outbox_.RetryBacklog();
    bool emptied = false;
    // An exception leaves the rest of the batch for the next call.
    if (dispatched_ == completions_.size()) {
      completions_.clear();
      dispatched_ = 0;
      emptied = fabric_.Read(completions_);
    }
    while (dispatched_ < completions_.size())
      moved |= Dispatch(completions_[dispatched_++]);
    if (emptied && outbox_.has_closed_senders())
      outbox_.EndSendsOfClosedSenders();
    if (moved) idle_wakes_ = 0;
    inbox_.Advance();
    if (!gone_.empty() && last_words_.Over(moved)) {
      for (const auto& [endpoint, cause] : std::exchange(gone_, {}))
        outbox_.Fail(endpoint, cause);
    }
    return events_.MoveTo(events) || moved;
  }

  int wait_fd() const override {
    return fabric_.wait_fd() < 0 ? -1 : poller_.fd();
  }

  bool PrepareToSleep() override {
    inbox_.Advance();
    if (!events_.empty() || !gone_.empty() || outbox_.has_closed_senders())
      return false;
    if (wait_fd() < 0) return true;
    if (!NoMessageIsWaiting() || !fabric_.TryWait()) return false;
    NoteSleep();
    if (std::exchange(retry_armed_, outbox_.backlogged() || starved_) ||
        retry_armed_) {
      const itimerspec once = {
          .it_value = {.tv_nsec = retry_armed_ ? kRetryInterval.count() : 0}};
      timerfd_settime(retry_timer_.get(), 0, &once, nullptr);
    }
    slept_ = true;
    next_chores_ = Time::min();
    return true;
  }

 private:
  // Returns whether it is more than a peek that found nothing.
  bool Dispatch(const Completion& completion) {
    completion.role == Role::kSend ? outbox_.OnCompletion(completion)
                                   : inbox_.OnCompletion(completion);
    return completion.role != Role::kPeek || completion.error == 0;
  }

  // A caller that the provider has no descriptor to accept keeps the provider's
  // own descriptor readable. The timer stands in for it meanwhile.
  void NoteSleep() {
    if (!starved_ && ++idle_wakes_ < kMostIdleWakes) return;
    idle_wakes_ = 0;
    const Time now = Clock::now();
    if (starved_ && now < next_recount_) return;
    next_recount_ = now + kRecountInterval;
    const bool starved = !RequireHeadroom("", {.descriptors = 1}).ok();
    if (std::exchange(starved_, starved) == starved) return;
    // Changing a member allocates nothing, so it cannot fail.
    poller_.Change(fabric_.wait_fd(), 0, starved ? 0 : uint32_t{EPOLLIN})
        .IgnoreError();
  }

  // A waiting message wakes nobody, so the provider must not advance between
  // the last look and the sleep. One that answers peeks later is looked at
  // again on waking.
  bool NoMessageIsWaiting() {
    if (!inbox_.Peek()) return true;
    const std::optional<Completion> answer = fabric_.ReadFailure();
    return !answer || !Dispatch(*answer);
  }

  const BackendConfig config_;
  EventQueue events_;
  Poller poller_;
  Lifelines lifelines_{poller_};
  Fabric fabric_{poller_};
  Inbox inbox_{fabric_, events_};
  Outbox outbox_{fabric_, events_};
  SocketAddress lifeline_;
  std::string realm_;

  std::vector<Completion> completions_;
  size_t dispatched_ = 0;
  std::vector<std::pair<EndpointId, absl::Status>> gone_;
  LastWords last_words_;
  Time next_chores_;
  UniqueFd retry_timer_;
  bool retry_armed_ = false;
  bool slept_ = false;
  int idle_wakes_ = 0;
  bool starved_ = false;
  Time next_recount_;
};

}  // namespace
}  // namespace ofi

absl::StatusOr<std::unique_ptr<Backend>> OpenThisBackend(
    const BackendConfig& config) {
  auto backend = std::make_unique<ofi::OfiBackend>(config);
  KVF_RETURN_IF_ERROR(backend->Open());
  return backend;
}

}  // namespace kvf
