#include "orchestration/plane/zmtp_greeting.h"

#include <sodium.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "transfer/backends/introduction.h"

namespace kvf::zmtp {
namespace {

constexpr std::string_view kHelloNoncePrefix = "CurveZMQHELLO---";

struct Hello {
  std::array<uint8_t, 82> framing_name_and_padding;
  std::array<uint8_t, crypto_box_PUBLICKEYBYTES> callers_key;
  std::array<char, 8> nonce;
  std::array<uint8_t, 80> box;
};
static_assert(sizeof(Hello) == 202);

}  // namespace

Port::Protocol::Challenge Greeting(bool curve) {
  std::string rest = absl::StrCat("\3\1", curve ? "CURVE" : "NULL");
  rest.resize(kGreetingBytes - introduction::kPortSignature.size());
  return {rest, kGreetingBytes + (curve ? sizeof(Hello) : 0)};
}

const Authenticator::Key* KeyOfHello(std::string_view answer,
                                     std::span<const Authenticator::Key> keys) {
  Hello hello{};
  if (answer.size() != kGreetingBytes + sizeof hello) return nullptr;
  std::memcpy(&hello, &answer[kGreetingBytes], sizeof hello);
  const std::string nonce =
      absl::StrCat(kHelloNoncePrefix,
                   std::string_view(hello.nonce.data(), hello.nonce.size()));
  const auto found =
      std::ranges::find_if(keys, [&](const Authenticator::Key& key) {
        std::array<uint8_t, sizeof hello.box - crypto_box_MACBYTES> opened{};
        return crypto_box_open_easy(
                   opened.data(), hello.box.data(), hello.box.size(),
                   reinterpret_cast<const uint8_t*>(nonce.data()),
                   hello.callers_key.data(), key.data()) == 0;
      });
  return found == keys.end() ? nullptr : &*found;
}

}  // namespace kvf::zmtp
