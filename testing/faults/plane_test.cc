// The ZeroMQ plane stalls, breaks or is sent rubbish.
#include <sys/socket.h>
#include <zmq.h>

#include "testing/faults/fixture.h"
#include "testing/faults/proxy.h"

namespace kvf::test {
namespace {

class BrokenPlane : public FaultTest {
 protected:
  static kvferry::Options Behind(const Proxy& proxy) {
    return Impatient(
        {{"listen", proxy.inner_address()}, {"advertise", proxy.address()}});
  }

  void Each(void (Proxy::*action)()) {
    (sender_proxy_.*action)();
    (receiver_proxy_.*action)();
  }

  Proxy sender_proxy_, receiver_proxy_;
  Rank sender_{PlainCache(), Behind(sender_proxy_)};
  Rank receiver_{PlainCache(), Behind(receiver_proxy_)};
};
KVF_FOR_EACH_BACKEND(BrokenPlane);

TEST_P(BrokenPlane, AStallAfterTheRequestDoesNotStopTheReceiver) {
  if (GetParam() == "tcp") GTEST_SKIP() << "its chunks take the plane's way";
  ASSERT_EQ(sender_.address(), sender_proxy_.address());
  ASSERT_TRUE(Moves(sender_, receiver_, PlainRequest("introduction", 0, 1)));
  Request request = PlainRequest("stalled", 0, 48);
  request.aux = "token";
  request.bytes_per_second = kMiB;  // It outlasts peer_timeout.
  const Op receive = receiver_.Receive(request, sender_);
  ASSERT_TRUE(
      Eventually([&] { return sender_.Stats().orphaned_requests == 1; }));
  Each(&Proxy::Stall);
  const Op send = sender_.Offer(request);
  EXPECT_TRUE(Arrives(receive, receiver_, request));
  EXPECT_EQ(receive.Wait().aux, "token");
  EXPECT_TRUE(Succeeds(send));
}

TEST_P(BrokenPlane, ARequestOrCancelLostWithItsConnectionIsSentAgain) {
  const Stream cancelled =
      Stream::Flood(sender_, receiver_, PlainRequest("cancelled", 8, 1));
  Each(&Proxy::Stall);
  const Request request = PlainRequest("lost", 0, 8);
  const Op send = sender_.Offer(request);
  const Op receive = receiver_.Receive(request, sender_);
  cancelled.receive.Cancel("no longer wanted");
  EXPECT_FALSE(receive.DoneWithin(0.1));
  Each(&Proxy::Cut);
  Each(&Proxy::Resume);
  EXPECT_TRUE(Arrives(receive, receiver_, request));
  EXPECT_TRUE(Succeeds(send));
  EXPECT_TRUE(Fails(cancelled.send, KVF_CANCELLED, {"no longer wanted"}));
}

class Strangers : public FaultTest {};
KVF_FOR_EACH_BACKEND(Strangers);

std::string Noise(size_t length) {
  std::string bytes(length, '\0');
  Paint(FreshSeed(), 0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

TEST_P(Strangers, MalformedAndOversizedFramesHarmNobody) {
  Rank sender(PlainCache(), Patient()), receiver(PlainCache(), Patient());
  const Stream stream =
      Stream::Flood(sender, receiver, PlainRequest("a", 0, 8));

  const std::string noise = Noise(32 * kMiB);
  send(Dial(receiver.address()).get(), noise.data(), 4096, MSG_NOSIGNAL);
  const std::unique_ptr<void, int (*)(void*)> context(zmq_ctx_new(),
                                                      zmq_ctx_term);
  const std::unique_ptr<void, int (*)(void*)> dealer(
      zmq_socket(context.get(), ZMQ_DEALER), zmq_close);
  const int no_linger = 0;
  zmq_setsockopt(dealer.get(), ZMQ_LINGER, &no_linger, sizeof no_linger);
  ASSERT_EQ(zmq_connect(dealer.get(), ("tcp://" + receiver.address()).c_str()),
            0);
  for (const size_t length : {0, 1, 33, 100'000}) {
    zmq_send(dealer.get(), noise.data(), length, 0);
  }
  for (const int more : {ZMQ_SNDMORE, ZMQ_SNDMORE, 0}) {
    zmq_send(dealer.get(), noise.data(), 50, more);
  }
  EXPECT_TRUE(
      Eventually([&] { return receiver.Stats().messages_refused >= 5; }));

  const uint64_t peak = receiver.process().Memory("VmHWM");
  zmq_send(dealer.get(), noise.data(), noise.size(), 0);
  EXPECT_FALSE(stream.receive.DoneWithin(0.2));
  stream.Finish();
  EXPECT_TRUE(Arrives(stream.receive, receiver, stream.request));
  EXPECT_EQ(receiver.Difference(), "");
  EXPECT_LT(receiver.process().Memory("VmHWM"), peak + noise.size() / 2);
}

TEST_P(Strangers, WithoutTheSecretAreRefusedOnTheSessionPlane) {
  const kvferry::Options right = Patient({{"secret", "right"}});
  Rank sender(PlainCache(), right), friendly(PlainCache(), right);
  const Request request = PlainRequest("private", 0, 8);
  const Op send = sender.Offer(request);
  for (const kvferry::Options& options :
       {Patient({{"secret", "wrong"}}), Patient()}) {
    Rank stranger(PlainCache(), options);
    EXPECT_TRUE(Fails(stranger.Receive(request, sender), KVF_UNAUTHENTICATED,
                      {"secret"}));
    EXPECT_EQ(stranger.Difference(), "");
  }
  EXPECT_TRUE(Arrives(friendly.Receive(request, sender), friendly, request));
  EXPECT_TRUE(Succeeds(send));
}

TEST_P(Strangers, WithoutTheSecretAreRefusedAsAgents) {
  const kvferry::Options right = Patient({{"secret", "right"}});
  Agent receiver(kMiB, right), friendly(kMiB, right);
  const Write write{Span(0, kMiB), Span(0, kMiB)};
  for (const kvferry::Options& options :
       {Patient({{"secret", "wrong"}}), Patient()}) {
    Agent stranger(kMiB, options);
    EXPECT_TRUE(Refused([&] { stranger.Start(receiver, write); },
                        KVF_UNAUTHENTICATED, {"secret"}));
  }
  EXPECT_TRUE(Lands(friendly, receiver, write));
}

}  // namespace
}  // namespace kvf::test
