#include "transfer/agent/port/port.h"

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "transfer/backends/introduction.h"
#include "transfer/base/log.h"

namespace kvf {
namespace {

// The poller's keys. A listener's is its index.
constexpr uint64_t kTimerKey = 1 << 16;
// So that a flood of callers takes only its turn on the loop.
constexpr int kAcceptsPerPoll = 16;
constexpr Duration kWarningGap = std::chrono::seconds(10);

size_t MostStrangers() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<rlim_t>(descriptors.rlim_cur / 8, 8, 512);
}

// It is short, and the first to be sent, so it fits.
bool Say(const UniqueFd& socket, std::string_view text) {
  return std::cmp_equal(
      send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL), text.size());
}

}  // namespace

Port::Port(Authenticator authenticator)
    : authenticator_(std::move(authenticator)),
      strangers_(MostStrangers()),
      last_key_(kTimerKey) {}

Port::~Port() {
  // A forked child's copy would otherwise keep the port.
  for (const UniqueFd& listener : listeners_)
    shutdown(listener.get(), SHUT_RDWR);
}

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const HostPort& listen,
                                                 Authenticator authenticator) {
  std::unique_ptr<Port> port(new Port(std::move(authenticator)));
  KVF_RETURN_IF_ERROR(port->poller_.Open());
  port->timer_.Reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!port->timer_.valid()) return SystemError("timerfd_create");
  KVF_RETURN_IF_ERROR(port->poller_.Add(port->timer_.get(), kTimerKey));
  KVF_RETURN_IF_ERROR(port->Listen(listen));
  return port;
}

absl::Status Port::AlsoListenOn(const std::string& host) {
  const HostPort wanted{host, address().port};
  const bool covered =
      address().wildcard() && (address().ipv6() || !wanted.ipv6());
  return covered || std::ranges::count(addresses_, wanted) > 0
             ? absl::OkStatus()
             : Listen(wanted);
}

void Port::Serve(char first_byte, Protocol* protocol) {
  protocols_[first_byte] = protocol;
}

void Port::SetAuthenticator(Authenticator authenticator) {
  authenticator_ = std::move(authenticator);
  for (const auto& [first_byte, protocol] : protocols_) {
    if (protocol != nullptr) protocol->OnSecretsChanged();
  }
}

bool Port::Poll() {
  const std::span<const epoll_event> ready = poller_.Ready();
  if (ready.empty()) return false;
  for (const epoll_event& event : ready) {
    const uint64_t key = event.data.u64;
    if (key < kTimerKey) Accept(listeners_[key].get());
    if (key > kTimerKey) Hear(key);
  }
  strangers_.DropOverdue(Clock::now());
  if (const Time due = strangers_.next_due();
      std::exchange(timer_due_, due) != due) {
    const int64_t at =
        due == kNever ? 0 : Duration(due.time_since_epoch()).count();
    const itimerspec once = {
        .it_value = {at / 1'000'000'000, at % 1'000'000'000}};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
  }
  return true;
}

absl::Status Port::Listen(HostPort address) {
  const std::string what = "cannot listen on " + address.ToString();
  KVF_ASSIGN_OR_RETURN(RawAddress local, RawAddress::From(address));
  UniqueFd listener(
      socket(local.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int fd = listener.get();
  if (fd < 0 || !SetSocketOption(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
      (address.ipv6() && !SetSocketOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
      bind(fd, local.get(), local.size) != 0 ||
      listen(fd, kLongestBacklog) != 0 ||
      getsockname(fd, local.get(), &local.size) != 0) {
    if (IsShortage(errno)) return SystemError(what);
    return Invalid(what, ": ", ErrnoText(errno),
                   errno == EADDRNOTAVAIL
                       ? "; an address that is not this host's goes in the "
                         "option advertise, with listen=0.0.0.0:PORT"
                       : "");
  }
  TuneConnection(fd);  // Each caller's socket inherits that.
  KVF_RETURN_IF_ERROR(poller_.Add(fd, listeners_.size()));
  address.port = local.ToHostPort().port;
  addresses_.push_back(std::move(address));
  listeners_.push_back(std::move(listener));
  return absl::OkStatus();
}

void Port::Accept(int listener) {
  for (int i = 0; i < kAcceptsPerPoll; ++i) {
    RawAddress from;
    UniqueFd socket(accept4(listener, from.get(), &from.size,
                            SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket.valid()) {
      // Linux says so even if nobody is waiting.
      if (i > 0 || !IsShortage(errno)) return;
      const absl::Status cause = SystemError("turning callers away");
      if (const Time now = Clock::now(); now >= next_warning_) {
        next_warning_ = now + kWarningGap;
        Log(KVF_LOG_WARNING, cause.message());
      }
      return TurnAwayCallers(listener);
    }
    if (!Say(socket, introduction::kPortSignature) ||
        !poller_.Add(socket.get(), ++last_key_).ok())
      continue;
    Caller& caller = visits_[last_key_].caller;
    caller.socket = std::move(socket);
    caller.pass = strangers_.Admit(caller.socket.get(), from.ToHostPort().host,
                                   Clock::now());
  }
}

void Port::Hear(uint64_t key) {
  Visit& visit = visits_.at(key);
  if (Read(visit)) return;
  auto ended = visits_.extract(key);
  Caller& caller = visit.caller;
  poller_.Remove(caller.socket.get());
  // One that hangs up without a word has only looked whether the port is open.
  if (caller.answer.empty()) return;
  Protocol* protocol = ProtocolOf(caller);
  if (protocol == nullptr || caller.challenge.empty() ||
      caller.answer.size() < visit.answer_bytes || !protocol->Admit(caller))
    caller.pass->Drop();
}

bool Port::Read(Visit& visit) const {
  Caller& caller = visit.caller;
  while (caller.answer.size() < visit.answer_bytes) {
    std::string bytes(visit.answer_bytes - caller.answer.size(), '\0');
    const ssize_t got =
        recv(caller.socket.get(), bytes.data(), bytes.size(), 0);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    caller.answer.append(bytes, 0, got);
    if (caller.answer.size() > 1) continue;
    const Protocol* protocol = ProtocolOf(caller);
    if (protocol == nullptr) return false;
    Protocol::Challenge challenge = protocol->MakeChallenge();
    if (!Say(caller.socket, challenge.text)) return false;
    caller.challenge = std::move(challenge.text);
    visit.answer_bytes = challenge.answer_bytes;
  }
  return false;
}

Port::Protocol* Port::ProtocolOf(const Caller& caller) const {
  const auto found = protocols_.find(caller.answer.front());
  return found == protocols_.end() ? nullptr : found->second;
}

}  // namespace kvf
