#ifndef KVFERRY_ORCHESTRATION_PLANE_RELAYS_H_
#define KVFERRY_ORCHESTRATION_PLANE_RELAYS_H_

#include <array>
#include <functional>
#include <map>
#include <string>

#include "transfer/agent/port/port.h"

namespace kvf {

// Joins the port's ZeroMQ callers to a ZeroMQ socket, which cannot adopt a
// connection. For each caller that socket dials a local one, and this carries
// the bytes between the two. ZeroMQ does not listen instead, because it aborts
// if it lacks a descriptor to accept a local caller with.
class Relays {
 public:
  // Has the socket dial `endpoint`, as the CURVE server of `key` unless that is
  // null. Returns false if it cannot.
  using Connect = std::function<bool(const std::string& endpoint,
                                     const Authenticator::Key* key)>;
  using Disconnect = std::function<void(const std::string& endpoint)>;

  // The poller keys that it uses have this bit.
  static constexpr uint64_t kKeyBit = uint64_t{1} << 63;

  Relays(Poller& poller, Connect connect, Disconnect disconnect);

  // The caller has been greeted already. It stays a stranger until the
  // handshake is over, since its HELLO could be a recording.
  void Add(Port::Caller caller, const Authenticator::Key* key);
  void OnReady(uint64_t key, uint32_t events);
  // Hangs up on the callers of any other secret.
  void KeepOnly(std::span<const Authenticator::Key> keys);

 private:
  enum Side : uint8_t { kCaller, kZeroMq };

  struct End {
    UniqueFd socket;
    std::string unsent;  // While it has any, the other end is not read.
    uint32_t watched = 0;
  };
  struct Relay {
    std::array<End, 2> ends;
    std::unique_ptr<Strangers::Pass> pass;
    std::string endpoint;
    Authenticator::Key key{};
    bool joined = false;  // Until then, ZeroMQ's end is a listener.
    bool caller_done = false;
    uint64_t bytes_from_zeromq = 0;
    uint64_t bytes_from_stranger = 0;
  };

  // These return false when the relay is over.
  bool Join(Relay& relay);
  bool Carry(Relay& relay, Side from);
  bool Watch(uint64_t id, Relay& relay);
  void Remove(uint64_t id);

  Poller& poller_;
  Connect connect_;
  Disconnect disconnect_;
  std::map<uint64_t, Relay> relays_;
  uint64_t last_id_ = 0;
  std::array<char, 64 << 10> buffer_{};
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_PLANE_RELAYS_H_
