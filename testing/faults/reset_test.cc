// Every connection is reset, while both ranks live.
#include "common/process/network.h"
#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

class Resets : public FaultTest {
 protected:
  static int Reset(Rank& rank) {
    return rank.process().Run([] { return process::ResetTcpConnections(); });
  }
};
KVF_FOR_EACH_NETWORK_BACKEND(Resets);

TEST_P(Resets, InMidTransferFailNoSessionInEitherDirection) {
  Rank one(PlainCache(512), Patient()), other(PlainCache(512), Patient());
  for (int round = 0; round < 4; ++round) {
    Request slow = PlainRequest("slow " + std::to_string(round), 0, 16);
    slow.bytes_per_second = 2 * kMiB;
    const Request fast = PlainRequest("fast " + std::to_string(round), 16, 496);
    const Stream out = Stream::Flood(one, other, slow);
    const Stream back = Stream::Flood(other, one, fast);
    ASSERT_GT(Reset(round % 2 == 0 ? one : other), 0);
    for (const Stream& stream : {out, back}) stream.Finish();
    ASSERT_TRUE(Arrives(out.receive, other, slow));
    ASSERT_TRUE(Arrives(back.receive, one, fast));
    ASSERT_TRUE(Succeeds(out.send));
    ASSERT_TRUE(Succeeds(back.send));
  }
  EXPECT_GT(other.Stats().writes_resumed, 0U);
  for (const Rank* rank : {&one, &other}) EXPECT_EQ(rank->Difference(), "");
}

TEST_P(Resets, WhileIdleCostTheNextRequestNothing) {
  Rank sender(PlainCache(), Patient()), receiver(PlainCache(), Patient());
  for (int round = 0; round < 4; ++round) {
    ASSERT_TRUE(
        Moves(sender, receiver, PlainRequest(std::to_string(round), 0, 8)));
    ASSERT_GT(Reset(round % 2 == 0 ? sender : receiver), 0);
  }
}

}  // namespace
}  // namespace kvf::test
