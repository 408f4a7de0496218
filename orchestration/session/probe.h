#ifndef KVFERRY_ORCHESTRATION_SESSION_PROBE_H_
#define KVFERRY_ORCHESTRATION_SESSION_PROBE_H_

#include <functional>
#include <memory>
#include <optional>

#include "orchestration/session/contact.h"
#include "orchestration/session/session.h"

namespace kvf {

// Finds out whether a transceiver can be worked with. It registers on the
// plane, and then announces a write under a token that nobody has granted: the
// refusal shows that the backend carries messages both ways.
class Probe final : public Session {
 public:
  // `done` is called once, from the loop, and may destroy the probe.
  Probe(Engine& engine, std::shared_ptr<Contact> contact, Time deadline,
        OutcomeCallback done);
  ~Probe() override;

  void Cancel(const absl::Status& cause) override;
  void Extend(Time deadline) override;

 private:
  void OnContactChanged(const absl::Status& refusal);
  void OnTimer();
  void Finish(Outcome outcome);

  Engine& engine_;
  std::shared_ptr<Contact> contact_;
  uint64_t listener_;
  Time started_;
  Time deadline_;
  Duration peer_wait_{};
  OutcomeCallback done_;
  std::optional<WriteId> write_;
  bool finished_ = false;
  Reactor::Timer timer_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_PROBE_H_
