#ifndef KVFERRY_TRANSFER_AGENT_WRITE_STANDING_GRANT_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_STANDING_GRANT_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "transfer/agent/write/grant.h"
#include "transfer/agent/write/receiver.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// A grant that a caller opened over spans: its labels, and the notices of the
// writes that have landed in it. Loop thread only.
class StandingGrant final : public GrantOwner {
 public:
  StandingGrant(Receiver& receiver, Reactor& reactor, const Token& token,
                std::shared_ptr<const GrantedRanges> ranges,
                std::shared_ptr<Fence> ready, Access access = {});

  const GrantedRanges& ranges() const { return *ranges_; }
  void Bind(std::string label, std::shared_ptr<const CopyList> destination) {
    labels_[std::move(label)] = std::move(destination);
  }

  // See kvf_grant_expect. The other two do nothing to one that has ended.
  uint64_t Expect(Time deadline, OutcomeCallback done);
  void CancelExpectation(uint64_t id, const absl::Status& cause);
  void ExtendExpectation(uint64_t id, Time deadline);

  // Refuses the writes that are announced from now on with `cause`, and ends
  // with it the expectations that no notice is left for.
  void Drain(const absl::Status& cause);
  // `closed` runs once nothing can touch its memory, and may destroy the grant.
  // Only once.
  void Close(const absl::Status& cause, Task closed);

 private:
  struct Expectation {
    Expectation(Reactor& reactor, std::function<void()> on_deadline)
        : timer(reactor, std::move(on_deadline)) {}

    OutcomeCallback done;
    Time deadline;
    Reactor::Timer timer;
  };

  absl::Status Admit(const IncomingWrite& write) override;
  absl::StatusOr<ListJob> Resolve(const IncomingWrite& write,
                                  std::string_view label) override;
  void OnWriteEnded(const IncomingWrite& write, Outcome outcome) override;
  void Match();
  void EndHopelessExpectations();
  void ForgetNotice(uint64_t bytes);

  Receiver& receiver_;
  Reactor& reactor_;
  Token token_;
  std::shared_ptr<const GrantedRanges> ranges_;
  HashMap<std::string, std::shared_ptr<const CopyList>> labels_;
  std::map<uint64_t, Expectation> expectations_;
  uint64_t last_expectation_ = 0;
  std::deque<Outcome> arrivals_;
  // Unclaimed, or still on their way.
  size_t notices_ = 0;
  uint64_t notice_bytes_ = 0;
  absl::Status draining_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_STANDING_GRANT_H_
