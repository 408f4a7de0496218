// Harm to this process's connections, and networks of its own to do it in.
#ifndef KVFERRY_COMMON_PROCESS_NETWORK_H_
#define KVFERRY_COMMON_PROCESS_NETWORK_H_

#include <string>

namespace kvf::process {

// Resets this process's TCP connections, as a firewall might: both ends see it,
// and what was on its way is lost. Returns how many.
int ResetTcpConnections();

// Moves this thread into the network namespace at `path`, or into a new one if
// that is empty. Returns false, with errno set, if that is not allowed.
bool EnterNetwork(const std::string& path = "");

}  // namespace kvf::process

#endif  // KVFERRY_COMMON_PROCESS_NETWORK_H_
