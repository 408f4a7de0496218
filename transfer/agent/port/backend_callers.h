#ifndef KVFERRY_TRANSFER_AGENT_PORT_BACKEND_CALLERS_H_
#define KVFERRY_TRANSFER_AGENT_PORT_BACKEND_CALLERS_H_

#include <functional>
#include <string_view>

#include "transfer/agent/port/port.h"

namespace kvf {

// The port's side of introduction.h.
class BackendCallers final : private Port::Protocol {
 public:
  // As Backend::Adopt.
  using Offer = std::function<void(UniqueFd&, std::string_view introduction)>;

  // `hang_up` is called when a secret that a caller may have used is retired.
  BackendCallers(Port& port, Offer offer, std::function<void()> hang_up);
  BackendCallers(const BackendCallers&) = delete;
  BackendCallers& operator=(const BackendCallers&) = delete;
  ~BackendCallers() override;

 private:
  Challenge MakeChallenge() const override;
  bool Admit(Port::Caller& caller) override;
  void OnSecretsChanged() override;

  Port& port_;
  Offer offer_;
  std::function<void()> hang_up_;
  Authenticator accepted_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_PORT_BACKEND_CALLERS_H_
