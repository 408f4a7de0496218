// A fault on the loop ends the agent's work, and nothing else.
#include "transfer/agent/agent.h"

#include <future>

#include "transfer/base/check.h"
#include "transfer/base/status_testing.h"

namespace kvf {
namespace {

class AgentFault : public testing::Test {
 protected:
  struct Service final : LoopService {
    void Shutdown(const absl::Status& /*cause*/) override {
      KVF_CHECK(!breaks_at_shutdown);
    }
    bool breaks_at_shutdown = false;
  };

  void Start(bool breaks_at_shutdown = false) {
    auto service = std::make_unique<Service>();
    service->breaks_at_shutdown = breaks_at_shutdown;
    ASSERT_TRUE(agent_
                    ->Start(std::move(service),
                            [this](const absl::Status& cause) {
                              failure_.set_value(cause);
                            })
                    .ok());
  }

  std::promise<absl::Status> failure_;
  std::unique_ptr<Agent> agent_ =
      Agent::Open(SettleOptions({.backends = {"shm"}}, 0).value(),
                  ResolveOwnAddresses({}).value(), "test")
          .value();
};

TEST_F(AgentFault, ABrokenInvariantIsNamedToEveryCaller) {
  Start();
  const absl::Status result = agent_->Call([this] {
    KVF_CHECK(agent_ == nullptr);
    return absl::OkStatus();
  });
  for (const absl::Status& status :
       {result, failure_.get_future().get(), agent_->Post([] {})}) {
    EXPECT_TRUE(Fails(status, KVF_INTERNAL, "`agent_ == nullptr`"));
  }
  agent_->Close();
}

TEST_F(AgentFault, AnExceptionStrandsNoCallBehindIt) {
  ASSERT_TRUE(agent_->Post([] { throw std::runtime_error("odd\n"); }).ok());
  auto behind = std::async(std::launch::async, [this] {
    return agent_->Call([] { return absl::OkStatus(); });
  });
  Start();
  EXPECT_TRUE(Fails(behind.get(), KVF_INTERNAL, "odd\\x0a"));
}

TEST_F(AgentFault, AnExhaustedHeapIsNamedAsSuch) {
  Start();
  EXPECT_TRUE(
      Fails(agent_->Call([]() -> absl::Status { throw std::bad_alloc(); }),
            KVF_RESOURCE_EXHAUSTED, "out of memory"));
}

TEST_F(AgentFault, OneWhileClosingDoesNotHangTheClose) {
  Start(/*breaks_at_shutdown=*/true);
  agent_->Close();
  EXPECT_TRUE(
      Fails(failure_.get_future().get(), KVF_INTERNAL, "breaks_at_shutdown"));
}

}  // namespace
}  // namespace kvf
