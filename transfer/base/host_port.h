#ifndef KVFERRY_TRANSFER_BASE_HOST_PORT_H_
#define KVFERRY_TRANSFER_BASE_HOST_PORT_H_

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "transfer/base/status.h"

namespace kvf {

struct HostPort {
  std::string host;
  uint16_t port = 0;

  std::string ToString() const;
  bool numeric() const;
  // These three are for a numeric host.
  bool ipv6() const { return host.find(':') != std::string::npos; }
  bool loopback() const { return host.starts_with("127.") || host == "::1"; }
  bool wildcard() const { return host == "0.0.0.0" || host == "::"; }

  bool operator==(const HostPort&) const = default;
};

// "host:port", "[::1]:port", or a host alone, whose port is 0. "tcp://" may
// lead.
absl::StatusOr<HostPort> ParseHostPort(std::string_view text);

// The numeric addresses of a host, IPv4 first, and at least one. It may block.
absl::StatusOr<std::vector<std::string>> LookUpAll(const std::string& host);
// The first of those.
absl::StatusOr<std::string> LookUp(const std::string& host);

// A numeric HostPort as the kernel takes and gives it.
struct RawAddress {
  static absl::StatusOr<RawAddress> From(const HostPort& numeric);
  HostPort ToHostPort() const;

  int family() const { return storage.ss_family; }
  const sockaddr* get() const {
    return reinterpret_cast<const sockaddr*>(&storage);
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

bool SetSocketOption(int socket, int level, int option, int value);
// No delay for small sends, and an end for a connection whose other end has
// vanished without a reset.
void TuneConnection(int socket);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_HOST_PORT_H_
