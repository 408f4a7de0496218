#ifndef KVFERRY_TRANSFER_BACKENDS_SOCKET_ADDRESS_H_
#define KVFERRY_TRANSFER_BACKENDS_SOCKET_ADDRESS_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transfer/base/status.h"

namespace kvf {

// An IPv4 or IPv6 address, and a port.
class SocketAddress {
 public:
  // `host` is numeric, and names one address. The port is 0.
  static absl::StatusOr<SocketAddress> FromHost(const std::string& host);
  // Nothing, for another family or too few bytes.
  static std::optional<SocketAddress> FromBytes(const void* address,
                                                size_t size);

  // The form that peers are told.
  std::string Pack() const;
  // A peer's packed address, from any bytes. It must be in this one's realm.
  absl::StatusOr<SocketAddress> UnpackPeer(std::string_view bytes) const;
  // Equal for addresses that may reach each other: they have one family, and
  // loopback stays with its own machine.
  std::string Realm() const;

  // Such as "192.0.2.1".
  std::string Host() const;
  // Such as "192.0.2.0/24".
  std::string Network(const SocketAddress& mask) const;

  SocketAddress WithPort(uint16_t port) const;
  uint16_t port() const { return ntohs(storage_.v4.sin_port); }

  const sockaddr* get() const { return &storage_.any; }
  socklen_t size() const {
    return ipv6() ? sizeof storage_.v6 : sizeof storage_.v4;
  }
  bool ipv6() const { return storage_.any.sa_family == AF_INET6; }
  bool loopback() const;
  bool link_local() const {
    return ipv6() && IN6_IS_ADDR_LINKLOCAL(&storage_.v6.sin6_addr);
  }
  bool SameHost(const SocketAddress& other) const { return Ip() == other.Ip(); }
  // The name of the local interface that has this address.
  absl::StatusOr<std::string> Interface() const;

 private:
  std::string_view Ip() const;

  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } storage_{};
};

struct InterfaceAddress {
  std::string interface;
  SocketAddress address;
  std::string network;
};

absl::StatusOr<std::vector<InterfaceAddress>> ListInterfaceAddresses();

// Offers `listen` the free TCP ports of `host` from `first` to `last`, until it
// takes one. It returns false if it finds the port in use after all, and should
// set SO_REUSEADDR. With zeros it is offered port 0, for the kernel to choose.
absl::Status ListenInRange(
    const SocketAddress& host, uint16_t first, uint16_t last,
    const std::function<absl::StatusOr<bool>(const SocketAddress&)>& listen);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BACKENDS_SOCKET_ADDRESS_H_
