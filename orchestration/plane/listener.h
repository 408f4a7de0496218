#ifndef KVFERRY_ORCHESTRATION_PLANE_LISTENER_H_
#define KVFERRY_ORCHESTRATION_PLANE_LISTENER_H_

#include "transfer/agent/config/address.h"
#include "transfer/base/time.h"
#include "transfer/base/unique_fd.h"

namespace kvf {

// The socket that ZeroMQ accepts callers on. With no descriptor for a caller,
// ZeroMQ's thread would try again without pause, so this turns the caller away.
class Listener {
 public:
  // `address` is numeric.
  static absl::StatusOr<Listener> Open(const HostPort& address);

  int socket() const { return socket_; }
  // Once ZeroMQ has the socket, closing it is ZeroMQ's job.
  void HandOver() { owned_.Release(); }

  // Call Check at each edge of socket() and of timer().
  int timer() const { return timer_.get(); }
  void Check();

 private:
  Listener() = default;

  UniqueFd owned_;
  int socket_ = -1;
  UniqueFd timer_;
  Time next_warning_ = Time::min();
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_PLANE_LISTENER_H_
