#include "transfer/agent/telemetry/metrics_server.h"

#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <list>
#include <vector>

#include "absl/strings/numbers.h"
#include "transfer/agent/config/address.h"
#include "transfer/base/log.h"
#include "transfer/base/text.h"
#include "transfer/base/thread.h"

namespace kvf {
namespace {

// One more makes the oldest go, so that silent clients cannot shut others out.
constexpr size_t kMostClients = 16;
constexpr size_t kLongestRequest = 8 << 10;

absl::StatusOr<UniqueFd> Listen(const HostPort& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(),
                  &hints, &found) != 0)
    return Invalid("cannot listen on ", address.ToString());
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found,
                                                             freeaddrinfo);
  UniqueFd listener(
      socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!listener.valid() ||
      setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) !=
          0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), kMostClients) != 0) {
    return Invalid("cannot listen on ", address.ToString(), ": ",
                   ErrnoText(errno));
  }
  Log(KVF_LOG_INFO, "serving metrics on ", address.ToString());
  return listener;
}

absl::StatusOr<UniqueFd> ListenInRange(std::string_view text) {
  const size_t dash = text.find('-', text.rfind(':'));
  KVF_ASSIGN_OR_RETURN(HostPort address, ParseHostPort(text.substr(0, dash)));
  uint32_t last = address.port;
  if (address.port == 0 || (dash != std::string_view::npos &&
                            (!absl::SimpleAtoi(text.substr(dash + 1), &last) ||
                             last < address.port || last > UINT16_MAX))) {
    return Invalid("expected HOST:PORT or HOST:FIRST-LAST, with ports above 0");
  }
  KVF_ASSIGN_OR_RETURN(address.host, LookUp(address.host));
  for (;; ++address.port) {
    absl::StatusOr<UniqueFd> listener = Listen(address);
    if (listener.ok()) return listener;
    if (address.port == last) {
      return Invalid(
          listener.status().message(),
          "; ranks of one host need a port each, as in HOST:FIRST-LAST");
    }
  }
}

std::string Response(const char* status, std::string_view body) {
  return absl::StrCat("HTTP/1.1 ", status,
                      "\r\nContent-Type: text/plain; version=0.0.4; "
                      "charset=utf-8\r\nContent-Length: ",
                      body.size(), "\r\nConnection: close\r\n\r\n", body);
}

std::string Answer(std::string_view request,
                   const MetricsServer::Source& source) {
  if (!request.starts_with("GET /metrics ") &&
      !request.starts_with("GET /metrics?"))
    return Response("404 Not Found", "Only GET /metrics is served.\n");
  const absl::StatusOr<std::string> text = source();
  return text.ok()
             ? Response("200 OK", *text)
             : Response("503 Service Unavailable", text.status().message());
}

struct Client {
  UniqueFd socket;
  std::string request;
  std::string unsent;

  // Returns false when it is done with.
  bool Serve(const MetricsServer::Source& source) {
    if (unsent.empty()) {
      std::array<char, 2048> bytes{};
      const ssize_t got = recv(socket.get(), bytes.data(), bytes.size(), 0);
      if (got <= 0) return got < 0 && errno == EAGAIN;
      request.append(bytes.data(), got);
      if (request.find("\r\n\r\n") == std::string::npos)
        return request.size() <= kLongestRequest;
      unsent = Answer(request, source);
    }
    const ssize_t sent =
        send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
    if (sent < 0) return errno == EAGAIN;
    return !unsent.erase(0, sent).empty();
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Open(
    const std::string& listen) {
  absl::StatusOr<UniqueFd> listener = ListenInRange(listen);
  KVF_RETURN_IF_ERROR(
      Annotate(listener.status(), "option metrics_listen=", Quoted(listen)));
  UniqueFd stop(eventfd(0, EFD_CLOEXEC));
  if (!stop.valid())
    return Error(KVF_RESOURCE_EXHAUSTED,
                 "cannot open a descriptor: ", ErrnoText(errno));
  return std::unique_ptr<MetricsServer>(
      new MetricsServer(*std::move(listener), std::move(stop)));
}

MetricsServer::~MetricsServer() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
  // A forked child's copy would otherwise keep the port.
  shutdown(listener_.get(), SHUT_RDWR);
}

void MetricsServer::Start(Source source) {
  thread_ = StartThread("kvferry-metrics", [this, source = std::move(source)] {
    while (true) {
      try {
        return Run(source);
      } catch (const std::bad_alloc&) {
        continue;  // The clients were dropped, and will come again.
      }
    }
  });
}

void MetricsServer::Run(const Source& source) const {
  std::list<Client> clients;
  while (true) {
    std::vector<pollfd> fds{{stop_.get(), POLLIN, 0},
                            {listener_.get(), POLLIN, 0}};
    for (const Client& client : clients)
      fds.push_back({client.socket.get(),
                     client.unsent.empty() ? int16_t{POLLIN} : int16_t{POLLOUT},
                     0});
    poll(fds.data(), fds.size(), -1);
    if (fds[0].revents != 0) return;
    clients.remove_if([&](Client& client) { return !client.Serve(source); });
    if (fds[1].revents == 0) continue;
    UniqueFd socket(accept4(listener_.get(), nullptr, nullptr,
                            SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket.valid()) {
      poll(fds.data(), 1, 100);  // Out of descriptors, most likely.
      continue;
    }
    if (clients.size() == kMostClients) clients.pop_front();
    clients.push_back({std::move(socket)});
  }
}

}  // namespace kvf
