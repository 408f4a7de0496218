#include "transfer/agent/config/address.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "transfer/backends/address.h"
#include "transfer/backends/socket_address.h"
#include "transfer/base/text.h"
#include "transfer/base/unique_fd.h"
#include "transfer/protocol/codec.h"

namespace kvf {
namespace {

// This host's end of the route to `host`. No packet is sent.
std::optional<HostPort> SourceOfRouteTo(const std::string& host) {
  absl::StatusOr<RawAddress> address = RawAddress::From({host, 1});
  if (!address.ok()) return std::nullopt;
  const UniqueFd socket(
      ::socket(address->family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(socket.get(), address->get(), address->size) != 0 ||
      getsockname(socket.get(), address->get(), &address->size) != 0)
    return std::nullopt;
  return address->ToHostPort();
}

bool IsOfThisHost(const std::string& host) {
  const absl::StatusOr<SocketAddress> address = SocketAddress::FromHost(host);
  return address.ok() && address->Interface().ok();
}

// A name may have addresses of other hosts, or of a family that this one lacks.
absl::StatusOr<std::string> HostToListenOn(const std::string& name) {
  KVF_ASSIGN_OR_RETURN(const auto hosts, LookUpAll(name));
  const auto local = std::ranges::find_if(hosts, IsOfThisHost);
  return local == hosts.end() ? hosts.front() : *local;
}

// `advertise` may be a Service, a proxy or the outside of a NAT, and its name
// need not resolve here.
absl::StatusOr<std::string> HostBehind(const HostPort& advertise,
                                       const HostPort& wildcard) {
  std::vector<std::string> hosts =
      LookUpAll(advertise.host).value_or(std::vector<std::string>());
  if (!hosts.empty() && HostPort{hosts.front()}.wildcard()) {
    return Invalid("listening on ", wildcard.ToString(),
                   " needs the option advertise, with an address that peers "
                   "can reach");
  }
  if (const auto local = std::ranges::find_if(hosts, IsOfThisHost);
      local != hosts.end())
    return *local;
  for (const std::string& host : hosts) {
    const std::optional<HostPort> source = SourceOfRouteTo(host);
    if (source && (wildcard.ipv6() || !source->ipv6())) return source->host;
  }
  KVF_ASSIGN_OR_RETURN(const auto locals, ListInterfaceAddresses());
  for (const bool ipv6 : {wildcard.ipv6(), false}) {
    for (const auto& [interface, address, network] : locals) {
      if (address.ipv6() == ipv6 && !address.loopback() &&
          !address.link_local())
        return address.Host();
    }
  }
  return "127.0.0.1";
}

}  // namespace

absl::StatusOr<OwnAddresses> ResolveOwnAddresses(const Options& options) {
  OwnAddresses own;
  KVF_ASSIGN_OR_RETURN(const HostPort listen, ParseHostPort(options.listen));
  KVF_ASSIGN_OR_RETURN(own.listen.host, HostToListenOn(listen.host));
  own.listen.port = listen.port;
  if (!own.listen.loopback() && options.secrets.empty() && !options.insecure) {
    return Invalid("listening on ", Quoted(options.listen),
                   " opens the cache to other hosts: set the option secret or "
                   "secret_file, or insecure");
  }
  own.advertise = {listen.host, 0};
  if (!options.advertise.empty()) {
    KVF_ASSIGN_OR_RETURN(own.advertise, ParseHostPort(options.advertise));
  }
  own.backend_host = own.listen.host;
  if (own.listen.wildcard()) {
    KVF_ASSIGN_OR_RETURN(own.backend_host,
                         HostBehind(own.advertise, own.listen));
  }
  return own;
}

absl::Status CheckNotOnOthersLoopback(std::string_view encoded_info) {
  KVF_ASSIGN_OR_RETURN(const AgentInfo info, DecodeAgentInfo(encoded_info));
  const std::string here = LocalNetworkId();
  bool on_loopback = false;
  for (const AgentInfo::BackendAddress& backend : info.backends) {
    const std::string_view realm =
        UnpackAddress(backend.address).value_or(BackendAddress()).realm;
    if (absl::StrContains(realm, here)) return absl::OkStatus();
    on_loopback |= absl::StrContains(realm, " loopback of ");
  }
  if (!on_loopback) return absl::OkStatus();
  return Error(KVF_UNSUPPORTED, "no common backend reaches peer ", info.name,
               ", which listens on loopback: ", kLoopbackCure);
}

}  // namespace kvf
