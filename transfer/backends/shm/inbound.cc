#include "transfer/backends/shm/inbound.h"

#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "transfer/base/shortage.h"

namespace kvf::shm {
namespace {

constexpr size_t kMostUntaken = 512;
constexpr size_t kMostShared = 65536;

absl::Status OutOfPlace() {
  return Error(KVF_CORRUPTED, "the peer sent a notice that is out of place");
}

}  // namespace

Inbound::Inbound(Connection connection, const OnWithdrawn& on_withdrawn)
    : socket_(std::move(connection.socket)),
      on_withdrawn_(on_withdrawn),
      peer_{.process = connection.process} {}

absl::Status Inbound::ReadNotices(size_t most) {
  for (; most > 0; --most) {
    KVF_ASSIGN_OR_RETURN(std::optional<Parcel> parcel, ReceiveParcel(socket()));
    if (!parcel) break;
    KVF_RETURN_IF_ERROR(OnParcel(*std::move(parcel)));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Inbound::DeliverOne(Receives& receives) {
  KVF_ASSIGN_OR_RETURN(const std::optional<RingReader::Entry> entry,
                       reader().Peek());
  if (!entry || !receives.Deliver(peer_, *entry)) return false;
  reader().Pop();
  if (reader().WriterNeedsDoorbell()) RingDoorbell(socket());
  return true;
}

UniqueFd Inbound::Take(MemoryId memory) {
  const auto found = shared_.find(memory);
  if (found == shared_.end() || !found->second.valid()) return {};
  --untaken_;
  return std::move(found->second);
}

void Inbound::WithdrawAll() {
  while (!shared_.empty()) Withdraw(shared_.begin()->first);
}

absl::Status Inbound::OnParcel(Parcel parcel) {
  const Notice& notice = parcel.notice;
  if (!introduced())
    return notice.kind == Notice::Kind::kHello ? OnHello(parcel) : OutOfPlace();
  switch (notice.kind) {
    case Notice::Kind::kDoorbell:
      return absl::OkStatus();
    case Notice::Kind::kShare:
    case Notice::Kind::kShareDevice:
      if (untaken_ >= kMostUntaken || shared_.size() >= kMostShared) {
        return Error(KVF_RESOURCE_EXHAUSTED, "the peer has shared ",
                     shared_.size(), " staging buffers, of which ", untaken_,
                     " are unused, and the fixed limits are ", kMostShared,
                     " and ", kMostUntaken);
      }
      if (!shared_.try_emplace(notice.memory, std::move(parcel.memfd)).second)
        return OutOfPlace();
      ++untaken_;
      return absl::OkStatus();
    case Notice::Kind::kWithdraw:
      Withdraw(notice.memory);
      return absl::OkStatus();
    default:
      return OutOfPlace();
  }
}

absl::Status Inbound::OnHello(const Parcel& hello) {
  struct stat file{};
  if (fstat(hello.memfd.get(), &file) == 0 && file.st_size == sizeof(Ring)) {
    ring_ = Map(sizeof(Ring), hello.memfd.get());
    if (!ring_ && IsShortage(errno))
      return SystemError("cannot map the peer's ring", errno);
  }
  if (!ring_) return Error(KVF_CORRUPTED, "the peer's ring cannot be mapped");
  peer_.name = hello.notice.name;
  reader_.emplace(*reinterpret_cast<Ring*>(ring_.get()));
  return absl::OkStatus();
}

void Inbound::Withdraw(MemoryId memory) {
  const auto withdrawn = shared_.extract(memory);
  if (!withdrawn) return;
  if (withdrawn.mapped().valid()) {
    --untaken_;
  } else {
    on_withdrawn_(peer_, memory);
  }
}

}  // namespace kvf::shm
