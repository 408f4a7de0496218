#include "transfer/agent/loop/copy_engines.h"

#include <functional>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "transfer/base/status.h"
#include "transfer/staging/host/host_engine.h"

namespace kvf {
namespace {

// A lock held where it must not be shows as a hang.
class CopyEnginesTest : public testing::Test {
 protected:
  static CopyEngines::Found Open() {
    return MakeHostEngine(0, [] {});
  }

  CopyEngines::Found Get(
      int32_t device, const std::function<CopyEngines::Found()>& open = Open) {
    return engines_.FindOrOpen(device, open, [this](CopyEngine& engine) {
      adopted_.push_back(&engine);
      return verdict_;
    });
  }

  CopyEngines engines_;
  std::vector<CopyEngine*> adopted_;
  absl::Status verdict_;
};

TEST_F(CopyEnginesTest, ADeviceThatIsSlowToOpenHoldsUpNoOther) {
  const auto first = Get(0).value();
  const auto second = Get(1, [&] {
    std::thread([&] { EXPECT_EQ(Get(0).value(), first); }).join();
    return Open();
  });
  EXPECT_EQ(adopted_, std::vector({first.get(), second.value().get()}));
}

TEST_F(CopyEnginesTest, RacingCallersShareOneEngine) {
  std::shared_ptr<CopyEngine> winner;
  const auto of_loser = Get(0, [&] {
    std::thread([&] { winner = Get(0).value(); }).join();
    return Open();
  });
  EXPECT_EQ(of_loser.value(), winner);
  EXPECT_EQ(adopted_, std::vector({winner.get()}));
}

TEST_F(CopyEnginesTest, AnEngineThatIsNotAdoptedIsNotKept) {
  verdict_ = Error(KVF_INVALID_HANDLE, "closed");
  EXPECT_EQ(Get(0).status(), verdict_);
  EXPECT_EQ(Get(0).status(), verdict_);
}

}  // namespace
}  // namespace kvf
