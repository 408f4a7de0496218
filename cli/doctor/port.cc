#include "cli/doctor/port.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "cli/process/tcp.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

// A rank speaks first, and begins with ZeroMQ's signature: 0xFF, eight bytes of
// any value, and 0x7F.
constexpr size_t kSignatureBytes = 10;
constexpr size_t kMostBytes = 4096;
constexpr char kGiveTheRanksAddress[] =
    "give the rank's `address`, whose port is that of its listen option";

struct Heard {
  std::string bytes;
  bool hung_up = false;
};

// Until there are `wanted` bytes, or the server hangs up, or the deadline.
void Hear(const Descriptor& socket, size_t wanted, double deadline,
          Heard& heard) {
  while (heard.bytes.size() < wanted && !heard.hung_up && Now() < deadline) {
    AwaitInput(std::array{socket.get()}, std::max(0.0, deadline - Now()));
    std::array<char, kMostBytes> buffer{};
    const ssize_t length =
        recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (length > 0) heard.bytes.append(buffer.data(), length);
    heard.hung_up =
        length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR);
  }
}

Heard Converse(const Descriptor& socket, const std::string& address,
               double patience) {
  const double start = Now();
  Heard heard;
  Hear(socket, 1, start + patience / 5, heard);
  if (heard.bytes.empty() && !heard.hung_up) {
    const std::string request = Cat("GET /metrics HTTP/1.1\r\nHost: ", address,
                                    "\r\nConnection: close\r\n\r\n");
    send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  }
  Hear(socket, kSignatureBytes, start + patience, heard);
  if (heard.bytes.starts_with("HTTP/"))
    Hear(socket, kMostBytes, start + patience, heard);
  return heard;
}

PortFinding Identify(const std::string& address, const Heard& heard,
                     double patience) {
  const std::string& bytes = heard.bytes;
  if (bytes.size() >= kSignatureBytes && bytes[0] == '\xFF' &&
      bytes[kSignatureBytes - 1] == '\x7F')
    return {address, PortFinding::kRank, address + " greets as a rank does"};
  const auto other = [&](const std::string& detail, const char* remedy) {
    return PortFinding{address, PortFinding::kNotARank,
                       Cat(address, " ", detail), remedy};
  };
  const std::string line = Quoted(bytes.substr(0, bytes.find_first_of("\r\n")));
  if (bytes.starts_with("HTTP/")) {
    return other(bytes.find("kvferry_") != std::string::npos
                     ? "is a rank's metrics port, not its listen port"
                     : Cat("is an HTTP server, not a rank: it says ", line),
                 kGiveTheRanksAddress);
  }
  if (!bytes.empty()) {
    return other(Cat("is another kind of server, not a rank: it says ", line),
                 kGiveTheRanksAddress);
  }
  if (heard.hung_up) {
    return other("accepts the connection, and hangs up without a word",
                 "if it is a proxy or a Service, check that a rank runs behind "
                 "it; if it is a rank, see its log, since it may be short of "
                 "descriptors");
  }
  return other(Cat("accepts the connection, but says nothing within ",
                   Fixed(patience, 1), " s"),
               "if it is a rank, its process is stopped or stuck; otherwise "
               "check the port, and that any proxy passes plain TCP");
}

PortFinding NotConnected(const std::string& address, int error,
                         double patience) {
  const std::string cause = std::generic_category().message(error);
  switch (error) {
    case ECONNREFUSED:
      return {address, PortFinding::kNotConnected,
              address + " refuses the connection",
              "check that the rank runs, and that its listen option has that "
              "address and port; a firewall or a Service with no ready pod may "
              "refuse too"};
    case ETIMEDOUT:
      return {address, PortFinding::kNotConnected,
              Cat(address, " is silent: no connection within ",
                  Fixed(patience, 1), " s"),
              "check that the host is up, and allow that port in the firewall "
              "or NetworkPolicy"};
    case ENETUNREACH:
    case EHOSTUNREACH:
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
      return {address, PortFinding::kNoRoute,
              Cat("there is no route to ", address, ": ", cause),
              "check the address, that its host is up, and `ip route get` on "
              "this host"};
    default:
      return {address, PortFinding::kNotConnected,
              Cat("this host cannot connect to ", address, ": ", cause),
              "check this host's own firewall, routes and limits"};
  }
}

}  // namespace

PortFinding ExaminePort(const std::string& address, double patience) try {
  const Descriptor socket = ConnectTcpOnce(address, patience);
  return Identify(address, Converse(socket, address, patience), patience);
} catch (const std::system_error& error) {
  return NotConnected(address, error.code().value(), patience);
}

}  // namespace kvf::cli
