#include "transfer/agent/write/standing_grant.h"

#include <utility>

#include "transfer/base/text.h"

namespace kvf {
namespace {

constexpr size_t kMostNotices = 4096;
constexpr uint64_t kMostNoticeBytes = uint64_t{16} << 20;

}  // namespace

StandingGrant::StandingGrant(Receiver& receiver, Reactor& reactor,
                             const Token& token,
                             std::shared_ptr<const GrantedRanges> ranges,
                             std::shared_ptr<Fence> ready, Access access)
    : receiver_(receiver),
      reactor_(reactor),
      token_(token),
      ranges_(std::move(ranges)) {
  receiver_.OpenGrant(token_, {.owner = this,
                               .ranges = ranges_,
                               .ready = std::move(ready),
                               .access = access});
}

uint64_t StandingGrant::Expect(Time deadline, OutcomeCallback done) {
  const uint64_t id = ++last_expectation_;
  const auto expire = [this, id] {
    CancelExpectation(
        id,
        Error(KVF_DEADLINE_EXCEEDED,
              "the deadline passed while waiting for a write with a notice"));
  };
  Expectation& expectation =
      expectations_.try_emplace(id, reactor_, expire).first->second;
  expectation.done = std::move(done);
  expectation.timer.Set(expectation.deadline = deadline);
  Match();
  EndHopelessExpectations();
  return id;
}

void StandingGrant::CancelExpectation(uint64_t id, const absl::Status& cause) {
  if (auto expectation = expectations_.extract(id))
    expectation.mapped().done({.status = cause});
}

void StandingGrant::ExtendExpectation(uint64_t id, Time deadline) {
  const auto found = expectations_.find(id);
  if (found != expectations_.end() && deadline > found->second.deadline)
    found->second.timer.Set(found->second.deadline = deadline);
}

void StandingGrant::Drain(const absl::Status& cause) {
  draining_ = cause;
  EndHopelessExpectations();
}

void StandingGrant::Close(const absl::Status& cause, Task closed) {
  // Writers hear the same code however it closes, but may try another agent if
  // this one is going away.
  const absl::Status refusal =
      IsMarkedRetryable(cause)
          ? Retryable(Error(KVF_NOT_GRANTED,
                            "the grant has closed: ", cause.message()))
          : absl::OkStatus();
  receiver_.CloseGrant(
      token_, refusal, [this, cause, closed = std::move(closed)]() mutable {
        while (!expectations_.empty())
          CancelExpectation(expectations_.begin()->first, cause);
        closed();
      });
}

absl::Status StandingGrant::Admit(const IncomingWrite& write) {
  if (!write.extends_read) KVF_RETURN_IF_ERROR(draining_);
  if (write.notice_bytes == 0) return absl::OkStatus();
  if (notices_ >= kMostNotices ||
      notice_bytes_ + write.notice_bytes > kMostNoticeBytes) {
    return Error(KVF_RESOURCE_EXHAUSTED, "the grant's owner has not claimed ",
                 notices_, " earlier notices of ", notice_bytes_,
                 " bytes in all, and the fixed limits are ", kMostNotices,
                 " and ", kMostNoticeBytes);
  }
  ++notices_;
  notice_bytes_ += write.notice_bytes;
  return absl::OkStatus();
}

absl::StatusOr<ListJob> StandingGrant::Resolve(const IncomingWrite& /*write*/,
                                               std::string_view label) {
  const auto bound = labels_.find(label);
  if (bound == labels_.end())
    return Error(KVF_NOT_GRANTED, "the grant has no label ", Quoted(label));
  return ListJob{.make = [list = bound->second] { return list; }};
}

void StandingGrant::OnWriteEnded(const IncomingWrite& write, Outcome outcome) {
  if (write.notice_bytes == 0) return;
  if (!outcome.status.ok()) {
    ForgetNotice(write.notice_bytes);
    return EndHopelessExpectations();
  }
  arrivals_.push_back(std::move(outcome));
  Match();
}

void StandingGrant::Match() {
  if (arrivals_.empty() || expectations_.empty()) return;
  ForgetNotice(arrivals_.front().aux.size());
  expectations_.extract(expectations_.begin())
      .mapped()
      .done(std::move(arrivals_.front()));
  arrivals_.pop_front();
}

void StandingGrant::EndHopelessExpectations() {
  while (!draining_.ok() && expectations_.size() > notices_)
    CancelExpectation(expectations_.rbegin()->first, draining_);
}

void StandingGrant::ForgetNotice(uint64_t bytes) {
  --notices_;
  notice_bytes_ -= bytes;
}

}  // namespace kvf
