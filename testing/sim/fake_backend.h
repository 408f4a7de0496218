#ifndef KVFERRY_TESTING_SIM_FAKE_BACKEND_H_
#define KVFERRY_TESTING_SIM_FAKE_BACKEND_H_

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "testing/sim/fake_memory.h"
#include "testing/sim/schedule.h"
#include "transfer/backends/backend.h"

namespace kvf::sim {

class FakeBackend;

inline constexpr char kFirstSecret[] = "a secret";

struct Fabric {
  Schedule& schedule;
  const Weather& weather;
  FakeMemorySource& memory;
  std::vector<FakeBackend*> backends;  // An address is an index here.
  bool closing = false;
};

// The least that a transport may be. It demands registration, has small
// messages, says "try again", reorders and repeats, and says nothing of a dead
// peer. In a storm it also ignores cancels, breaks connections, runs out of
// descriptors, flips bits, and writes late into any buffer that it has not
// given back.
class FakeBackend final : public Backend {
 public:
  FakeBackend(Fabric& fabric, Life& life);

  // Fails every endpoint, and loses what is on its way from them.
  void BreakConnections();
  // As a firewall does: every connection to and from it is silent for good.
  void ForgetConnections();
  // Until then, so is each that is used, or else it fails as unreachable.
  void CutUntil(Time end) { cut_until_ = end; }

  BackendTraits traits() const override {
    return {fabric_.weather.tag_bits, fabric_.weather.message_bytes,
            fabric_.weather.shared_staging, false, fabric_.weather.one_way};
  }
  std::string address() const override { return std::to_string(index_); }
  bool Reaches(std::string_view /*address*/) const override { return true; }
  absl::StatusOr<EndpointId> Connect(std::string_view address) override;
  absl::StatusOr<EndpointId> Await(std::string_view address) override;
  void Disconnect(EndpointId endpoint) override;
  std::string Transport(EndpointId endpoint) override {
    return endpoints_.at(endpoint - 1).rdma ? "rc_fake" : "fake";
  }
  absl::StatusOr<MemoryId> Register(std::byte* data, size_t length) override;
  void Deregister(MemoryId memory) override;
  absl::StatusOr<bool> Send(EndpointId endpoint, uint64_t tag,
                            BackendBuffer buffer, OpId op) override;
  absl::StatusOr<bool> Receive(uint64_t tag, BackendBuffer buffer,
                               OpId op) override;
  void CancelReceive(OpId op) override;
  bool Progress(std::vector<BackendEvent>& events) override;
  int wait_fd() const override { return -1; }
  bool PrepareToSleep() override { return true; }
  absl::StatusOr<MemoryId> Share(EndpointId endpoint, std::byte* data,
                                 size_t length, UniqueFd memfd) override;
  absl::StatusOr<UniqueFd> TakePeerMemory(EndpointId endpoint,
                                          MemoryId peer_memory) override;
  absl::StatusOr<bool> SendInPlace(EndpointId endpoint, uint64_t tag,
                                   MemoryId peer_memory, size_t length,
                                   OpId op) override;

 private:
  struct Endpoint {
    FakeBackend* peer;
    bool rdma = false;
    bool closed = false;
    bool broken = false;
    bool silent = false;
    // It never dials. Once it has sent, `call` is the peer's endpoint that it
    // shares a connection with.
    bool awaits = false;
    EndpointId call = 0;
    std::vector<Task> held;
  };
  struct Call {
    EndpointId endpoint = 0;  // The caller's latest.
    bool ended = false;
  };
  struct Posted {
    OpId op;
    uint64_t tag;
    BackendBuffer buffer;
  };
  using Bytes = std::vector<std::byte>;

  Schedule& schedule() const { return fabric_.schedule; }
  bool Storm(uint64_t one_in) const {
    return life_.stormy && schedule().OneIn(one_in);
  }
  bool IsCutOffFrom(const FakeBackend& peer) const {
    return schedule().now() < std::max(cut_until_, peer.cut_until_);
  }
  bool ChooseRdma() const { return fabric_.weather.rdma && !Storm(4); }
  void CheckIsEncrypted(std::span<const std::byte> bundle) const;
  void Break(EndpointId endpoint);
  void OnCall(FakeBackend& caller, EndpointId call);
  void OnHangUp(FakeBackend& caller, EndpointId call);
  void HangUp(EndpointId endpoint);
  // Runs `step` once the endpoint has a connection, which may be never.
  void WhenConnected(EndpointId endpoint, Task step);
  void Borrow(OpId op, const BackendBuffer& buffer, uint64_t tag);
  void Touch(OpId op) const;
  void Complete(OpId op, const absl::Status& status, size_t length = 0);
  // Whether what is on its way from an endpoint is lost now. If so, ends the
  // op.
  bool Loses(EndpointId endpoint, OpId op);
  // Runs `step` when this process next can, which may be never.
  void WhenRunning(Task step);
  std::optional<Posted> Match(uint64_t tag);
  void Arrive(uint64_t tag, const Bytes& bytes);
  void Deliver(const Posted& receive, const Bytes& bytes);
  void Stream(EndpointId endpoint, uint64_t tag, BackendBuffer buffer, OpId op);
  void FinishStream(EndpointId endpoint, const Posted& receive,
                    BackendBuffer buffer, OpId op, Bytes bytes);
  void Repeat(FakeBackend& peer, uint64_t tag, Bytes bytes);

  Fabric& fabric_;
  Life& life_;
  size_t index_;
  Time cut_until_;
  std::deque<Endpoint> endpoints_;
  std::map<size_t, Call> calls_;  // By the caller's index.
  std::map<MemoryId, std::shared_ptr<Pages>> registered_;
  std::map<MemoryId, std::pair<FakeBackend*, int>> shared_;
  MemoryId last_memory_ = 0;
  std::map<OpId, std::shared_ptr<Pages>> borrowed_;
  std::vector<Posted> posted_;
  std::deque<Bytes> unexpected_control_;
  std::vector<BackendEvent> events_;
};

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_FAKE_BACKEND_H_
