#ifndef KVFERRY_TRANSFER_AGENT_PORT_PORT_H_
#define KVFERRY_TRANSFER_AGENT_PORT_PORT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "transfer/agent/port/strangers.h"
#include "transfer/backends/poller.h"
#include "transfer/base/host_port.h"
#include "transfer/protocol/authenticator.h"

namespace kvf {

// The one TCP port that a rank listens on. A caller's first byte says which
// protocol it speaks. It must then answer that protocol's challenge, within the
// caps on strangers, before its connection is handed on. Loop thread only.
class Port {
 public:
  struct Caller {
    UniqueFd socket;
    std::unique_ptr<Strangers::Pass> pass;
    std::string challenge;
    std::string answer;  // All that it has sent, from its first byte.
  };

  class Protocol {
   public:
    struct Challenge {
      std::string text;
      size_t answer_bytes;  // Nothing beyond them is read.
    };

    virtual ~Protocol() = default;
    virtual Challenge MakeChallenge() const = 0;
    // Returns false if the answer proves no secret. It may move from `caller`.
    virtual bool Admit(Caller& caller) = 0;
    virtual void OnSecretsChanged() {}
  };

  // `listen` is numeric.
  static absl::StatusOr<std::unique_ptr<Port>> Open(
      const HostPort& listen, Authenticator authenticator);
  ~Port();

  const HostPort& address() const { return addresses_.front(); }
  // The same port at another address of this host, if it is not there already.
  absl::Status AlsoListenOn(const std::string& host);
  // Null ends that. A protocol must be withdrawn before it is destroyed.
  void Serve(char first_byte, Protocol* protocol);

  const Authenticator& authenticator() const { return authenticator_; }
  void SetAuthenticator(Authenticator authenticator);

  // Returns whether there was anything.
  bool Poll();
  // Readable when Poll has work.
  int wait_fd() const { return poller_.fd(); }
  const Strangers& strangers() const { return strangers_; }

 private:
  struct Visit {
    Caller caller;
    size_t answer_bytes = 1;
  };

  explicit Port(Authenticator authenticator);

  absl::Status Listen(HostPort address);
  void Accept(int listener);
  void Hear(uint64_t key);
  // Returns whether more is to come.
  bool Read(Visit& visit) const;
  Protocol* ProtocolOf(const Caller& caller) const;

  Authenticator authenticator_;
  Poller poller_;
  UniqueFd timer_;
  Time timer_due_ = kNever;
  std::vector<HostPort> addresses_;
  std::vector<UniqueFd> listeners_;
  std::map<char, Protocol*> protocols_;
  Strangers strangers_;
  std::map<uint64_t, Visit> visits_;
  uint64_t last_key_;
  Time next_warning_ = Time::min();
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_PORT_PORT_H_
