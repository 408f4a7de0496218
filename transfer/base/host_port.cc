#include "transfer/base/host_port.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "transfer/base/shortage.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

absl::StatusOr<std::vector<RawAddress>> Resolve(const HostPort& address,
                                                int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(),
                      &hints, &found)) {
    const std::string what = "cannot resolve " + Quoted(address.host);
    return error == EAI_MEMORY ? SystemError(what, ENOMEM)
                               : Invalid(what, ": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found,
                                                            freeaddrinfo);
  std::vector<RawAddress> all;
  for (; found != nullptr; found = found->ai_next) {
    RawAddress& raw = all.emplace_back(RawAddress{.size = found->ai_addrlen});
    std::memcpy(&raw.storage, found->ai_addr, raw.size);
  }
  return all;
}

}  // namespace

bool HostPort::numeric() const {
  return ipv6() || host.find_first_not_of("0123456789.") == std::string::npos;
}

std::string HostPort::ToString() const {
  return !ipv6() ? absl::StrCat(host, ":", port)
                 : absl::StrCat("[", host, "]:", port);
}

absl::StatusOr<HostPort> ParseHostPort(std::string_view text) {
  std::string_view host =
      absl::StripPrefix(absl::StripAsciiWhitespace(text), "tcp://");
  std::string_view port = "0";
  const size_t colon = host.rfind(':');
  if (colon != std::string_view::npos && colon > 0 &&
      (host[colon - 1] == ']' || host.find(':') == colon)) {
    port = host.substr(colon + 1);
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']'))
    host = host.substr(1, host.size() - 2);
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view(".-_:%*").find(c) != std::string_view::npos;
  };
  uint32_t number = 0;
  if (host.empty() || host.size() > 255 ||
      !std::ranges::all_of(host, allowed) ||
      host.ends_with(':') != host.ends_with("::") ||
      (host.starts_with(':') && !host.starts_with("::")) ||
      !absl::SimpleAtoi(port, &number) || number > UINT16_MAX) {
    return Invalid(Quoted(text),
                   " is not an address such as 127.0.0.1:5555 or [::1]:5555");
  }
  return HostPort{std::string(host), static_cast<uint16_t>(number)};
}

absl::StatusOr<std::vector<std::string>> LookUpAll(const std::string& host) {
  KVF_ASSIGN_OR_RETURN(const std::vector<RawAddress> found,
                       Resolve({host == "*" ? "0.0.0.0" : host}, 0));
  std::vector<std::string> hosts;
  // Those who listen on a name and those who dial it had best choose alike.
  for (const int family : {AF_INET, AF_INET6}) {
    for (const RawAddress& raw : found) {
      const std::string numeric = raw.ToHostPort().host;
      if (raw.family() == family && std::ranges::count(hosts, numeric) == 0)
        hosts.push_back(numeric);
    }
  }
  return hosts;
}

absl::StatusOr<std::string> LookUp(const std::string& host) {
  KVF_ASSIGN_OR_RETURN(const auto hosts, LookUpAll(host));
  return hosts.front();
}

absl::StatusOr<RawAddress> RawAddress::From(const HostPort& numeric) {
  KVF_ASSIGN_OR_RETURN(const auto found, Resolve(numeric, AI_NUMERICHOST));
  return found.front();
}

HostPort RawAddress::ToHostPort() const {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(get(), size, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  // Both families have it in the same place.
  return {host.data(),
          ntohs(reinterpret_cast<const sockaddr_in*>(&storage)->sin_port)};
}

bool SetSocketOption(int socket, int level, int option, int value) {
  return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

void TuneConnection(int socket) {
  SetSocketOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetSocketOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetSocketOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  SetSocketOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
}

}  // namespace kvf
