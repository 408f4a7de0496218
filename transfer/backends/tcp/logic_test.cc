#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <string>

#include "transfer/backends/tcp/frame_reader.h"
#include "transfer/backends/tcp/widener.h"

namespace kvf::tcp {
namespace {

using std::chrono::milliseconds;

std::string Frame(uint64_t tag, const std::string& body) {
  const FrameHead head{FrameHead::Kind::kMessage,
                       static_cast<uint32_t>(body.size()), tag};
  return std::string(reinterpret_cast<const char*>(&head), sizeof head) + body;
}

struct Reading {
  // The op is the buffer's place in `buffers`, from 1.
  void Post(uint64_t tag, size_t size) {
    std::string& buffer = buffers.emplace_back(size, '.');
    receives.Post(tag, {1, reinterpret_cast<std::byte*>(buffer.data()), size},
                  buffers.size());
  }
  absl::Status Feed(std::string_view bytes) {
    return reader.Feed(std::as_bytes(std::span(bytes)));
  }
  std::vector<std::string> Outcomes() {
    std::vector<BackendEvent> events;
    queue.MoveTo(events);
    std::vector<std::string> outcomes;
    outcomes.reserve(events.size());
    for (const BackendEvent& event : events) {
      outcomes.push_back(event.status.ok()
                             ? buffers[event.id - 1].substr(0, event.length)
                             : absl::StrCat("code ", CodeOf(event.status)));
    }
    return outcomes;
  }

  std::deque<std::string> buffers;
  EventQueue queue;
  Receives receives{queue};
  FrameReader reader{receives};
};

TEST(FrameReader, GivesTheSameOutcomesWhereverTheBytesAreCut) {
  const std::string stream = Frame(7, "a chunk") + Frame(0, "") +
                             Frame(9, "a stray") + Frame(8, "too long") +
                             Frame(0, "a control message");
  std::minstd_rand random(1);
  for (int round = 0; round < 500; ++round) {
    Reading reading;
    for (const uint64_t tag : {0, 0, 7}) reading.Post(tag, 32);
    reading.Post(8, 4);
    for (std::string_view rest = stream; !rest.empty();) {
      std::string_view part = rest.substr(0, 1 + random() % 24);
      if (const auto room = reading.reader.room();
          !room.empty() && random() % 2 == 0) {
        part = part.substr(
            0, part.copy(reinterpret_cast<char*>(room.data()), room.size()));
        reading.reader.NoteFilled(part.size());
      } else {
        ASSERT_EQ(reading.Feed(part), absl::OkStatus());
      }
      rest.remove_prefix(part.size());
    }
    ASSERT_EQ(reading.Outcomes(),
              (std::vector<std::string>{"a chunk", "", "code 15",
                                        "a control message"}));
    ASSERT_EQ(reading.buffers[3], "....");
  }
}

TEST(FrameReader, FailsTheChunkThatItsStreamEndsIn) {
  Reading reading;
  reading.Post(7, 32);
  ASSERT_EQ(reading.Feed(Frame(7, "a chunk").substr(0, 19)), absl::OkStatus());
  reading.receives.Cancel(1);
  EXPECT_TRUE(reading.Outcomes().empty()) << "it is still being written";
  reading.reader.Abort(Error(KVF_PEER_LOST, "reset"));
  EXPECT_EQ(reading.Outcomes(), std::vector<std::string>{"code 14"});
}

TEST(FrameReader, RefusesWhatIsNoFrame) {
  EXPECT_EQ(CodeOf(Reading().Feed("GET /metrics HTTP/1.1")), KVF_PEER_LOST);
}

// After five seconds on a path that carries `rate(streams)` bytes a
// millisecond.
uint32_t StreamsOn(const std::function<uint64_t(uint32_t)>& rate,
                   bool blocked = true) {
  Widener widener;
  for (int tick = 1000; tick < 6000; ++tick)
    widener.Note(rate(widener.streams()), blocked, Time(milliseconds(tick)));
  return widener.streams();
}

TEST(Widener, AddsStreamsForAsLongAsTheyHelp) {
  EXPECT_EQ(StreamsOn([](uint32_t streams) { return 1000 * streams; }),
            kMostStreams);
  EXPECT_EQ(
      StreamsOn([](uint32_t streams) { return 1000 * std::min(streams, 2U); }),
      4);
  EXPECT_EQ(StreamsOn([](uint32_t) { return 1000; }), 2);
}

TEST(Widener, AddsNoneForAPathThatKeepsUpOrAPeerThatIsFrozen) {
  EXPECT_EQ(StreamsOn([](uint32_t) { return 1000; }, /*blocked=*/false), 1);
  EXPECT_EQ(StreamsOn([](uint32_t) { return 0; }), 1);
}

}  // namespace
}  // namespace kvf::tcp
