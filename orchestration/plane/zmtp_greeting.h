// The start of a ZeroMQ connection (RFC 37 and RFC 26). The port sees a caller
// that far by itself, to learn which secret it has before ZeroMQ spends
// anything on it.
#ifndef KVFERRY_ORCHESTRATION_PLANE_ZMTP_GREETING_H_
#define KVFERRY_ORCHESTRATION_PLANE_ZMTP_GREETING_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "transfer/agent/port/port.h"

namespace kvf::zmtp {

inline constexpr size_t kGreetingBytes = 64;

// The rest of a server's greeting, after the port's signature. With CURVE, the
// answer is the caller's greeting and its HELLO.
Port::Protocol::Challenge Greeting(bool curve);

// The server's secret key that such a HELLO is sealed to, or null.
const Authenticator::Key* KeyOfHello(std::string_view answer,
                                     std::span<const Authenticator::Key> keys);

// How much a server says before it has judged its caller: a greeting, and with
// CURVE a WELCOME.
constexpr size_t BytesBeforeProof(bool curve) {
  return kGreetingBytes + (curve ? 170 : 0);
}

}  // namespace kvf::zmtp

#endif  // KVFERRY_ORCHESTRATION_PLANE_ZMTP_GREETING_H_
