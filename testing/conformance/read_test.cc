// Reads between two processes.
#include "testing/harness/test.h"

namespace kvf::test {
namespace {

constexpr uint64_t kSize = 8 * kMiB;

class Reads : public BackendTest {
 protected:
  Write Of(List source, List destination) const {
    return {.source = std::move(source),
            .destination = std::move(destination),
            .token = grant_.token};
  }
  // It would take over a minute.
  Write Slow() const {
    Write read = Of(Span(0, kMiB), Span(0, kMiB));
    read.bytes_per_second = 8 * kKiB;
    return read;
  }
  static AssertionResult Brings(Agent& owner, Agent& reader,
                                const Write& read) {
    if (AssertionResult done = Succeeds(reader.Read(owner, read)); !done)
      return done;
    reader.Model(owner, read);
    const std::string difference = reader.Difference() + owner.Difference();
    return AssertionResult(difference.empty()) << difference;
  }

  Agent owner_{kSize, Options({{"peer_timeout", "60s"}})};
  Agent reader_{kSize, Options({{"peer_timeout", "60s"}})};
  const Grant grant_ = owner_.OpenGrant(Span(0, kSize / 2), KVF_ACCESS_READ);
};
KVF_FOR_EACH_BACKEND(Reads);

TEST_P(Reads, BringAnySizeCutAnywhere) {
  for (const uint64_t length :
       {uint64_t{0}, uint64_t{1}, 64 * kKiB + 1, kSize / 2 - 7}) {
    const uint64_t cut = length / 3;
    EXPECT_TRUE(Brings(owner_, reader_,
                       Of(Span(7, length), {.spans = {{0, kSize - cut, cut},
                                                      {0, 3, length - cut}}})))
        << length;
  }
  EXPECT_TRUE(Settles(owner_));
  EXPECT_TRUE(Settles(reader_));
}

TEST_P(Reads, TakeALongListAStridedOneAndTheSameBytesTwice) {
  List many;
  for (uint64_t i = 100'000; i-- > 0;) many.spans.push_back({0, 17 * i, 5});
  EXPECT_TRUE(Brings(owner_, reader_, Of(many, Span(0, 500'000))));
  const List strided{
      .strided = {{.run = 8, .dim_count = 1, .dims = {{100, 24}}}},
      .offsets = {{4096, 0}}};
  EXPECT_TRUE(Brings(owner_, reader_, Of(strided, Span(kMiB, 1600))));
  EXPECT_TRUE(Brings(owner_, reader_, Of(Span(64, 1600), strided)));
  EXPECT_TRUE(
      Brings(owner_, reader_,
             Of({.spans = {{0, 5, 9}, {0, 5, 9}}}, Span(2 * kMiB, 18))));
}

TEST_P(Reads, TakeWhatALabelIsBoundTo) {
  Write read = Of(Span(100, 300), Span(0, 300));
  read.label = "weights";
  EXPECT_TRUE(Fails(reader_.Read(owner_, read), KVF_NOT_GRANTED, {"weights"}));
  owner_.Bind(grant_, read.label, read.source);
  EXPECT_TRUE(Brings(owner_, reader_, read));
  read.destination = Span(0, 299);
  EXPECT_TRUE(
      Fails(reader_.Read(owner_, read), KVF_INVALID_ARGUMENT, {"300", "299"}));
}

TEST_P(Reads, NeedAGrantThatSaysSo) {
  Write read = Of(Span(0, 8), Span(0, 8));
  EXPECT_TRUE(
      Fails(reader_.Start(owner_, read), KVF_NOT_GRANTED, {"read-only"}));
  read.token.reset();
  EXPECT_TRUE(Fails(reader_.Read(owner_, read), KVF_NOT_GRANTED,
                    {"the read was refused", "readable"}));
  EXPECT_TRUE(
      Fails(reader_.Read(owner_, Of(Span(kSize / 2 - 4, 8), Span(0, 8))),
            KVF_NOT_GRANTED, {"outside the grant"}));
  EXPECT_EQ(reader_.Difference() + owner_.Difference(), "");

  read.token =
      owner_.OpenGrant(Span(0, 8), KVF_ACCESS_READ | KVF_ACCESS_WRITE).token;
  EXPECT_TRUE(Brings(owner_, reader_, read));
  EXPECT_TRUE(Succeeds(reader_.Start(owner_, read)));
  for (const uint32_t access : {0U, 4U}) {
    EXPECT_TRUE(Refused([&] { owner_.OpenGrant(Span(0, 8), access); },
                        KVF_INVALID_ARGUMENT, {"access"}));
  }
}

TEST_P(Reads, RefuseABadDestinationInTheCall) {
  const auto refused = [&](const List& destination, kvf_code code,
                           const Words& words) {
    return Refused([&] { reader_.Read(owner_, Of(Span(0, 16), destination)); },
                   code, words);
  };
  EXPECT_TRUE(refused(Span(0, 15), KVF_INVALID_ARGUMENT, {"16", "15"}));
  EXPECT_TRUE(
      refused(Span(kSize - 8, 16), KVF_OUT_OF_RANGE, {"the destination"}));
  EXPECT_TRUE(refused({.spans = {{0, 40, 8}, {0, 36, 8}}}, KVF_INVALID_ARGUMENT,
                      {"overlap"}));
}

TEST_P(Reads, GatherNothingOnceTheirGrantHasClosed) {
  const Op read = reader_.Read(owner_, Slow());
  ASSERT_TRUE(StartsReceiving(reader_));
  owner_.CloseGrant(grant_);
  EXPECT_TRUE(Fails(read, KVF_NOT_GRANTED, {"closed"}));
  EXPECT_TRUE(Fails(reader_.Read(owner_, Slow()), KVF_NOT_GRANTED));
  EXPECT_TRUE(Settles(owner_));
}

TEST_P(Reads, LetGoOfAFrozenPeerOnEitherSide) {
  const Op read = reader_.Read(owner_, Slow());
  ASSERT_TRUE(StartsReceiving(reader_));
  owner_.process().Freeze();
  read.Cancel();
  EXPECT_TRUE(Fails(read, KVF_CANCELLED));
  reader_.Refill();
  owner_.process().Resume();
  ASSERT_TRUE(Settles(owner_));
  EXPECT_EQ(reader_.Difference(), "");

  const Op second = reader_.Read(owner_, Slow());
  ASSERT_TRUE(Eventually([&] {
    return owner_.Stats().staging_in_use_bytes +
               reader_.Stats().staging_in_use_bytes >
           0;
  }));
  reader_.process().Freeze();
  owner_.CloseGrant(grant_);
  reader_.process().Resume();
  EXPECT_TRUE(Fails(second, KVF_NOT_GRANTED));
}

TEST_P(Reads, AllFailWhenTheOwnerIsLost) {
  Agent reader(kSize, Options({{"peer_timeout", "2s"}}));
  const Op first = reader.Read(owner_, Slow());
  ASSERT_TRUE(StartsReceiving(reader));
  owner_.process().Freeze();
  // So many that, a turn at a time, the last would meet its deadline.
  Write read = Of(Span(0, 1), Span(kMiB, 1));
  read.timeout = 20;
  std::vector<Op> reads{first};
  while (reads.size() < 3000) reads.push_back(reader.Read(owner_, read));
  for (const Op& one : reads) ASSERT_TRUE(Fails(one, KVF_PEER_LOST));
}

TEST_P(Reads, EndAtTheirDeadlineUnlessItIsExtended) {
  Write read = Slow();
  read.timeout = 0.2;
  EXPECT_TRUE(Fails(reader_.Read(owner_, read), KVF_DEADLINE_EXCEEDED));
  read.timeout = 1;
  read.bytes_per_second = 800 * kKiB;
  owner_.process().Freeze();
  const Op extended = reader_.Read(owner_, read);
  extended.Extend(kPatience);
  owner_.process().Resume();
  EXPECT_TRUE(Succeeds(extended));
}

TEST_P(Reads, GoBothWaysAtOnceInAnyNumber) {
  const Grant back = reader_.OpenGrant(Span(0, kSize / 2), KVF_ACCESS_READ);
  std::vector<Op> reads;
  owner_.process().Freeze();
  const auto nth = [](uint64_t i, const Grant& grant) {
    return Write{.source = Span(i * 11, 1000),
                 .destination = Span(kSize / 2 + i * 1000, 1000),
                 .token = grant.token};
  };
  constexpr uint64_t kReads = 700;
  for (uint64_t i = 0; i < kReads; ++i) {
    reads.push_back(reader_.Read(owner_, nth(i, grant_)));
    reader_.Model(owner_, nth(i, grant_));
  }
  owner_.process().Resume();
  for (uint64_t i = 0; i < kReads; ++i) {
    reads.push_back(owner_.Read(reader_, nth(i, back)));
    owner_.Model(reader_, nth(i, back));
  }
  for (const Op& read : reads) ASSERT_TRUE(Succeeds(read));
  EXPECT_EQ(reader_.Difference() + owner_.Difference(), "");
}

TEST_P(Reads, AreEncryptedAndCompressedAsWritesAre) {
  const kvferry::Options options =
      Options({{"secret", "a secret of some length"},
               {"encrypt", "on"},
               {"compress", "on"}});
  Agent owner(kSize, options), reader(kSize, options);
  const Write read{
      .source = Span(0, kSize),
      .destination = Span(0, kSize),
      .token = owner.OpenGrant(Span(0, kSize), KVF_ACCESS_READ).token};
  EXPECT_TRUE(Brings(owner, reader, read));
  const kvferry::Result read_result = reader.Read(owner, read).Wait();
  const kvferry::Result write_result =
      owner.Start(reader, {read.source, read.destination}).Wait();
  EXPECT_TRUE(read_result.encrypted);
  EXPECT_EQ(read_result.bytes, kSize);
  EXPECT_EQ(read_result.wire_bytes, write_result.wire_bytes);
}

}  // namespace
}  // namespace kvf::test
