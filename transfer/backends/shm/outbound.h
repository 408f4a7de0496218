#ifndef KVFERRY_TRANSFER_BACKENDS_SHM_OUTBOUND_H_
#define KVFERRY_TRANSFER_BACKENDS_SHM_OUTBOUND_H_

#include <deque>
#include <memory>

#include "transfer/backends/events.h"
#include "transfer/backends/mapping.h"
#include "transfer/backends/shm/ring.h"
#include "transfer/backends/shm/socket.h"

namespace kvf::shm {

// One endpoint: the ring that we write, and what is waiting for room.
class Outbound {
 public:
  static absl::StatusOr<std::unique_ptr<Outbound>> Open(const Name& own,
                                                        const Name& peer,
                                                        EventQueue& events);
  Outbound(PeerId peer, UniqueFd socket, Mapping ring, EventQueue& events);

  const PeerId& peer() const { return peer_; }
  int socket() const { return socket_.get(); }

  // These queue. A record waits for every notice before it.
  void Notify(Parcel parcel);
  void Send(const Record& record, const std::byte* payload, OpId op);
  // Writes what there is room for.
  void Flush();
  void ReadDoorbells();
  bool socket_full() const { return accepted_ && !parcels_.empty(); }

  // Once this is an error, nothing more is written.
  const absl::Status& failure() const { return failure_; }
  void Fail(const absl::Status& cause) { failure_.Update(cause); }
  // Completes what is waiting, with `cause`.
  void FailSends(const absl::Status& cause);

 private:
  struct Waiting {
    Record record;
    const std::byte* payload;
    OpId op;
  };

  // Notes a failure, and returns whether the step was taken.
  bool Took(const absl::StatusOr<bool>& step);

  const PeerId peer_;
  const UniqueFd socket_;
  const Mapping ring_;
  RingWriter writer_;
  EventQueue& events_;
  std::deque<Parcel> parcels_;
  std::deque<Waiting> records_;
  absl::Status failure_;
  // The peer rings once as it accepts, and nothing is sent before. Descriptors
  // left in a frozen peer's backlog would count against the user's `ulimit -n`.
  bool accepted_ = false;
};

}  // namespace kvf::shm

#endif  // KVFERRY_TRANSFER_BACKENDS_SHM_OUTBOUND_H_
