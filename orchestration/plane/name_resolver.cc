#include "orchestration/plane/name_resolver.h"

#include <sys/eventfd.h>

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

absl::StatusOr<HostPort> Resolve(const HostPort& named) {
  const absl::StatusOr<std::string> host = LookUp(named.host);
  if (host.ok()) return HostPort{*host, named.port};
  // The C library says "unknown name" when it cannot open its files.
  KVF_RETURN_IF_ERROR(RequireHeadroom(
      host.status().message(), {.descriptors = 2, .bytes = size_t{1} << 20}));
  return Error(KVF_PEER_LOST, host.status().message());
}

}  // namespace

struct NameResolver::Shared {
  UniqueFd doorbell{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::set<std::string> pending;
  std::list<Answer> answers;
};

NameResolver::NameResolver() : shared_(std::make_shared<Shared>()) {}

bool NameResolver::IsNumeric(const std::string& host) {
  return host.find(':') != std::string::npos ||
         host.find_first_not_of("0123456789.") == std::string::npos;
}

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
