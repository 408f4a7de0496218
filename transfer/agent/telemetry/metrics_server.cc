#include "transfer/agent/telemetry/metrics_server.h"

#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "transfer/agent/config/address.h"
#include "transfer/base/log.h"
#include "transfer/base/text.h"
#include "transfer/base/thread.h"
#include "transfer/base/time.h"

namespace kvf {
namespace {

// One more makes the oldest go, so that silent clients cannot shut others out.
constexpr size_t kMostClients = 16;
constexpr size_t kLongestRequest = 8 << 10;
// How long the loop has to answer.
constexpr Duration kLivenessPatience = std::chrono::seconds(2);
constexpr Duration kScrapePatience = std::chrono::seconds(10);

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

std::string Unavailable(std::string_view why) {
  return Response("503 Service Unavailable", absl::StrCat(why, "\n"));
}

bool AsksFor(std::string_view request, std::string_view path) {
  return absl::ConsumePrefix(&request, "GET ") &&
         absl::ConsumePrefix(&request, path) &&
         (request.starts_with(' ') || request.starts_with('?'));
}

int MillisecondsUntil(Time when) {
  if (when == kNever) return -1;
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(
                              std::max(when - Clock::now(), Duration::zero()))
                              .count());
}

}  // namespace

struct MetricsServer::Client {
  UniqueFd socket;
  std::string request;
  std::string unsent;
  // While it waits for the loop: the first question that was put after its
  // request, and when it stops waiting.
  uint64_t question = 0;
  Time give_up_at = kNever;
  bool scrapes = false;

  bool waiting() const { return give_up_at != kNever; }
  void Answer(std::string response) {
    unsent = std::move(response);
    give_up_at = kNever;
  }
};

// Shared with the loop, whose answer may come after the server has gone.
struct MetricsServer::Inbox {
  UniqueFd doorbell;
  std::atomic<bool> stopping = false;
  std::mutex mutex;
  Snapshot answer;
};

MetricsServer::MetricsServer(UniqueFd listener, UniqueFd doorbell)
    : listener_(std::move(listener)), inbox_(std::make_shared<Inbox>()) {
  inbox_->doorbell = std::move(doorbell);
}

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Open(
    const std::string& listen) {
  absl::StatusOr<UniqueFd> listener = ListenInRange(listen);
  KVF_RETURN_IF_ERROR(
      Annotate(listener.status(), "option metrics_listen=", Quoted(listen)));
  UniqueFd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell.valid())
    return Error(KVF_RESOURCE_EXHAUSTED,
                 "cannot open a descriptor: ", ErrnoText(errno));
  return std::unique_ptr<MetricsServer>(
      new MetricsServer(*std::move(listener), std::move(doorbell)));
}

MetricsServer::~MetricsServer() {
  inbox_->stopping = true;
  eventfd_write(inbox_->doorbell.get(), 1);
  if (thread_.joinable()) thread_.join();
  // A forked child's copy would otherwise keep the port.
  shutdown(listener_.get(), SHUT_RDWR);
}

uint16_t MetricsServer::port() const {
  sockaddr_in6 address{};  // Both families keep the port in one place.
  socklen_t length = sizeof address;
  getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &length);
  return ntohs(address.sin6_port);
}

void MetricsServer::Start(Source& source) {
  thread_ = StartThread("kvferry-metrics", [this, &source] {
    while (true) {
      try {
        return Run(source);
      } catch (const std::bad_alloc&) {
        continue;  // The clients were dropped, and will come again.
      }
    }
  });
}

void MetricsServer::Run(Source& source) {
  std::list<Client> clients;
  while (!inbox_->stopping) {
    std::vector<pollfd> fds{{inbox_->doorbell.get(), POLLIN, 0},
                            {listener_.get(), POLLIN, 0}};
    Time next = kNever;
    for (const Client& client : clients) {
      next = std::min(next, client.give_up_at);
      if (client.waiting()) continue;
      fds.push_back({client.socket.get(),
                     client.unsent.empty() ? int16_t{POLLIN} : int16_t{POLLOUT},
                     0});
    }
    poll(fds.data(), fds.size(), MillisecondsUntil(next));
    eventfd_t ignored = 0;
    if (fds[0].revents != 0) eventfd_read(fds[0].fd, &ignored);
    clients.remove_if([&](Client& client) { return !Serve(client, source); });
    AnswerWaiting(clients, source);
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

bool MetricsServer::Serve(Client& client, const Source& source) const {
  if (client.unsent.empty() && !client.waiting()) {
    std::array<char, 2048> bytes{};
    const ssize_t got =
        recv(client.socket.get(), bytes.data(), bytes.size(), 0);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    client.request.append(bytes.data(), got);
    if (client.request.find("\r\n\r\n") == std::string::npos)
      return client.request.size() <= kLongestRequest;
    Route(client, source);
  }
  if (client.waiting()) return true;
  const ssize_t sent = send(client.socket.get(), client.unsent.data(),
                            client.unsent.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  return !client.unsent.erase(0, sent).empty();
}

void MetricsServer::Route(Client& client, const Source& source) const {
  const bool readiness = AsksFor(client.request, "/readyz");
  client.scrapes = AsksFor(client.request, "/metrics");
  if (!readiness && !client.scrapes && !AsksFor(client.request, "/livez")) {
    return client.Answer(
        Response("404 Not Found",
                 "Only GET /metrics, /readyz and /livez are served.\n"));
  }
  if (const absl::Status failure = source.failure(); !failure.ok())
    return client.Answer(Unavailable(failure.message()));
  if (readiness) {
    return client.Answer(source.draining() ? Unavailable("draining")
                                           : Response("200 OK", "ready\n"));
  }
  client.question = asked_ + 1;
  client.give_up_at =
      Clock::now() + (client.scrapes ? kScrapePatience : kLivenessPatience);
}

void MetricsServer::AnswerWaiting(std::list<Client>& clients, Source& source) {
  std::unique_lock lock(inbox_->mutex);
  const Snapshot snapshot = std::exchange(inbox_->answer, nullptr);
  lock.unlock();
  if (snapshot) answered_ = asked_;
  for (Client& client : clients) {
    if (!client.waiting()) continue;
    if (snapshot && client.question <= answered_) {
      client.Answer(Response("200 OK", client.scrapes ? snapshot() : "live\n"));
    } else if (Clock::now() >= client.give_up_at) {
      client.Answer(Unavailable(absl::StrCat(
          "the loop did not answer within ",
          ToSeconds(client.scrapes ? kScrapePatience : kLivenessPatience),
          "s")));
    }
  }
  if (asked_ > answered_ || std::ranges::none_of(clients, &Client::waiting))
    return;
  const absl::Status posted = source.AskLoop([inbox = inbox_](Snapshot answer) {
    const std::lock_guard held(inbox->mutex);
    inbox->answer = std::move(answer);
    eventfd_write(inbox->doorbell.get(), 1);
  });
  if (posted.ok()) {
    ++asked_;
    return;
  }
  for (Client& client : clients) {
    if (client.waiting()) client.Answer(Unavailable(posted.message()));
  }
}

}  // namespace kvf
