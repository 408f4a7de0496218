// The tcp backend, and the port that it shares with the session plane.
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>

#include "testing/faults/fixture.h"
#include "testing/faults/proxy.h"

namespace kvf::test {
namespace {

class OnePort : public FaultTest {
 protected:
  static kvferry::Options At(const Proxy& proxy, kvferry::Options more = {}) {
    more.emplace_back("listen", proxy.inner_address());
    return Patient(more);
  }

  static int ListeningSockets(const Rank& rank) {
    return rank.process().Run([] {
      int count = 0;
      for (const auto& entry :
           std::filesystem::directory_iterator("/proc/self/fd")) {
        int listening = 0;
        socklen_t size = sizeof listening;
        getsockopt(std::stoi(entry.path().filename()), SOL_SOCKET,
                   SO_ACCEPTCONN, &listening, &size);
        count += listening;
      }
      return count;
    });
  }
};
INSTANTIATE_TEST_SUITE_P(, OnePort, ::testing::Values("tcp"));

TEST_P(OnePort, CarriesEverythingThroughAProxyThatOnlyTheReceiverKnowsOf) {
  Proxy to_sender({.records = true}), to_receiver({.records = true});
  Rank sender(PlainCache(), At(to_sender));
  Rank receiver(PlainCache(),
                At(to_receiver, {{"advertise", to_receiver.address()}}));
  for (int round = 0; round < 3; ++round) {
    const Request request = PlainRequest(std::to_string(round), 0, 32);
    const Op send = sender.Offer(request);
    ASSERT_TRUE(
        Arrives(receiver.Receive(request, Addresses{to_sender.address()}),
                receiver, request));
    ASSERT_TRUE(Succeeds(send));
    EXPECT_EQ(send.Wait().transport, "tcp");
    if (round == 0) {
      EXPECT_EQ(ListeningSockets(sender), 1);
    }
    to_sender.Cut();
  }
  uint64_t carried = 0;
  for (const std::string& way : to_sender.Recordings()) carried += way.size();
  EXPECT_GT(carried, receiver.Stats().bytes_received);
  EXPECT_TRUE(to_receiver.Recordings().empty()) << "the sender dialled";
}

TEST_P(OnePort, TakesMoreStreamsWhereOneCannotFillThePath) {
  Proxy proxy({.records = true, .bytes_per_second = 8 * kMiB});
  const kvferry::Options wide = {{"chunk_size", "1MiB"},
                                 {"max_in_flight_ops", "16"}};
  Rank sender(PlainCache(1024), At(proxy, wide)),
      receiver(PlainCache(1024), Patient(wide));
  int requests = 0;
  EXPECT_TRUE(Eventually([&] {
    const Request request = PlainRequest(std::to_string(++requests), 0, 1024);
    sender.Offer(request);
    EXPECT_TRUE(Arrives(receiver.Receive(request, Addresses{proxy.address()}),
                        receiver, request));
    return HasFailure() || std::ranges::count_if(proxy.Recordings(),
                                                 [](const std::string& way) {
                                                   return way.size() > kMiB;
                                                 }) >= 2;
  }));
  EXPECT_EQ(receiver.Stats().links_retired, 0U);
}

// The kernel lets a receiver on this host read the sender's staging itself.
TEST_P(OnePort, AChunkThatAFrozenReceiverHasYetToReadIsNotReused) {
  constexpr uint64_t kBytes = 128 * kKiB;
  Agent sender(kBytes, Patient()), frozen(kBytes, Patient()),
      other(kBytes, Patient());
  const Write whole{Span(0, kBytes), Span(0, kBytes)};
  ASSERT_TRUE(Lands(sender, frozen, whole));
  for (int round = 0; round < 3; ++round) {
    // It has given its credit, and freezes before the chunk is sent.
    sender.Refill();
    Write capped = whole;
    capped.bytes_per_second = 50 * kBytes;
    const Op op = sender.Start(frozen, capped);
    Sleep(0.005 * (round + 1));
    frozen.process().Freeze();
    frozen.Model(sender, whole);
    Sleep(0.05);
    for (int i = 0; i < 8; ++i)
      ASSERT_TRUE(Succeeds(
          sender.Start(other, {Span(1, kBytes - 1), Span(0, kBytes - 1)})));
    frozen.process().Resume();
    ASSERT_TRUE(Succeeds(op));
    ASSERT_EQ(frozen.Difference(), "");
  }
  EXPECT_EQ(sender.Stats().links_retired, 0U);
}

TEST_P(OnePort, AFloodOfStrangersIsCappedAndKeepsNobodyOut) {
  const kvferry::Options options = Patient({{"secret", "shared"}});
  Rank sender(PlainCache(), options), receiver(PlainCache(), options);
  const int64_t descriptors = sender.process().Count("fd");
  const uint64_t memory = sender.process().Memory("VmRSS");
  // Silent, or stopping short in either protocol.
  const std::array<std::string, 3> words = {"", "\xfeKVT",
                                            "\xff" + std::string(200, 1)};
  std::vector<UniqueFd> flood;
  for (int i = 0; i < 900; ++i) {
    flood.push_back(Dial(sender.address()));
    send(flood.back().get(), words[i % 3].data(), words[i % 3].size(),
         MSG_NOSIGNAL);
  }
  ASSERT_TRUE(Eventually(
      [&] { return sender.Stats().strangers_dropped >= 900 - 512; }));
  EXPECT_LE(sender.Stats().strangers, 512U);
  EXPECT_LE(sender.process().Count("fd"), descriptors + 512 + 64);
  if (!kSanitized) {
    EXPECT_LT(sender.process().Memory("VmRSS"), memory + 2 * kMiB);
  }
  EXPECT_TRUE(Moves(sender, receiver, PlainRequest("amid", 0, 8)));

  EXPECT_TRUE(
      Eventually([&] { return sender.Stats().strangers_dropped == 900; }));
  EXPECT_TRUE(Eventually(
      [&] { return sender.process().Count("fd") < descriptors + 16; }));
  EXPECT_TRUE(Moves(sender, receiver, PlainRequest("after", 0, 8)));
}

TEST_P(OnePort, ARecordedHandshakeStaysAStranger) {
  Proxy proxy({.records = true});
  const kvferry::Options secret = {{"secret", "shared"}};
  Rank sender(PlainCache(), At(proxy, secret)),
      receiver(PlainCache(), Patient(secret));
  const Request request = PlainRequest("recorded", 0, 1);
  sender.Offer(request);
  ASSERT_TRUE(Arrives(receiver.Receive(request, Addresses{proxy.address()}),
                      receiver, request));

  const std::string greeting_and_hello =
      proxy.Recordings().front().substr(0, 266);
  const UniqueFd replay = Dial(sender.address());
  send(replay.get(), greeting_and_hello.data(), greeting_and_hello.size(),
       MSG_NOSIGNAL);
  std::string welcome(234, '\0');
  ASSERT_EQ(recv(replay.get(), welcome.data(), welcome.size(), MSG_WAITALL),
            234);
  EXPECT_EQ(sender.Stats().strangers, 1U);
  EXPECT_TRUE(
      Eventually([&] { return sender.Stats().strangers_dropped == 1; }));
  EXPECT_EQ(recv(replay.get(), welcome.data(), 1, 0), 0);
}

}  // namespace
}  // namespace kvf::test
