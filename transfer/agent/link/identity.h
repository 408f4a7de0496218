#ifndef KVFERRY_TRANSFER_AGENT_LINK_IDENTITY_H_
#define KVFERRY_TRANSFER_AGENT_LINK_IDENTITY_H_

#include <string>

#include "transfer/protocol/agent_info.h"
#include "transfer/protocol/authenticator.h"

namespace kvf {

// What an agent tells its peers of itself, and signs with. It is constant once
// the agent has started, so any thread may read it.
struct Identity {
  Authenticator authenticator;
  AgentInfo info;
  std::string encoded_info;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_LINK_IDENTITY_H_
