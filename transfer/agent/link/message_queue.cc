#include "transfer/agent/link/message_queue.h"

#include "transfer/protocol/codec.h"

namespace kvf {

absl::StatusOr<MessageQueue::Bundle> MessageQueue::Encode(
    Envelope envelope, const Authenticator& authenticator,
    std::span<std::byte> out) const {
  Bundle bundle;
  for (const Message& message : messages_) {
    envelope.transfer = message.transfer;
    envelope.body = message.body;
    const absl::StatusOr<size_t> length =
        EncodeFrame(envelope, authenticator, out.subspan(bundle.bytes));
    if (!length.ok() && bundle.messages == 0) return length.status();
    if (!length.ok()) break;  // It starts the next bundle.
    envelope.hello.clear();
    bundle.bytes += *length;
    const auto* control = std::get_if<Control>(&message.body);
    if (control != nullptr) bundle.payload_bytes += control->payload.size();
    if (++bundle.messages == kMostInABundle) break;
  }
  return bundle;
}

void MessageQueue::Remove(const Bundle& sent) {
  for (size_t i = 0; i < sent.messages; ++i) messages_.pop_front();
}

}  // namespace kvf
