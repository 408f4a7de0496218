#ifndef KVFERRY_CLI_PROCESS_TCP_H_
#define KVFERRY_CLI_PROCESS_TCP_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/process/child.h"
#include "cli/support/error.h"

// Addresses are "host:port" or "[v6]:port".
namespace kvf::cli {

class UnknownName : public UsageError {
 public:
  using UsageError::UsageError;
};

// Each address that the name has, IPv4 and IPv6, in numbers.
std::vector<std::string> ResolveAll(const std::string& address);

// Not yet listening. Others may bind the port too, until one of them listens.
Descriptor BindTcp(const std::string& address);
// Waits for one connection, for as long as it takes.
Descriptor AcceptTcp(const Descriptor& listener);
// Keeps trying for `limit` seconds, as the other side may start later.
Descriptor ConnectTcp(const std::string& address, double limit);
// One try at the first address. Throws std::system_error, with ETIMEDOUT after
// `limit` seconds.
Descriptor ConnectTcpOnce(const std::string& address, double limit);

// The socket's own end, in numbers.
std::string LocalAddress(const Descriptor& socket);
// The end that a connection to `address` would have, if there is a route. It
// sends nothing.
std::optional<std::string> LocalAddressTowards(const std::string& address);
bool IsLoopback(const std::string& numeric_address);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PROCESS_TCP_H_
