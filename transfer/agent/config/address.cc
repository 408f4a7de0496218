#include "transfer/agent/config/address.h"

#include <netdb.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

bool IsLoopback(std::string_view numeric) {
  return numeric.starts_with("127.") || numeric == "::1";
}
bool IsWildcard(std::string_view numeric) {
  return numeric == "0.0.0.0" || numeric == "::";
}

}  // namespace

absl::StatusOr<std::string> LookUp(const std::string& host) {
  if (host == "*") return "0.0.0.0";
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found);
      error != 0) {
    return Invalid("cannot resolve ", Quoted(host), ": ", gai_strerror(error));
  }
  // Those who listen on a name and those who dial it must choose alike.
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET)
    chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;
  std::array<char, NI_MAXHOST> numeric{};
  getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric.data(),
              numeric.size(), nullptr, 0, NI_NUMERICHOST);
  freeaddrinfo(found);
  return numeric.data();
}

std::string HostPort::ToString() const {
  return host.find(':') == std::string::npos
             ? absl::StrCat(host, ":", port)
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

absl::StatusOr<OwnAddresses> ResolveOwnAddresses(const Options& options) {
  OwnAddresses own;
  KVF_ASSIGN_OR_RETURN(const HostPort listen, ParseHostPort(options.listen));
  KVF_ASSIGN_OR_RETURN(own.listen.host, LookUp(listen.host));
  own.listen.port = listen.port;
  if (!IsLoopback(own.listen.host) && options.secret.empty() &&
      !options.insecure) {
    return Invalid(
        "listening on ", Quoted(options.listen),
        " opens the cache to other hosts: set the option secret, or insecure");
  }
  own.advertise = {listen.host, 0};
  if (!options.advertise.empty()) {
    KVF_ASSIGN_OR_RETURN(own.advertise, ParseHostPort(options.advertise));
  }
  own.backend_host = own.listen.host;
  if (IsWildcard(own.listen.host)) {
    KVF_ASSIGN_OR_RETURN(own.backend_host, LookUp(own.advertise.host));
    if (IsWildcard(own.backend_host)) {
      return Invalid("listening on ", Quoted(options.listen),
                     " needs the option advertise, with an address of this "
                     "host that peers can reach");
    }
  }
  return own;
}

}  // namespace kvf
