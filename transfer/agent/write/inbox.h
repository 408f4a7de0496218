// A message is a write of no bytes whose notice is the message. It goes to the
// inbox: a grant over no memory, whose token every agent knows.
#ifndef KVFERRY_TRANSFER_AGENT_WRITE_INBOX_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_INBOX_H_

#include <memory>
#include <string_view>

#include "transfer/agent/write/write_request.h"
#include "transfer/plan/granted_ranges.h"

namespace kvf {

inline constexpr Token kInboxToken = {'k', 'v', 'f', 'e', 'r', 'r', 'y', ' ',
                                      'm', 'e', 's', 's', 'a', 'g', 'e', 's'};

inline std::shared_ptr<const GrantedRanges> InboxRanges() {
  return std::make_shared<GrantedRanges>(GrantedRanges::Create({}, {}).value());
}

// Any thread may make one. It lacks only its deadline and its callback.
inline WriteRequest MakeMessage(std::string_view message,
                                const Authenticator& authenticator) {
  return {.token = kInboxToken,
          .source = NoBytes(),
          .header = WriteHeader::Make(Pack({}), false, message, authenticator)};
}

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_INBOX_H_
