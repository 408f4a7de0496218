#include "orchestration/plane/name_resolver.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <mutex>
#include <new>
#include <set>
#include <system_error>
#include <utility>

#include "transfer/base/shortage.h"
#include "transfer/base/thread.h"
#include "transfer/base/unique_fd.h"

namespace kvf {
namespace {

constexpr size_t kMostAddressesTried = 8;
constexpr int kConnectMilliseconds = 1000;

// All are dialled at once, so that one that is silent delays no other.
HostPort FirstToAnswer(const std::vector<std::string>& hosts, uint16_t port) {
  std::vector<UniqueFd> sockets;
  std::vector<pollfd> tries;
  for (size_t i = 0; i < std::min(hosts.size(), kMostAddressesTried); ++i) {
    const RawAddress to =
        RawAddress::From({hosts[i], port}).value_or(RawAddress());
    const int fd =
        sockets
            .emplace_back(socket(to.family(),
                                 SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))
            .get();
    const bool begun =
        connect(fd, to.get(), to.size) == 0 || errno == EINPROGRESS;
    tries.push_back({.fd = begun ? fd : -1, .events = POLLOUT});
  }
  const auto is_pending = [](const pollfd& one) { return one.fd >= 0; };
  while (std::ranges::any_of(tries, is_pending) &&
         poll(tries.data(), tries.size(), kConnectMilliseconds) > 0) {
    for (size_t i = 0; i < tries.size(); ++i) {
      if (tries[i].revents == POLLOUT) return {hosts[i], port};
      if (tries[i].revents != 0) tries[i].fd = -1;
    }
  }
  return {hosts.front(), port};
}

absl::StatusOr<HostPort> Resolve(const HostPort& named) {
  const absl::StatusOr<std::vector<std::string>> hosts = LookUpAll(named.host);
  if (hosts.ok()) {
    return hosts->size() == 1 ? HostPort{hosts->front(), named.port}
                              : FirstToAnswer(*hosts, named.port);
  }
  // The C library says "unknown name" when it cannot open its files.
  KVF_RETURN_IF_ERROR(RequireHeadroom(
      hosts.status().message(), {.descriptors = 2, .bytes = size_t{1} << 20}));
  return Error(KVF_PEER_LOST, hosts.status().message());
}

}  // namespace

struct NameResolver::Shared {
  UniqueFd doorbell{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::set<std::string> pending;
  std::list<Answer> answers;
};

NameResolver::NameResolver() : shared_(std::make_shared<Shared>()) {}

absl::Status NameResolver::Start(const std::string& key, HostPort named) try {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->pending.contains(key)) return absl::OkStatus();
  // Made here, so that the thread can answer without the heap.
  std::set<std::string> pending = {key};
  std::list<Answer> answer = {
      {key, SystemError("cannot resolve the name", ENOMEM)}};
  StartThread("kvferry-resolve", [shared = shared_, named = std::move(named),
                                  answer = std::move(answer)]() mutable {
    try {
      answer.front().address = Resolve(named);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
      // The answer says so already.
    }
    const std::lock_guard answering(shared->mutex);
    shared->pending.erase(answer.front().key);
    shared->answers.splice(shared->answers.end(), answer);
    eventfd_write(shared->doorbell.get(), 1);
  }).detach();
  shared_->pending.merge(pending);
  return absl::OkStatus();
} catch (const std::system_error& refusal) {
  return Error(KVF_RESOURCE_EXHAUSTED, refusal.what());
}

int NameResolver::wait_fd() const { return shared_->doorbell.get(); }

std::list<NameResolver::Answer> NameResolver::Take() {
  const std::lock_guard lock(shared_->mutex);
  eventfd_t ignored = 0;
  eventfd_read(shared_->doorbell.get(), &ignored);
  return std::exchange(shared_->answers, {});
}

}  // namespace kvf
