#ifndef KVFERRY_COMMON_PROCESS_CHANNEL_H_
#define KVFERRY_COMMON_PROCESS_CHANNEL_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/process/descriptor.h"

namespace kvf::process {

// Whole messages over a stream socket.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // If the other end has gone or has stopped reading, the channel ends instead.
  void Send(std::string_view message);
  // The other end reads what has been sent, and then finds the end.
  void HangUp() const;
  // Does not wait.
  std::optional<std::string> TryReceive();
  // Throws if the channel ends or `limit` seconds pass first.
  std::string Receive(double limit = 1e9);

  // Nothing more will arrive, though TryReceive may have messages left.
  bool ended() const { return ended_; }
  int fd() const { return socket_.get(); }

 private:
  void ReadSome();
  std::optional<std::string> TakeMessage();

  Descriptor socket_;
  std::string inbox_;
  bool ended_ = false;
};

// Returns when one of `fds` is readable, or after `seconds`, or sooner.
void AwaitInput(std::span<const int> fds, double seconds);

}  // namespace kvf::process

#endif  // KVFERRY_COMMON_PROCESS_CHANNEL_H_
