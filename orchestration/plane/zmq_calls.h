// ZeroMQ's calls, as a guest in another's process must make them.
#ifndef KVFERRY_ORCHESTRATION_PLANE_ZMQ_CALLS_H_
#define KVFERRY_ORCHESTRATION_PLANE_ZMQ_CALLS_H_

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <zmq.hpp>

#include "transfer/base/host_port.h"
#include "transfer/base/shortage.h"

namespace kvf {

// Readies a socket for a numeric address, and returns that as an endpoint.
inline std::string Prepare(zmq::socket_t& socket, const HostPort& address) {
  socket.set(zmq::sockopt::ipv6, address.ipv6());
  return "tcp://" + address.ToString();
}

// Even a call that never waits polls a descriptor, which a profiler's signal
// can interrupt. Giving up between two frames would shift all later ones.
template <typename Call>
bool Uninterrupted(const Call& call) {
  while (call() < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

template <typename Call>
void Must(const Call& call) {
  if (!Uninterrupted(call)) throw zmq::error_t();
}

// `attach` is zmq_bind or zmq_connect.
inline void Attach(int (*attach)(void*, const char*), zmq::socket_t& socket,
                   const std::string& endpoint) {
  Must([&] { return attach(socket.handle(), endpoint.c_str()); });
}

inline absl::Status Failure(const std::string& what,
                            const zmq::error_t& error) {
  return IsShortage(error.num()) ? SystemError(what, error.num())
                                 : Invalid(what, ": ", error.what());
}

inline bool TrySend(zmq::socket_t& socket, std::string_view bytes,
                    bool more = false) {
  return Uninterrupted([&] {
    return zmq_send(socket.handle(), bytes.data(), bytes.size(),
                    ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0));
  });
}

// All frames of the next message, up to a few. Empty if there is none.
inline std::vector<zmq::message_t> TryReceive(zmq::socket_t& socket) {
  std::vector<zmq::message_t> frames;
  for (bool more = true; more;) {
    zmq::message_t frame;
    const auto receive = [&] {
      return zmq_msg_recv(frame.handle(), socket.handle(), ZMQ_DONTWAIT);
    };
    if (!Uninterrupted(receive)) break;
    more = frame.more();
    if (frames.size() < 8) frames.push_back(std::move(frame));
  }
  return frames;
}

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_PLANE_ZMQ_CALLS_H_
