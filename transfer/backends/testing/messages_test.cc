// The contract in backend.h, while nothing goes wrong.

#include "transfer/backends/address.h"
#include "transfer/backends/discovery.h"
#include "transfer/backends/testing/fixture.h"

namespace kvf::testing {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

std::string NameOf(const ::testing::TestParamInfo<std::string>& info) {
  return info.param;
}

TEST_P(BackendTest, CarriesControlMessagesOfEverySize) {
  Pair pair(GetParam());
  for (const size_t size : {size_t{0}, size_t{1}, size_t{8191}, size_t{65536},
                            kControlBufferBytes}) {
    EXPECT_TRUE(Carries(pair.a, pair.to_b, pair.b, Pattern(size))) << size;
    EXPECT_TRUE(Carries(pair.b, pair.to_a, pair.a, Pattern(size))) << size;
  }
  EXPECT_EQ(pair.a->Transport(pair.to_b), GetParam() == "shm" ? "shm" : "tcp");
}

TEST_P(BackendTest, CarriesDataOfEverySizeOnTheHighestTags) {
  Pair pair(GetParam());
  uint64_t tag = ~uint64_t{0} >> (64 - pair.a->traits().tag_bits);
  for (const size_t size : {size_t{1}, size_t{8192}, kMiB / 8, (kMiB / 4) + 1,
                            kMiB + 128, (24 * kMiB) + 128}) {
    EXPECT_TRUE(pair.CarriesData(tag--, size)) << size;
  }
}

TEST_P(BackendTest, MatchesDataByItsTag) {
  Pair pair(GetParam());
  std::vector<Pair::Credit> credits;
  for (uint64_t tag = 1; tag <= 8; ++tag)
    credits.push_back(pair.PostData(tag, kMiB));
  std::ranges::reverse(credits);
  for (const Pair::Credit& credit : credits)
    pair.SendData(credit, Pattern(kMiB - credit.tag, credit.tag));
  for (Pair::Credit credit : credits) {
    ASSERT_EQ(pair.Await(pair.b, credit.receive), KVF_OK);
    credit.destination.length = pair.b.completed[credit.receive].length;
    EXPECT_TRUE(Contents(credit.destination) ==
                Pattern(kMiB - credit.tag, credit.tag));
  }
}

TEST_P(BackendTest, LosesNoControlMessageWhenReceivesRunOut) {
  Node sender(GetParam());
  Node receiver(GetParam(), {}, /*control_receives=*/0);
  const EndpointId endpoint = sender.Connect(receiver->address());
  std::multiset<std::string> sent;
  for (unsigned i = 1; i <= 300; ++i)
    sender.Say(endpoint, *sent.insert(Pattern(i % 7 == 0 ? 70000 : i, i)));
  DriveFor({&sender, &receiver}, std::chrono::milliseconds(50));

  receiver.AddControlReceive();
  ASSERT_TRUE(DriveUntil({&sender, &receiver}, [&] {
    return receiver.messages.size() == sent.size();
  }));
  EXPECT_TRUE(sent == std::multiset(receiver.messages.begin(),
                                    receiver.messages.end()));
}

TEST_P(BackendTest, ReportsAMessageLongerThanItsReceive) {
  Pair pair(GetParam());
  for (const size_t size : {size_t{200}, kMiB}) {
    const Pair::Credit credit = pair.PostData(size, size, size / 2);
    const OpId send = pair.SendData(credit, Pattern(size));
    EXPECT_EQ(pair.Await(pair.b, credit.receive), KVF_CORRUPTED);
    EXPECT_EQ(pair.Await(pair.a, send), KVF_OK);
    EXPECT_TRUE(Carries(pair.a, pair.to_b, pair.b));
  }
}

TEST_P(NetworkTest, SurvivesAnOversizedControlMessage) {
  Pair pair(GetParam());
  for (const size_t size : {kControlBufferBytes + 1, kMiB}) {
    EXPECT_EQ(pair.Await(pair.a, pair.a.Say(pair.to_b, Pattern(size))), KVF_OK);
    EXPECT_TRUE(Carries(pair.a, pair.to_b, pair.b));
    EXPECT_TRUE(pair.b.messages.empty());
  }
}

// Its receive is then over within the call that posts it.
TEST_P(NetworkTest, SurvivesAnOversizedControlMessageThatHadToWait) {
  Node sender(GetParam());
  Node receiver(GetParam(), {}, /*control_receives=*/0);
  const EndpointId endpoint = sender.Connect(receiver->address());
  const OpId send = sender.Say(endpoint, Pattern(kMiB));
  DriveFor({&sender, &receiver}, std::chrono::milliseconds(200));
  receiver.AddControlReceive();
  ASSERT_TRUE(DriveUntil({&sender, &receiver},
                         [&] { return sender.completed.contains(send); }));
  EXPECT_TRUE(Carries(sender, endpoint, receiver));
  EXPECT_TRUE(receiver.messages.empty());
}

TEST_P(BackendTest, CancelsOneReceiveAndDiscardsItsData) {
  Pair pair(GetParam());
  const Pair::Credit kept = pair.PostData(1, kMiB);
  // More than libfabric would set aside before it blocks the connection.
  for (uint64_t tag = 2; tag < 80; ++tag) {
    const size_t size = tag % 8 == 0 ? 4 * kMiB : 100;
    const Pair::Credit credit = pair.PostData(tag, size);
    pair.b->CancelReceive(credit.receive);
    ASSERT_EQ(pair.Await(pair.b, credit.receive), KVF_CANCELLED);
    ASSERT_EQ(pair.Await(pair.a, pair.SendData(credit, Pattern(size))), KVF_OK);
    ASSERT_TRUE(Carries(pair.a, pair.to_b, pair.b));
  }
  EXPECT_TRUE(pair.CarriesData(2, 300)) << "the stray with this tag was kept";
  pair.SendData(kept, "still posted");
  EXPECT_EQ(pair.Await(pair.b, kept.receive), KVF_OK);
}

TEST_P(BackendTest, CancelsAControlReceive) {
  Node node(GetParam(), {}, /*control_receives=*/0);
  const OpId op = node.Receive(kControlTag, node.Allocate(kControlBufferBytes));
  node->CancelReceive(op);
  ASSERT_TRUE(DriveUntil({&node}, [&] { return node.completed.contains(op); }));
  EXPECT_EQ(CodeOf(node.completed[op].status), KVF_CANCELLED);
}

TEST_P(BackendTest, ConnectsToItself) {
  Node node(GetParam());
  EXPECT_TRUE(node->Reaches(node->address()));
  for (int i = 0; i < 3; ++i) {
    const EndpointId self = node.Connect(node->address());
    EXPECT_TRUE(Carries(node, self, node, Pattern(70000)));
    node->Disconnect(self);
  }
}

TEST_P(BackendTest, ServesHundredsOfEndpoints) {
  Pair pair(GetParam());
  std::set<std::string> sent;
  for (int i = 0; i < 300; ++i)
    pair.a.Say(pair.a.Connect(pair.b->address()),
               *sent.insert(std::to_string(i)).first);
  ASSERT_TRUE(DriveUntil({&pair.a, &pair.b}, [&] {
    return pair.b.messages.size() == sent.size();
  }));
  EXPECT_EQ(sent, std::set(pair.b.messages.begin(), pair.b.messages.end()));
  EXPECT_TRUE(pair.a.failed.empty());
}

TEST_P(BackendTest, SleepsWhenIdle) {
  Pair pair(GetParam());
  ASSERT_TRUE(pair.CarriesData(1, kMiB));
  DriveFor({&pair.a, &pair.b}, std::chrono::milliseconds(50));
  int rounds = 0;
  DriveUntil(
      {&pair.a, &pair.b}, [&] { return ++rounds < 0; },
      std::chrono::milliseconds(200));
  EXPECT_LT(rounds, 20);
}

TEST_P(BackendTest, RefusesDamagedAddresses) {
  Node node(GetParam());
  const std::string address = node->address();
  for (size_t i = 0; i < address.size(); ++i) {
    std::string flipped = address;
    flipped[i] ^= 1;
    for (const std::string& damaged :
         {flipped, address.substr(0, i), address + Pattern(i + 1)}) {
      EXPECT_FALSE(node->Reaches(damaged));
      EXPECT_EQ(CodeOf(node->Connect(damaged).status()), KVF_CORRUPTED);
    }
  }
}

TEST_P(BackendTest, RefusesAWellSealedAddressOfTheWrongLengthOrRealm) {
  Node node(GetParam());
  const std::string address = node->address();
  const BackendAddress own = Must(UnpackAddress(address));
  const std::string longer = std::string(own.payload) + "x";
  for (size_t size = 0; size <= longer.size(); ++size) {
    if (size == own.payload.size()) continue;
    EXPECT_EQ(
        CodeOf(node->Connect(PackAddress({own.realm, longer.substr(0, size)}))
                   .status()),
        KVF_CORRUPTED);
  }
  const std::string foreign = PackAddress({"another host", own.payload});
  EXPECT_FALSE(node->Reaches(foreign));
  EXPECT_EQ(CodeOf(node->Connect(foreign).status()), KVF_UNSUPPORTED);
}

std::vector<std::string> Backends(bool only_networks) {
  std::vector<std::string> names;
  for (const BackendDescription& backend : Must(DiscoverBackends())) {
    if (!only_networks || backend.reaches_other_hosts)
      names.push_back(backend.name);
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(, BackendTest, ::testing::ValuesIn(Backends(false)),
                         NameOf);
INSTANTIATE_TEST_SUITE_P(, NetworkTest, ::testing::ValuesIn(Backends(true)),
                         NameOf);

}  // namespace
}  // namespace kvf::testing
