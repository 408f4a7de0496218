// The contract in backend.h, for an endpoint that never dials.

#include "transfer/backends/testing/fixture.h"

namespace kvf::testing {
namespace {

class OneWayTest : public ::testing::Test {
 protected:
  EndpointId Await() { return Must(callee_->Await(caller_->address())); }
  bool Fails(EndpointId endpoint) {
    return DriveUntil({&caller_, &callee_},
                      [&] { return callee_.failed.contains(endpoint); });
  }

  Node caller_{"tcp"};
  Node callee_{"tcp"};
};

TEST_F(OneWayTest, SendsWaitForThePeersCall) {
  const OpId early = callee_.Say(Await(), "early");
  DriveFor({&caller_, &callee_}, std::chrono::milliseconds(50));
  EXPECT_TRUE(caller_.messages.empty() && !callee_.completed.contains(early));
  caller_.Connect(callee_->address());
  ASSERT_TRUE(DriveUntil({&caller_, &callee_},
                         [&] { return !caller_.messages.empty(); }));
  EXPECT_EQ(caller_.messages.front(), "early");
}

TEST_F(OneWayTest, AnothersCallIsNotTakenForThePeers) {
  Node other("tcp");
  callee_.Say(Await(), "private");
  ASSERT_TRUE(Carries(other, other.Connect(callee_->address()), callee_));
  DriveFor({&other, &callee_}, std::chrono::milliseconds(50));
  EXPECT_TRUE(other.messages.empty());
}

TEST_F(OneWayTest, ItsDisconnectionLeavesTheCallerAlone) {
  const EndpointId dialled = caller_.Connect(callee_->address());
  for (int i = 0; i < 3; ++i) {
    const EndpointId awaiting = Await();
    ASSERT_TRUE(Carries(callee_, awaiting, caller_));
    callee_->Disconnect(awaiting);
    ASSERT_TRUE(Carries(caller_, dialled, callee_));
  }
  EXPECT_TRUE(caller_.failed.empty());
}

TEST_F(OneWayTest, ItFailsWhenTheCallEndsOrIsFollowedByAnother) {
  caller_.Connect(callee_->address());
  const EndpointId first = Await();
  ASSERT_TRUE(Carries(callee_, first, caller_));
  const EndpointId again = caller_.Connect(callee_->address());
  ASSERT_TRUE(Fails(first));
  callee_->Disconnect(first);

  const EndpointId second = Await();
  ASSERT_TRUE(Carries(callee_, second, caller_));
  caller_->Disconnect(again);
  EXPECT_TRUE(Fails(second));
}

TEST_F(OneWayTest, ACallMeantForAnEarlierLifeAtThePortIsTurnedAway) {
  Node gone("tcp");
  const std::string via =
      HostPort{"127.0.0.1", callee_.port_number()}.ToString();
  const EndpointId endpoint = Must(caller_->ConnectVia(gone->address(), via));
  caller_.Say(endpoint, "for another");
  ASSERT_TRUE(DriveUntil({&caller_, &callee_},
                         [&] { return caller_.failed.contains(endpoint); }));
  EXPECT_NE(caller_.failed[endpoint].message().find("restarted"),
            std::string::npos);
  EXPECT_TRUE(callee_.messages.empty());
}

}  // namespace
}  // namespace kvf::testing
