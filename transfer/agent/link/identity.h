#ifndef KVFERRY_TRANSFER_AGENT_LINK_IDENTITY_H_
#define KVFERRY_TRANSFER_AGENT_LINK_IDENTITY_H_

#include <optional>
#include <string>

#include "transfer/protocol/agent_info.h"
#include "transfer/protocol/authenticator.h"
#include "transfer/protocol/cipher.h"

namespace kvf {

// What an agent tells its peers of itself, and signs with. When the secrets
// change it is signed anew, on the loop.
struct Identity {
  Authenticator authenticator;
  AgentInfo info;
  std::string encoded_info;
  std::optional<KeyExchange> key_exchange;  // If it can encrypt.
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_IDENTITY_H_
