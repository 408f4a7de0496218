#include "transfer/agent/port/backend_callers.h"

#include <sodium.h>

#include <utility>

#include "transfer/backends/introduction.h"

namespace kvf {

using introduction::kIntroductionBytes;
using introduction::kOpening;

BackendCallers::BackendCallers(Port& port, Offer offer)
    : port_(port), offer_(std::move(offer)) {
  port_.Serve(kOpening.front(), this);
}

BackendCallers::~BackendCallers() { port_.Serve(kOpening.front(), nullptr); }

Port::Protocol::Challenge BackendCallers::MakeChallenge() const {
  std::string text(introduction::kChallengeBytes, '\0');
  randombytes_buf(text.data(), text.size());
  return {text,
          kOpening.size() + kIntroductionBytes + introduction::kProofBytes};
}

bool BackendCallers::Admit(Port::Caller& caller) {
  const std::string_view answer = caller.answer;
  const std::string_view who =
      answer.substr(kOpening.size(), kIntroductionBytes);
  if (!answer.starts_with(kOpening) ||
      !port_.authenticator().VerifySignature(
          introduction::Statement(caller.challenge, who),
          answer.substr(kOpening.size() + kIntroductionBytes),
          Authenticator::Purpose::kPort))
    return false;
  caller.pass = nullptr;
  offer_(caller.socket, who);
  return true;
}

}  // namespace kvf
