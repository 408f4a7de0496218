#include "transfer/backends/ucx/tcp_overrides.h"

#include <dlfcn.h>
#include <ucs/sys/sock.h>

#include <cstring>
#include <utility>

namespace kvf::ucx {
namespace {

thread_local TcpOverrides* current = nullptr;

// UCX's own form of one of the functions below. The packages rename both, so
// the name is read from ours.
template <typename Function>
Function* Original(Function* ours) {
  Dl_info symbol{};
  dladdr(reinterpret_cast<const void*>(ours), &symbol);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol.dli_sname));
}

}  // namespace

TcpScope::TcpScope(TcpOverrides& overrides)
    : outer_(std::exchange(current, &overrides)) {}

TcpScope::~TcpScope() { current = outer_; }

bool IsFirstAddress(const SocketAddress& host, const std::string& interface) {
  sockaddr_storage storage{};
  ucs_netif_get_addr(interface.c_str(), host.get()->sa_family,
                     reinterpret_cast<sockaddr*>(&storage), nullptr);
  const auto first = SocketAddress::FromBytes(&storage, sizeof storage);
  return first && first->SameHost(host);
}

}  // namespace kvf::ucx

using kvf::ucx::current;
using kvf::ucx::Original;

// NOLINTBEGIN(readability-identifier-naming): UCX's symbols.

extern "C" KVF_API ucs_status_t ucs_netif_get_addr(const char* if_name,
                                                   sa_family_t af,
                                                   sockaddr* saddr,
                                                   sockaddr* netmask) {
  static auto* const original = Original(&ucs_netif_get_addr);
  const ucs_status_t status = original(if_name, af, saddr, netmask);
  if (status == UCS_OK && current != nullptr && saddr != nullptr &&
      if_name != nullptr && current->interface == if_name &&
      af == current->host.get()->sa_family) {
    std::memcpy(saddr, current->host.get(), current->host.size());
    current->took_effect = true;
  }
  return status;
}

// An address may have a label such as "eth0:1", which names no device. UCX's
// own thread calls this, so it holds outside a scope too.
extern "C" KVF_API ucs_status_t ucs_sockaddr_get_ifname(int fd,
                                                        char* ifname_str,
                                                        size_t max_strlen) {
  static auto* const original = Original(&ucs_sockaddr_get_ifname);
  const ucs_status_t status = original(fd, ifname_str, max_strlen);
  if (status == UCS_OK) ifname_str[std::strcspn(ifname_str, ":")] = '\0';
  return status;
}

// From UCX 1.21 on. Its header is not installed.
extern "C" KVF_API int ucs_netlink_is_best_route(int if_index,
                                                 const sockaddr* sa_remote) {
  static auto* const original = Original(&ucs_netlink_is_best_route);
  if (current != nullptr && current->routed_interface != 0 &&
      std::cmp_equal(if_index, current->routed_interface))
    return 1;
  return original(if_index, sa_remote);
}

extern "C" KVF_API ucs_status_t
ucs_socket_server_init(const sockaddr* saddr, socklen_t socklen, int backlog,
                       int silent_bind, int reuse_addr, int* listen_fd) {
  static auto* const original = Original(&ucs_socket_server_init);
  const bool reuse = current != nullptr && current->reuse_ports;
  return original(saddr, socklen, backlog, silent_bind, reuse ? 1 : reuse_addr,
                  listen_fd);
}

// NOLINTEND(readability-identifier-naming)
