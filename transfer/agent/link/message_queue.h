#ifndef KVFERRY_TRANSFER_AGENT_LINK_MESSAGE_QUEUE_H_
#define KVFERRY_TRANSFER_AGENT_LINK_MESSAGE_QUEUE_H_

#include <cstddef>
#include <deque>
#include <span>

#include "transfer/protocol/authenticator.h"
#include "transfer/protocol/messages.h"

namespace kvf {

// The messages that wait to go to one peer. They leave in bundles: frames one
// after another, in one send.
class MessageQueue {
 public:
  static constexpr size_t kMostInABundle = 32;

  struct Bundle {
    size_t messages = 0;
    size_t bytes = 0;
    size_t payload_bytes = 0;  // Of those, what rides with CONTROL.
  };

  size_t size() const { return messages_.size(); }
  bool empty() const { return messages_.empty(); }
  void Add(TransferId transfer, MessageBody body) {
    messages_.push_back({transfer, std::move(body)});
  }
  void Clear() { messages_.clear(); }

  // Writes as many of the oldest as fit. Each is addressed as `envelope` is,
  // and the first carries its hello. They stay queued until Remove().
  absl::StatusOr<Bundle> Encode(Envelope envelope,
                                const Authenticator& authenticator,
                                std::span<std::byte> out) const;
  void Remove(const Bundle& sent);

 private:
  struct Message {
    TransferId transfer;
    MessageBody body;
  };

  std::deque<Message> messages_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_MESSAGE_QUEUE_H_
