#include "orchestration/session/probe.h"

#include <algorithm>
#include <utility>

namespace kvf {

Probe::Probe(Engine& engine, std::shared_ptr<Contact> contact, Time deadline,
             OutcomeCallback done)
    : engine_(engine),
      contact_(std::move(contact)),
      listener_(contact_->Listen(
          [this](const absl::Status& refusal) { OnContactChanged(refusal); })),
      started_(engine.now()),
      deadline_(deadline),
      done_(std::move(done)),
      timer_(engine.reactor(), [this] { OnTimer(); }) {
  timer_.Set(started_);
  // An old registration says nothing of who is there now.
  contact_->Doubt();
  OnContactChanged(contact_->Use());
}

Probe::~Probe() { contact_->StopListening(listener_); }

void Probe::Cancel(const absl::Status& cause) {
  write_ ? engine_.sender().Cancel(*write_, cause) : Finish({.status = cause});
}

void Probe::Extend(Time deadline) {
  deadline_ = std::max(deadline_, deadline);
  if (write_) engine_.sender().Extend(*write_, deadline_);
}

void Probe::OnContactChanged(const absl::Status& refusal) {
  if (finished_ || write_) return;
  if (!refusal.ok())
    return Cancel(Annotate(refusal, "peer ", contact_->address()));
  if (!contact_->registration()) return;
  const absl::StatusOr<Peer*> peer =
      contact_->registration()->FindPeer(engine_.peers());
  if (!peer.ok()) return Cancel(peer.status());
  timer_.Set(kNever);
  peer_wait_ = engine_.now() - started_;
  const auto answered = [this](Outcome outcome) {
    outcome.status =
        CodeOf(outcome.status) == KVF_NOT_GRANTED
            ? absl::OkStatus()
            : Annotate(outcome.status,
                       "it answered on the session plane, but not over ",
                       outcome.transport);
    Finish(std::move(outcome));
  };
  write_ = engine_.sender().Start(
      **peer, {.token = engine_.NewToken(),
               .source = std::make_shared<CopyList>(
                   kvf_memory{}, std::vector<Extent>(), std::vector<Pattern>()),
               .header = WriteHeader::Make({"probe"}, true, "",
                                           engine_.identity().authenticator),
               .deadline = deadline_,
               .done = answered});
}

void Probe::OnTimer() {
  const Time limit =
      std::min(deadline_, started_ + engine_.options().peer_timeout);
  if (engine_.now() < limit) return timer_.Set(limit);
  Cancel(contact_->Unreachable(limit - started_));
}

void Probe::Finish(Outcome outcome) {
  if (std::exchange(finished_, true)) return;
  timer_.Set(kNever);
  outcome.timings.total = engine_.now() - started_;
  outcome.timings.peer_wait = write_ ? peer_wait_ : outcome.timings.total;
  engine_.reactor().Defer(
      [done = std::move(done_), outcome = std::move(outcome)]() mutable {
        done(std::move(outcome));
      });
}

}  // namespace kvf
