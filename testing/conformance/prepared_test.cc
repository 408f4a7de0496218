// Lists that are prepared once, and picked from by index.
#include "testing/harness/test.h"

namespace kvf::test {
namespace {

class PreparedLists : public ::testing::Test {
 protected:
  static constexpr uint64_t kSpans = 4;

  // Span i is byte i.
  static std::vector<kvf_span> Bytes(const kvferry::Region& region) {
    std::vector<kvf_span> spans;
    for (uint64_t i = 0; i < kSpans; ++i) spans.push_back({region.id(), i, 1});
    return spans;
  }
  kvferry::Op Write(const kvf_selection& from, const kvf_selection& to) {
    return peer_.WritePrepared(grant_.token(), from, to);
  }
  // A sanitizer sees no order through a ring that is mapped twice, but does
  // through a call to the receiver's loop.
  std::string Landed() {
    (void)receiver_.Stats();
    std::string landed = landed_;
    (void)receiver_.Stats();
    return landed;
  }

  std::string source_ = "abcd";
  std::string landed_ = "....";
  kvferry::Agent sender_{{{"backend", "shm"}}};
  kvferry::Agent receiver_{{{"backend", "shm"}}};
  kvferry::Region from_ = sender_.Register(source_.data(), kSpans);
  kvferry::Region to_ = receiver_.Register(landed_.data(), kSpans);
  kvferry::Grant grant_ = receiver_.OpenGrant(Bytes(to_));
  kvferry::Peer peer_ = sender_.AddPeer(receiver_.Info());
  kvferry::Prepared own_ = sender_.Prepare(Bytes(from_));
  kvferry::Prepared theirs_ = peer_.Prepare(Bytes(to_));
};

using Indices = std::vector<uint64_t>;

TEST_F(PreparedLists, ServeWholeOrByIndexAnyNumberOfTimes) {
  ASSERT_TRUE(Write(own_.Pick(Indices{3, 0, 0}), theirs_.Pick(Indices{0, 3, 1}))
                  .Wait()
                  .ok());
  EXPECT_EQ(Landed(), "da.a");
  ASSERT_TRUE(Write(own_.Pick({}), theirs_.Pick({})).Wait().ok());
  EXPECT_EQ(Landed(), "da.a");
  ASSERT_TRUE(Write(own_.All(), theirs_.Pick(Indices{3, 2, 1, 0})).Wait().ok());
  EXPECT_EQ(Landed(), "dcba");
  const kvferry::Op last = Write(own_.All(), theirs_.All());
  own_.Close();
  theirs_.Close();
  ASSERT_TRUE(last.Wait().ok());
  EXPECT_EQ(Landed(), "abcd");
}

TEST_F(PreparedLists, MixWithPlainListsAndLabels) {
  const kvf_span middle{to_.id(), 1, 2};
  const Indices ends{3, 0};
  auto args = KVF_INIT(kvf_write_args);
  args.token = grant_.token();
  args.prepared_source = own_.Pick(ends);
  args.destination = {&middle, 1};
  ASSERT_TRUE(peer_.Write(args).Wait().ok());
  EXPECT_EQ(Landed(), ".da.");

  args.prepared_destination = theirs_.Pick(ends);
  EXPECT_TRUE(Refused([&] { (void)peer_.Write(args); }, KVF_INVALID_ARGUMENT,
                      {"the destination", "both listed and prepared"}));
  args.destination = {};
  args.label = kvferry::AsBytes("label");
  EXPECT_TRUE(Refused([&] { (void)peer_.Write(args); }, KVF_INVALID_ARGUMENT,
                      {"not both"}));
}

TEST_F(PreparedLists, RefuseWhatAPlainListWouldBeRefusedFor) {
  const auto refused = [&](const kvf_selection& from, const kvf_selection& to,
                           kvf_code code, const Words& words) {
    return Refused([&] { Write(from, to); }, code, words);
  };
  EXPECT_TRUE(refused(own_.Pick(Indices{4}), theirs_.Pick(Indices{0}),
                      KVF_OUT_OF_RANGE, {"the source", "index 4", "4 spans"}));
  EXPECT_TRUE(refused(own_.Pick(Indices{0}), theirs_.Pick(Indices{UINT64_MAX}),
                      KVF_OUT_OF_RANGE, {"the destination"}));
  EXPECT_TRUE(refused(own_.Pick(Indices{0}), theirs_.All(),
                      KVF_INVALID_ARGUMENT, {"sizes differ"}));
  EXPECT_TRUE(refused({own_.handle(), nullptr, 1}, theirs_.All(),
                      KVF_INVALID_ARGUMENT, {"null"}));
  EXPECT_TRUE(refused(theirs_.All(), theirs_.All(), KVF_INVALID_ARGUMENT,
                      {"this agent"}));
  EXPECT_TRUE(
      refused(own_.All(), own_.All(), KVF_INVALID_ARGUMENT, {"this peer"}));
  EXPECT_TRUE(refused(receiver_.Prepare(Bytes(to_)).All(), theirs_.All(),
                      KVF_INVALID_ARGUMENT, {"this agent"}));
  const kvf_span beyond{from_.id(), kSpans, 1};
  EXPECT_TRUE(
      Refused([&] { (void)sender_.Prepare({&beyond, 1}); }, KVF_OUT_OF_RANGE));

  EXPECT_EQ(
      Write(own_.Pick(Indices{0, 1}), theirs_.Pick(Indices{2, 2})).Wait().code,
      KVF_INVALID_ARGUMENT);
  EXPECT_EQ(Landed(), "....");
}

TEST_F(PreparedLists, DoNotOutliveTheirRegions) {
  from_.Close();
  EXPECT_EQ(Write(own_.All(), theirs_.All()).Wait().code, KVF_CANCELLED);
  EXPECT_EQ(Landed(), "....");
}

}  // namespace
}  // namespace kvf::test
