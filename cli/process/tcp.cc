#include "cli/process/tcp.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <memory>
#include <system_error>

#include "cli/process/child.h"
#include "cli/support/error.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

bool IsPort(std::string_view text) {
  uint16_t port = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), port);
  return error == std::errc() && rest == text.end();
}

Addresses Resolve(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos || !IsPort(address.substr(colon + 1))) {
    throw UsageError(Cat(Quoted(address), " is not HOST:PORT"));
  }
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(host.c_str(), address.c_str() + colon + 1, &hints, &found);
  if (error != 0) {
    throw UnknownName(
        Cat("cannot resolve ", Quoted(host), ": ", gai_strerror(error)));
  }
  return {found, freeaddrinfo};
}

Descriptor OpenSocket(const addrinfo& address) {
  Descriptor opened(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!opened.valid()) return opened;
  const int on = 1;
  setsockopt(opened.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  // Accepted sockets inherit it.
  setsockopt(opened.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  return opened;
}

// Returns 0 or the error.
int Connect(const Descriptor& socket, const addrinfo& address, double limit) {
  if (!socket.valid()) return errno;
  const auto microseconds = static_cast<int64_t>(limit * 1e6);
  const timeval patience{microseconds / 1'000'000, microseconds % 1'000'000};
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience,
             sizeof(patience));
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0) return 0;
  return errno == EINPROGRESS ? ETIMEDOUT : errno;
}

std::string InNumbers(const sockaddr* address, socklen_t length) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getnameinfo(address, length, host.data(), host.size(), port.data(),
                  port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    ThrowErrno("cannot read a socket's address");
  }
  std::string_view numbers = host.data();
  // How a socket that listens on [::] sees IPv4.
  constexpr std::string_view kMapped = "::ffff:";
  if (numbers.starts_with(kMapped)) numbers.remove_prefix(kMapped.size());
  return numbers.find(':') == std::string_view::npos
             ? Cat(numbers, ":", port.data())
             : Cat("[", numbers, "]:", port.data());
}

}  // namespace

std::vector<std::string> ResolveAll(const std::string& address) {
  const Addresses found = Resolve(address);
  std::vector<std::string> all;
  for (const addrinfo* next = found.get(); next != nullptr;
       next = next->ai_next) {
    std::string numbers = InNumbers(next->ai_addr, next->ai_addrlen);
    if (std::ranges::count(all, numbers) == 0)
      all.push_back(std::move(numbers));
  }
  return all;
}

Descriptor BindTcp(const std::string& address) {
  const Addresses found = Resolve(address);
  Descriptor bound = OpenSocket(*found);
  if (!bound.valid() ||
      bind(bound.get(), found->ai_addr, found->ai_addrlen) != 0) {
    ThrowErrno(Cat("cannot listen on ", Quoted(address)));
  }
  return bound;
}

Descriptor AcceptTcp(const Descriptor& listener) {
  if (listen(listener.get(), 1) != 0) ThrowErrno("cannot listen");
  Descriptor accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!accepted.valid()) ThrowErrno("cannot accept a connection");
  return accepted;
}

Descriptor ConnectTcp(const std::string& address, double limit) {
  const Addresses found = Resolve(address);
  const double deadline = Now() + limit;
  int error = 0;
  do {
    for (const addrinfo* next = found.get(); next != nullptr;
         next = next->ai_next) {
      Descriptor attempt = OpenSocket(*next);
      error = Connect(attempt, *next, /*limit=*/5);
      if (error == 0) return attempt;
    }
    AwaitInput({}, 0.1);
  } while (Now() < deadline);
  throw std::system_error(error, std::generic_category(),
                          Cat("cannot reach ", Quoted(address)));
}

Descriptor ConnectTcpOnce(const std::string& address, double limit) {
  const Addresses found = Resolve(address);
  Descriptor attempt = OpenSocket(*found);
  const int error = Connect(attempt, *found, limit);
  if (error == 0) return attempt;
  throw std::system_error(error, std::generic_category(),
                          Cat("cannot reach ", Quoted(address)));
}

std::string LocalAddress(const Descriptor& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  if (getsockname(socket.get(), address, &length) != 0)
    ThrowErrno("cannot read a socket's address");
  return InNumbers(address, length);
}

std::optional<std::string> LocalAddressTowards(const std::string& address) {
  const Addresses found = Resolve(address);
  const Descriptor route(
      socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(route.get(), found->ai_addr, found->ai_addrlen) != 0)
    return std::nullopt;
  return LocalAddress(route);
}

bool IsLoopback(const std::string& numeric_address) {
  return numeric_address.starts_with("127.") ||
         numeric_address.starts_with("[::1]");
}

}  // namespace kvf::cli
