#ifndef KVFERRY_TRANSFER_PROTOCOL_SCOPED_MESSAGE_H_
#define KVFERRY_TRANSFER_PROTOCOL_SCOPED_MESSAGE_H_

#include <exception>

namespace kvf {

// A protobuf message on the stack. One that ran out of heap while it was being
// filled would crash in its destructor, so an exception leaks it instead.
template <typename Message>
class ScopedMessage {
 public:
  ScopedMessage() : message() {}
  ScopedMessage(const ScopedMessage&) = delete;
  ScopedMessage& operator=(const ScopedMessage&) = delete;
  ~ScopedMessage() {
    if (std::uncaught_exceptions() == exceptions_) message.~Message();
  }

  union {
    Message message;
  };

 private:
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_SCOPED_MESSAGE_H_
