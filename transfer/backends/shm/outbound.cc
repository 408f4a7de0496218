#include "transfer/backends/shm/outbound.h"

#include <fcntl.h>

#include <utility>

#include "transfer/backends/poller.h"

namespace kvf::shm {
namespace {

constexpr size_t kMostWaitingNotices = 8192;
constexpr int kMostDoorbellsPerRead = 16;

}  // namespace

absl::StatusOr<std::unique_ptr<Outbound>> Outbound::Open(const Name& own,
                                                         const Name& peer,
                                                         EventQueue& events) {
  KVF_ASSIGN_OR_RETURN(Connection connection, Dial(peer));
  UniqueFd memfd(memfd_create("kvferry-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memfd.valid() || ftruncate(memfd.get(), sizeof(Ring)) != 0 ||
      fcntl(memfd.get(), F_ADD_SEALS,
            F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return SystemError("cannot create a shared ring");
  }
  Mapping ring = Map(sizeof(Ring), memfd.get());
  if (!ring) return SystemError("cannot map a shared ring");
  auto outbound = std::make_unique<Outbound>(PeerId{peer, connection.process},
                                             std::move(connection.socket),
                                             std::move(ring), events);
  outbound->Notify(
      {{.kind = Notice::Kind::kHello, .name = own}, std::move(memfd)});
  return outbound;
}

Outbound::Outbound(PeerId peer, UniqueFd socket, Mapping ring,
                   EventQueue& events)
    : peer_(peer),
      socket_(std::move(socket)),
      ring_(std::move(ring)),
      writer_(*reinterpret_cast<Ring*>(ring_.get())),
      events_(events) {}

void Outbound::Notify(Parcel parcel) {
  if (parcels_.size() >= kMostWaitingNotices)
    failure_.Update(Error(
        KVF_PEER_LOST, "the peer does not read its socket: ", parcels_.size(),
        " notices wait, which is the fixed limit"));
  if (failure_.ok()) parcels_.push_back(std::move(parcel));
}

void Outbound::Send(const Record& record, const std::byte* payload, OpId op) {
  records_.push_back({record, payload, op});
}

void Outbound::Flush() {
  if (!accepted_ || !failure_.ok()) return;
  for (; !parcels_.empty(); parcels_.pop_front()) {
    const absl::StatusOr<bool> sent = SendParcel(socket(), parcels_.front());
    if (!sent.ok()) ReadDoorbells();  // The peer may have said why it closed.
    if (!Took(sent)) return;
  }
  for (; !records_.empty(); records_.pop_front()) {
    const Waiting& next = records_.front();
    if (!Took(writer_.Write(next.record, next.payload))) return;
    if (writer_.ReaderNeedsDoorbell()) RingDoorbell(socket());
    events_.Completed(next.op, absl::OkStatus());
  }
}

void Outbound::ReadDoorbells() {
  for (int i = 0; i < kMostDoorbellsPerRead; ++i) {
    const absl::StatusOr<std::optional<Parcel>> parcel =
        ReceiveParcel(socket());
    failure_.Update(parcel.status());
    if (!parcel.ok() || !parcel->has_value()) return;
    accepted_ = true;
  }
}

void Outbound::FailSends(const absl::Status& cause) {
  for (const Waiting& waiting : std::exchange(records_, {}))
    events_.Completed(waiting.op, cause);
  parcels_.clear();
}

bool Outbound::Took(const absl::StatusOr<bool>& step) {
  failure_.Update(step.status());
  return step.value_or(false);
}

}  // namespace kvf::shm
