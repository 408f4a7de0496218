#include "transfer/backends/socket_address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <memory>
#include <tuple>

#include "transfer/backends/address.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"
#include "transfer/base/unique_fd.h"

namespace kvf {
namespace {

constexpr size_t kPortBytes = sizeof(in_port_t);
static_assert(offsetof(sockaddr_in, sin_port) ==
              offsetof(sockaddr_in6, sin6_port));

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// It only binds, and with SO_REUSEADDR, so as not to get in the way of another
// rank that is about to listen there.
absl::StatusOr<bool> IsFree(const SocketAddress& address) {
  const UniqueFd probe(
      socket(address.get()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!probe.valid()) return SystemError("socket", errno);
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(probe.get(), address.get(), address.size()) == 0) return true;
  if (errno == EADDRINUSE) return false;
  return Invalid("cannot listen on port ", address.port(),
                 " of port_range: ", ErrnoText(errno));
}

}  // namespace

absl::StatusOr<SocketAddress> SocketAddress::FromHost(const std::string& host) {
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  std::optional<SocketAddress> address;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) == 0) {
    address = FromBytes(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
  }
  if (!address ||
      address->Ip().find_first_not_of('\0') == std::string_view::npos) {
    return Invalid(Quoted(host),
                   " is not a numeric address that peers can connect to");
  }
  return *address;
}

std::optional<SocketAddress> SocketAddress::FromBytes(const void* address,
                                                      size_t size) {
  if (address == nullptr) return std::nullopt;
  SocketAddress result;
  std::memcpy(&result.storage_, address, std::min(size, sizeof storage_));
  const bool known = result.ipv6() || result.storage_.any.sa_family == AF_INET;
  if (!known || size < result.size()) return std::nullopt;
  return result;
}

std::string SocketAddress::Pack() const {
  return absl::StrCat(BytesOf(storage_.v4.sin_port), Ip());
}

absl::StatusOr<SocketAddress> SocketAddress::UnpackPeer(
    std::string_view bytes) const {
  if (bytes.size() != kPortBytes + Ip().size()) return MalformedAddress();
  SocketAddress peer = *this;  // A link-local peer is on our own link.
  void* ip = ipv6() ? static_cast<void*>(&peer.storage_.v6.sin6_addr)
                    : &peer.storage_.v4.sin_addr;
  std::memcpy(&peer.storage_.v4.sin_port, bytes.data(), kPortBytes);
  std::memcpy(ip, bytes.data() + kPortBytes, Ip().size());
  if (peer.loopback() != loopback()) return MalformedAddress();
  return peer;
}

SocketAddress SocketAddress::WithPort(uint16_t port) const {
  SocketAddress result = *this;
  result.storage_.v4.sin_port = htons(port);
  return result;
}

std::string SocketAddress::Realm() const {
  return absl::StrCat(ipv6() ? "IPv6" : "IPv4",
                      loopback() ? " loopback of " + LocalNetworkId() : "");
}

bool SocketAddress::loopback() const {
  return ipv6() ? Ip() == BytesOf(in6addr_loopback) : Ip()[0] == IN_LOOPBACKNET;
}

std::string SocketAddress::Host() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(get()->sa_family, Ip().data(), text.data(), text.size());
  return text.data();
}

std::string SocketAddress::Network(const SocketAddress& mask) const {
  std::string packed = Pack();
  int bits = 0;
  for (size_t i = 0; i < std::min(Ip().size(), mask.Ip().size()); ++i) {
    packed[kPortBytes + i] &= mask.Ip()[i];
    bits += std::popcount(static_cast<unsigned char>(mask.Ip()[i]));
  }
  return absl::StrCat(UnpackPeer(packed).value_or(*this).Host(), "/", bits);
}

absl::StatusOr<std::string> SocketAddress::Interface() const {
  KVF_ASSIGN_OR_RETURN(const auto locals, ListInterfaceAddresses());
  for (const InterfaceAddress& local : locals) {
    if (SameHost(local.address) || (loopback() && local.address.loopback() &&
                                    ipv6() == local.address.ipv6()))
      return local.interface;
  }
  return Invalid("no network interface of this host has that address");
}

absl::StatusOr<std::vector<InterfaceAddress>> ListInterfaceAddresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    if (IsShortage(errno))
      return SystemError("cannot list the network interfaces", errno);
    return Error(KVF_UNSUPPORTED,
                 "cannot list the network interfaces: ", ErrnoText(errno));
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first,
                                                              &freeifaddrs);
  std::vector<InterfaceAddress> locals;
  for (const ifaddrs* entry = first; entry != nullptr;
       entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    const size_t size = entry->ifa_addr->sa_family == AF_INET6
                            ? sizeof(sockaddr_in6)
                            : sizeof(sockaddr_in);
    const auto address = SocketAddress::FromBytes(entry->ifa_addr, size);
    const auto mask = SocketAddress::FromBytes(entry->ifa_netmask, size);
    if (!address) continue;
    const std::string_view label = entry->ifa_name;  // "eth0:1" is eth0's.
    locals.push_back({std::string(label.substr(0, label.find(':'))), *address,
                      mask ? address->Network(*mask) : ""});
  }
  return locals;
}

absl::Status ListenInRange(
    const SocketAddress& host, uint16_t first, uint16_t last,
    const std::function<absl::StatusOr<bool>(const SocketAddress&)>& listen) {
  if (first == 0) {
    KVF_ASSIGN_OR_RETURN(const bool taken, listen(host.WithPort(0)));
    return taken ? absl::OkStatus()
                 : Error(KVF_RESOURCE_EXHAUSTED, "no port is free at ",
                         host.Host());
  }
  const uint32_t count = last - first + 1;
  // A random start keeps ranks that open together out of each other's way.
  uint16_t start = 0;
  std::ignore = getrandom(&start, sizeof start, GRND_NONBLOCK);
  for (uint32_t offset = start; offset < start + count; ++offset) {
    const SocketAddress address = host.WithPort(first + offset % count);
    KVF_ASSIGN_OR_RETURN(const bool is_free, IsFree(address));
    if (!is_free) continue;
    const absl::StatusOr<bool> taken = listen(address);
    if (taken.value_or(false)) return absl::OkStatus();
    // If another rank came in between, the libraries give no telling error.
    if (!taken.ok() && IsFree(address).value_or(true)) return taken.status();
  }
  return Error(KVF_RESOURCE_EXHAUSTED, "all ", count, " ports of port_range ",
               first, "-", last, " are in use at ", host.Host(),
               "; widen it, since the ranks of a host share it");
}

std::string_view SocketAddress::Ip() const {
  return ipv6() ? BytesOf(storage_.v6.sin6_addr)
                : BytesOf(storage_.v4.sin_addr);
}

}  // namespace kvf
