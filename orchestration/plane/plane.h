#ifndef KVFERRY_ORCHESTRATION_PLANE_PLANE_H_
#define KVFERRY_ORCHESTRATION_PLANE_PLANE_H_

#include <string>
#include <string_view>

#include "transfer/base/status.h"

namespace kvf {

// Carries session messages. It may lose, delay and repeat them. Receivers dial
// senders, and senders answer over the same connection. Loop thread only.
class Plane {
 public:
  // Never called from inside a call to Dial, HangUp or the two Sends.
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void OnCallerMessage(const std::string& route,
                                 std::string_view bytes) = 0;
    virtual void OnDialledMessage(const std::string& address,
                                  std::string_view bytes) = 0;
    // The connection broke. If `refusal` is set, trying again will not help.
    virtual void OnDisconnected(const std::string& address,
                                const absl::Status& refusal) = 0;
  };

  virtual ~Plane() = default;

  // Connects in the background, and again after any break, until HangUp.
  virtual absl::Status Dial(const std::string& address) = 0;
  virtual void HangUp(const std::string& address) = 0;
  // The numeric HOST:PORT that a dialled address has come to mean, if known.
  virtual std::string Resolved(const std::string& /*address*/) const {
    return "";
  }
  virtual void SendToDialled(const std::string& address,
                             std::string_view bytes) = 0;
  virtual void SendToCaller(const std::string& route,
                            std::string_view bytes) = 0;
  // Returns whether there was anything.
  virtual bool Poll(Handler& handler) = 0;
  // Readable when Poll has work, unless something was sent since the last Poll.
  virtual int wait_fd() const = 0;
  virtual bool needs_poll() const = 0;
  // An error while this process lacks the room for a new peer's connections. A
  // peer that seems absent may then be one that could not get through.
  virtual absl::Status CheckRoomForPeer() const { return absl::OkStatus(); }
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_PLANE_PLANE_H_
