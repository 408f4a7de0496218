#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "testing/harness/test.h"

namespace kvf::test {
namespace {

class Writes : public BackendTest {
 protected:
  static kvferry::Options SmallChunks() {
    return Options({{"chunk_size", "64KiB"}});
  }
  static kvferry::Options SmallestPool() {
    return Options({{"chunk_size", "64KiB"}, {"staging_size", "128KiB"}});
  }
};
KVF_FOR_EACH_BACKEND(Writes);

// `count` spans in shuffled slots of `pitch` bytes.
List Shuffled(uint64_t count, uint64_t length, uint64_t pitch, uint64_t seed) {
  List list;
  for (uint64_t i = 0; i < count; ++i) {
    list.spans.push_back({0, 1 + i * pitch, length});
  }
  Random(seed).Shuffle(list.spans);
  return list;
}

TEST_P(Writes, ReportTheirBytesAndTransport) {
  Agent sender(kMiB, Options()), receiver(kMiB, Options());
  const kvferry::Result result =
      sender.Start(receiver, {Span(0, 300'000), Span(64, 300'000)}).Wait();
  ASSERT_TRUE(result.ok()) << result.message;
  EXPECT_EQ(result.bytes, 300'000U);
  const char* const verbs = GetParam() == "ucx" ? "/rc_verbs" : "/verbs";
  const bool on_verbs = std::getenv("KVFERRY_REQUIRE_RDMA") != nullptr;
  const std::string network = GetParam() + (on_verbs ? verbs : "/tcp");
  EXPECT_EQ(result.transport,
            GetParam() == "shm" || GetParam() == "tcp" ? GetParam() : network);
  EXPECT_GT(result.seconds.total, 0);
  ASSERT_TRUE(Settles(sender));
  ASSERT_TRUE(Settles(receiver));
  EXPECT_EQ(sender.Stats().bytes_sent, 300'000U);
  EXPECT_EQ(receiver.Stats().bytes_received, 300'000U);
}

TEST_P(Writes, MoveZeroLengthAndOneByteSpans) {
  Agent sender(4096, Options()), receiver(4096, Options());
  EXPECT_TRUE(Lands(sender, receiver, {}));
  EXPECT_TRUE(Lands(sender, receiver, {Span(7, 0), Span(4096, 0)}));
  EXPECT_TRUE(Lands(sender, receiver, {Span(4095, 1), Span(0, 1)}));
  EXPECT_TRUE(Lands(sender, receiver, {Span(0, 1), Span(4095, 1)}));
  EXPECT_TRUE(Lands(sender, receiver,
                    {{{{0, 5, 0}, {0, 9, 1}, {0, 9, 0}, {0, 77, 1}}},
                     {{{0, 100, 1}, {0, 100, 0}, {0, 102, 1}, {0, 1, 0}}}}));
}

TEST_P(Writes, MoveUnalignedSpansThatTheSidesCutDifferently) {
  Agent sender(2 * kMiB, SmallChunks()), receiver(2 * kMiB, SmallChunks());
  Random random(1);
  const auto cut = [&](uint64_t total) {
    List list;
    for (uint64_t offset = 0; total > 0;) {
      const uint64_t longest = random.Pick({16, 300, 9000});
      const uint64_t length = std::min(total, random.Between(1, longest));
      offset += random.Between(0, 67);
      list.spans.push_back({0, offset, length});
      offset += length;
      total -= length;
    }
    random.Shuffle(list.spans);
    return list;
  };
  for (const uint64_t total : {3, 1001, 70'001, 1'000'003}) {
    EXPECT_TRUE(Lands(sender, receiver, {cut(total), cut(total)})) << total;
  }
}

TEST_P(Writes, MoveEverySizeAroundAChunkOrMessageBoundary) {
  Agent sender(kMiB, SmallChunks()), receiver(kMiB, SmallChunks());
  for (const uint64_t kib : {8, 32, 64, 72, 128, 256}) {
    for (const int64_t delta : {-65, -1, 0, 1}) {
      const uint64_t length = kib * kKiB + delta;
      sender.Refill();
      EXPECT_TRUE(Lands(sender, receiver, {Span(3, length), Span(5, length)}))
          << length;
    }
  }
}

TEST_P(Writes, MoveASpanLargerThanAChunk) {
  Agent sender(6 * kMiB, Options()), receiver(6 * kMiB, Options());
  EXPECT_TRUE(Lands(sender, receiver,
                    {Span(11, 5 * kMiB + 13), Span(4099, 5 * kMiB + 13)}));
}

TEST_P(Writes, MoveMoreThanThePoolHoldsWithoutGrowingIt) {
  Agent sender(9 * kMiB, SmallestPool()), receiver(9 * kMiB, SmallestPool());
  EXPECT_TRUE(Lands(sender, receiver, {Span(1, 8 * kMiB), Span(2, 8 * kMiB)}));
  EXPECT_LE(sender.Stats().staging_allocated_bytes, 128 * kKiB);
  EXPECT_LE(receiver.Stats().staging_allocated_bytes, 128 * kKiB);
}

TEST_P(Writes, Move120000SmallSpans) {
  Agent sender(8 * kMiB, Options()), receiver(8 * kMiB, Options());
  EXPECT_TRUE(
      Lands(sender, receiver,
            {Shuffled(120'000, 40, 64, 1), Shuffled(120'000, 40, 61, 2)}));
}

TEST_P(Writes, StreamALongDescriptorListThroughTheSmallestPool) {
  Agent sender(2 * kMiB, SmallestPool()), receiver(2 * kMiB, SmallestPool());
  EXPECT_TRUE(Lands(sender, receiver,
                    {Span(0, 120'000 * 9), Shuffled(120'000, 9, 17, 3)}));
}

TEST_P(Writes, UseTheSmallerOfTwoChunkSizes) {
  Agent small(4 * kMiB, SmallestPool());
  Agent large(4 * kMiB, Options({{"chunk_size", "2MiB"}}));
  EXPECT_TRUE(Lands(small, large, {Span(0, 3 * kMiB), Span(9, 3 * kMiB)}));
  large.Refill();
  EXPECT_TRUE(Lands(large, small, {Span(0, 3 * kMiB), Span(9, 3 * kMiB)}));
}

TEST_P(Writes, RunConcurrentlyFromSeveralSenders) {
  constexpr uint64_t kWrites = 200, kSlot = 100 * kKiB;
  Agent receiver(kWrites * kSlot, SmallChunks());
  Agent first(kMiB, SmallChunks()), second(kMiB, SmallChunks());
  Random random(2);
  std::vector<Op> ops;
  for (uint64_t i = 0; i < kWrites; ++i) {
    Agent& sender = i % 4 == 0 ? first : second;
    const uint64_t length = random.Between(1, kSlot - 1);
    const Write write{Span(i, length), Span(i * kSlot, length)};
    ops.push_back(sender.Start(receiver, write));
    receiver.Model(sender, write);
  }
  for (const Op& op : ops) ASSERT_TRUE(Succeeds(op));
  EXPECT_EQ(receiver.Difference(), "");
}

TEST_P(Writes, CrossWithoutDeadlockOnTheSmallestPool) {
  Agent left(8 * kMiB, SmallestPool()), right(8 * kMiB, SmallestPool());
  std::vector<Op> ops;
  for (uint64_t i = 0; i < 8; ++i) {
    const Write write{Span(i * 512 * kKiB, 500 * kKiB),
                      Span(4 * kMiB + i * 512 * kKiB, 500 * kKiB)};
    ops.push_back(left.Start(right, write));
    ops.push_back(right.Start(left, write));
    left.Model(right, write);
    right.Model(left, write);
  }
  for (const Op& op : ops) ASSERT_TRUE(Succeeds(op));
  EXPECT_EQ(left.Difference(), "");
  EXPECT_EQ(right.Difference(), "");
}

TEST_P(Writes, ReachTheirOwnAgent) {
  Agent agent(kMiB, SmallChunks());
  EXPECT_TRUE(
      Lands(agent, agent, {Span(0, 400 * kKiB), Span(512 * kKiB, 400 * kKiB)}));
}

TEST_P(Writes, SpanSeveralRegionsOnBothSides) {
  Agent sender(kMiB, SmallChunks()), receiver(kMiB, SmallChunks());
  const uint64_t from = sender.Register(500'001, 200'000);
  const uint64_t low = receiver.Register(10, 100'000);
  const uint64_t high = receiver.Register(700'003, 100'000);
  const List destination{{{high, 0, 100'000}, {low, 0, 100'000}}};
  EXPECT_TRUE(Lands(sender, receiver,
                    {.source = {{{from, 5, 150'000}, {0, 0, 50'000}}},
                     .destination = destination,
                     .token = receiver.OpenGrant(destination).token}));
}

TEST_P(Writes, MayReadASourceSpanTwice) {
  Agent sender(4096, Options()), receiver(4096, Options());
  EXPECT_TRUE(
      Lands(sender, receiver, {{{{0, 0, 600}, {0, 100, 600}}}, Span(7, 1200)}));
}

// Blocks of [token 16][head 4][64 bytes], in two layers that share offsets.
TEST_P(Writes, SplitAndTransposeHeadsWithStridedLists) {
  constexpr uint64_t kBlock = 4096, kLayer = 128 * kBlock;
  Agent sender(2 * kLayer, SmallChunks()), receiver(2 * kLayer, SmallChunks());
  const auto list = [](uint64_t seed, uint64_t base, kvf_dim token,
                       kvf_dim head) {
    List strided{.offsets = {{}}};
    for (const kvf_span& span : Shuffled(100, 0, kBlock, seed).spans) {
      strided.offsets[0].push_back(span.offset - 1);
    }
    for (const uint64_t layer : {0, 1}) {
      strided.strided.push_back({.base = base + layer * kLayer,
                                 .run = 64,
                                 .dim_count = 2,
                                 .dims = {token, head}});
    }
    return strided;
  };
  EXPECT_TRUE(Lands(
      sender, receiver,
      {list(1, 128, {16, 256}, {2, 64}), list(2, 0, {16, 64}, {2, 1024})}));
}

TEST_P(Writes, MixSpansWithStridedDescriptorsOfEveryDepth) {
  Agent sender(kMiB, SmallChunks()), receiver(kMiB, SmallChunks());
  List mixed = Span(3, 1000);
  uint64_t bytes = 1000;
  kvf_strided shape{.run = 7};
  for (uint64_t stride = 11, count = 1;; stride *= 3, count *= 2) {
    shape.base += 100'000;
    mixed.strided.push_back(shape);
    mixed.offsets.push_back({50'000 + count, 1});
    bytes += 2 * count * shape.run;
    if (shape.dim_count == KVF_MAX_DIMS) break;
    shape.dims[shape.dim_count++] = {2, stride};
  }
  EXPECT_TRUE(Lands(sender, receiver, {Span(1, bytes), mixed}));
  receiver.Refill();
  EXPECT_TRUE(Lands(sender, receiver, {mixed, Span(1, bytes)}));
}

TEST_P(Writes, LetASmallOnePassALargeOne) {
  Agent sender(64 * kMiB, SmallestPool()), receiver(65 * kMiB, SmallestPool());
  const Op large = sender.Start(receiver, {.source = Span(0, 64 * kMiB),
                                           .destination = Span(0, 64 * kMiB),
                                           .bytes_per_second = kMiB});
  ASSERT_TRUE(StartsReceiving(receiver));
  EXPECT_TRUE(Succeeds(sender.Start(
      receiver, {Span(0, 200 * kKiB), Span(64 * kMiB, 200 * kKiB)})));
  EXPECT_FALSE(large.DoneWithin(0));
}

}  // namespace
}  // namespace kvf::test
