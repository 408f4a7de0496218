#include "transfer/agent/port/backend_callers.h"

#include <sodium.h>

#include <utility>

#include "transfer/backends/introduction.h"

namespace kvf {

using introduction::kIntroductionBytes;
using introduction::kOpening;

BackendCallers::BackendCallers(Port& port, Offer offer,
                               std::function<void()> hang_up)
    : port_(port),
      offer_(std::move(offer)),
      hang_up_(std::move(hang_up)),
      accepted_(port.authenticator()) {
  port_.Serve(kOpening.front(), this);
}

BackendCallers::~BackendCallers() { port_.Serve(kOpening.front(), nullptr); }

Port::Protocol::Challenge BackendCallers::MakeChallenge() const {
  std::string text(introduction::kChallengeBytes, '\0');
  randombytes_buf(text.data(), text.size());
  return {text,
          kOpening.size() + kIntroductionBytes + introduction::kProofBytes};
}

void BackendCallers::OnSecretsChanged() {
  constexpr auto kPurpose = Authenticator::Purpose::kPort;
  const Authenticator before = std::exchange(accepted_, port_.authenticator());
  const auto is_retired = [this](const Authenticator::Key& key) {
    return std::ranges::count(accepted_.keys(kPurpose), key) == 0;
  };
  if (std::ranges::any_of(before.keys(kPurpose), is_retired)) hang_up_();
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
