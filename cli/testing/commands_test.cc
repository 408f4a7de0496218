#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <list>
#include <string>

#include "cli/support/text.h"
#include "cli/testing/test_command.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kvferry.hpp"

namespace kvf::cli {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr uint64_t kQwenToken = 12'288;
constexpr char kQwen[] = " --model qwen2.5-0.5b --cache-size 16MiB";
constexpr char kEndless[] = "bench --span 4K --bytes 1M --rounds 1000000";

// Too much for one batch.
std::string Replay() {
  return "replay " + WriteTestFile("trace.jsonl", R"(
      {"input_length": 1100, "hash_ids": [0, 1, 2]}
      {"input_length": 1, "hash_ids": [3]}
      {"input_length": 0, "hash_ids": []}
      {"input_length": 600, "hash_ids": [0, 4]}
      {"input_length": 1100, "hash_ids": [0, 1, 2]})");
}
constexpr uint64_t kTraceTokens = 2801;

void ExpectMoved(TestCommand& run, uint64_t bytes) {
  ASSERT_EQ(run.Status(), 0) << run.Errors();
  EXPECT_EQ(run.Count("bytes"), bytes);
  EXPECT_EQ(run.Count("bytes_verified"), bytes);
  EXPECT_GT(run.Number("gb_per_s"), 0);
}

std::string AfterMarker(const std::string& text, const std::string& marker) {
  const size_t begin = text.find(marker);
  const size_t end = text.find_first_of(" \n", begin + marker.size());
  if (begin == std::string::npos || end == std::string::npos) return "";
  return text.substr(begin + marker.size(), end - begin - marker.size());
}

std::string ConnectTo(const TestCommand& listener) {
  std::string address;
  EXPECT_TRUE(Eventually([&] {
    return !(address = AfterMarker(listener.Errors(), "side on ")).empty();
  }));
  return " --connect " + address;
}

class OnEachBackend : public testing::TestWithParam<std::string> {
 protected:
  static std::string Backend() { return " --backend " + GetParam(); }
};

TEST_P(OnEachBackend, DemoVerifiesALlamaCache) {
  TestCommand run("demo --tokens 21 --requests 5" + Backend());
  ExpectMoved(run, uint64_t{5} * 21 * 131'072);
  EXPECT_THAT(run.Text("transport"), StartsWith(GetParam()));
}

TEST(Timeline, StartsAfreshAndSparesAnyOtherFile) {
  const auto gathers = [] {
    TestCommand run("bench --backend shm --bytes 2M --rounds 1 --trace " +
                    TestPath("t.json"));
    EXPECT_EQ(run.Status(), 0) << run.Errors();
    std::ifstream file(TestPath("t.json"));
    int count = 0;
    for (std::string line; std::getline(file, line);)
      count += line.starts_with(R"({"ph":"X","name":"gather")") ? 1 : 0;
    return count;
  };
  EXPECT_EQ(gathers(), 4);
  EXPECT_EQ(gathers(), 4);

  const std::string requests =
      WriteTestFile("mine.jsonl", R"({"input_length": 9})");
  EXPECT_EQ(TestCommand(Cat("replay ", requests, kQwen, " --trace ", requests))
                .Status(),
            2);
  EXPECT_EQ(TestCommand(Cat("replay ", requests, kQwen)).Count("tokens"), 9);
}

TEST_P(OnEachBackend, ReplayConvertsBetweenShapes) {
  TestCommand run(Replay() + kQwen + Backend() +
                  " --prefill-tp 2 --decode-pp 2 --decode-layout hnd"
                  " --decode-block-size 24");
  ExpectMoved(run, kTraceTokens * kQwenToken);
  EXPECT_EQ(run.Count("requests"), 5U);
  EXPECT_EQ(run.Count("failed"), 0U);
  EXPECT_EQ(run.Count("tokens"), kTraceTokens);
  EXPECT_GE(run.Number("p99_ms"), run.Number("p50_ms"));
}

TEST_P(OnEachBackend, BenchVerifiesOddSpans) {
  TestCommand run("bench --span 1001 --bytes 3e6 --rounds 2" + Backend());
  ExpectMoved(run, 6'000'000);
  EXPECT_THAT(run.Text("transport"), StartsWith(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(Commands, OnEachBackend,
                         testing::ValuesIn(kvferry::BackendNames()),
                         [](const auto& info) { return info.param; });

TEST(Replay, LeavesOutSharedPrefixes) {
  TestCommand run(Replay() + kQwen + " --prefix-cache");
  ExpectMoved(run, (kTraceTokens - 512 - 1100) * kQwenToken);
  EXPECT_EQ(run.Count("prefix_tokens"), 512U + 1100);
}

TEST(Replay, TakesAConfigFileAndALimit) {
  const std::string config = WriteTestFile(
      "config.json", R"({"n_layer": 3, "n_head": 3, "n_embd": 15})");
  TestCommand run(Replay() + " --requests 2 --cache-size 1M --dtype fp8" +
                  " --decode-tp 2 --model " + config);
  ExpectMoved(run, uint64_t{1101} * 3 * 2 * 15);
}

TEST(Replay, MovesWindowsAndChunksBetweenShapes) {
  const std::string config = WriteTestFile("windows.json", R"({
      "num_key_value_heads": 2, "head_dim": 16, "sliding_window": 100,
      "attention_chunk_size": 250, "layer_types": ["sliding_attention",
      "sliding_attention", "chunked_attention", "full_attention"]})");
  const std::string replay =
      Cat(Replay(), " --cache-size 256K --model ", config,
          " --prefill-pp 2 --decode-tp 2 --decode-block-size 24");
  // Each request but the empty one and the one of 1 token fills its window, and
  // has 100 tokens in its last chunk.
  TestCommand whole(replay);
  ExpectMoved(whole, (kTraceTokens + uint64_t{3} * 301) * 128);
  TestCommand rest(replay + " --prefix-cache");
  ExpectMoved(rest, (1100 + 1 + 88 + uint64_t{3} * (100 + 1 + 88)) * 128);
}

TEST(Replay, MovesRecurrentStateOnceARequest) {
  const std::string config = WriteTestFile("hybrid.json", R"({
      "model_type": "nemotron_h", "hybrid_override_pattern": "-M-*M-",
      "num_key_value_heads": 2, "head_dim": 16, "mamba_num_heads": 4,
      "mamba_head_dim": 8, "n_groups": 2, "ssm_state_size": 5, "conv_kernel": 4})");
  constexpr uint64_t kState = uint64_t{2} * ((32 + 20) * 3 * 2 + 32 * 5 * 4);
  const std::string replay = Cat(Replay(), " --cache-size 1M --model ", config);
  for (const char* shapes :
       {" --prefill-tp 4 --decode-pp 2 --decode-layout tiled",
        " --prefill-pp 3 --decode-tp 2 --layout cross-layer"}) {
    TestCommand whole(replay + shapes);
    ExpectMoved(whole, kTraceTokens * 128 + 4 * kState);
    // Decode has all of the last request, so none of its state moves.
    TestCommand rest(replay + shapes + " --prefix-cache");
    ExpectMoved(rest, (kTraceTokens - 512 - 1100) * 128 + 3 * kState);
  }
}

TEST(Replay, TakesTheLengthColumnAndTheHashBlockSize) {
  const std::string trace = WriteTestFile(
      "named.csv", "size,hash_ids\n30,\"[1, 2]\"\n30,\"[1, 3]\"\n");
  TestCommand run(Cat("replay ", trace, kQwen, " --length-column size",
                      " --prefix-cache --hash-block-size 20"));
  ExpectMoved(run, 40 * kQwenToken);
}

TEST(Demo, EveryDecodeRankGetsTheWholeMlaLatent) {
  TestCommand run(
      "demo --model deepseek-v3 --tokens 20 --requests 1 --prefill-tp 2"
      " --decode-tp 2 --layout cross-layer --decode-layout tiled");
  ExpectMoved(run, uint64_t{2} * 20 * 70'272);
}

TEST(Demo, AFailedRequestFailsTheJob) {
  TestCommand run(
      "demo --tokens 400 --requests 2 --backend ofi -o timeout=1ms");
  EXPECT_EQ(run.Status(), 1) << run.Errors();
  EXPECT_EQ(run.Count("failed"), 2U);
  EXPECT_EQ(run.Count("bytes_verified"), 0U);
}

TEST(Usage, BadInputIsNamedWithStatus2) {
  const std::string huge =
      WriteTestFile("huge.csv", "ContextTokens\n5\n4000000000\n");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Replay() + " --model qwen2.5-0.5b --cache-size 1MiB", "line 2: 1,100"},
      {"replay " + huge + " --model llama-3.3-70b --cache-size 8000TiB",
       "line 3: 4,000,000,000 tokens"},
      {Replay() + " --model qwen2.5-0.5b --cache-size 8000TiB", "machine"},
      {"replay missing.csv --model qwen2.5-0.5b", "missing.csv"},
      {Replay(), "--model"},
      {"demo --requests -1", "--requests"},
      {"demo --tokens 1 --option chunk_sise=1M", "chunk_size"},
      {"demo --tokens 1 --backend pigeon", "pigeon"},
      {"demo --decode-pp 33", "32 layers"},
      {"bench --span lots", "--span"},
      {"bench --span 1 --bytes 1G",
       "1,073,741,824 spans, and the fixed limit of a write is 16,777,216"},
      {"bench --bytes 1M --pool-size 64K",
       "--pool-size is 65,536 bytes, and must be at least 1,048,576"},
      {"bench --role decode", "--listen"},
      {"chaos --backend pigeon", "pigeon"},
      {"fly", "fly"},
  };
  for (const auto& [arguments, cause] : cases) {
    TestCommand run(arguments);
    EXPECT_EQ(run.Status(), 2) << arguments;
    EXPECT_THAT(run.Errors(), HasSubstr(cause)) << arguments;
    EXPECT_THAT(run.Text("errors"), HasSubstr(cause)) << arguments;
  }
}

TEST(TwoHosts, BothSidesReportTheWholeJob) {
  const std::vector<std::pair<std::string, uint64_t>> jobs = {
      {Replay() + kQwen + " --decode-tp 2", kTraceTokens * kQwenToken},
      {"bench --bytes 1e5 --rounds 200", 20'000'000}};
  for (const auto& [job, bytes] : jobs) {
    TestCommand decode(job + " --role decode --listen 127.0.0.1:0");
    TestCommand prefill(job + " --role prefill" + ConnectTo(decode));
    ExpectMoved(prefill, bytes);
    ExpectMoved(decode, bytes);
  }
}

TEST(TwoHosts, DifferentFlagsAreNamedOnBothSides) {
  TestCommand prefill("bench --span 4K --role prefill --listen 127.0.0.1:0");
  TestCommand decode("bench --span 8K --role decode" + ConnectTo(prefill));
  for (TestCommand* side : {&prefill, &decode}) {
    EXPECT_EQ(side->Status(), 2);
    EXPECT_THAT(side->Errors(), HasSubstr("differ in --span"));
  }
}

TEST(TwoHosts, ADeadSideFailsTheOther) {
  TestCommand prefill(Cat(kEndless, " --role prefill --listen 127.0.0.1:0"));
  TestCommand decode(Cat(kEndless, " --role decode", ConnectTo(prefill)));
  ASSERT_TRUE(Eventually([&] { return !prefill.Children().empty(); }));
  kill(prefill.pid(), SIGKILL);
  EXPECT_EQ(decode.Status(), 1);
  EXPECT_THAT(decode.Errors(), HasSubstr("the other side went away"));
}

TEST(Processes, ADeadRankFailsTheJob) {
  TestCommand run(kEndless);
  ASSERT_TRUE(Eventually([&] { return run.Children().size() == 2; }));
  kill(std::ranges::min(run.Children()), SIGKILL);
  EXPECT_EQ(run.Status(), 1);
  EXPECT_THAT(run.Errors(), HasSubstr("killed by signal 9"));
}

TEST(Processes, NoRankOutlivesTheCommand) {
  TestCommand run(kEndless);
  ASSERT_TRUE(Eventually([&] { return run.Children().size() == 2; }));
  const std::vector<pid_t> ranks = run.Children();
  kill(run.pid(), SIGKILL);
  EXPECT_TRUE(
      Eventually([&] { return std::ranges::none_of(ranks, IsRunning); }));
}

// Side by side, as each run spends most of its time waiting for timers.
TEST(Chaos, FindsNothingOnAnyBackend) {
  const std::string chaos = "chaos --seconds 2 --seed 1 --workers 3 --backend ";
  std::list<TestCommand> runs;
  for (const std::string& backend : kvferry::BackendNames())
    runs.emplace_back(chaos + backend);
  ASSERT_FALSE(runs.empty());
  for (TestCommand& run : runs) {
    ASSERT_EQ(run.Status(), 0) << run.Errors();
    EXPECT_GT(run.Count("faults"), 0U);
    EXPECT_GT(run.Count("succeeded"), 0U);
    for (const char* key : {"corruptions", "late_writes", "hangs", "leaks"}) {
      EXPECT_EQ(run.Count(key), 0U) << key;
    }
  }
}

TEST(Chaos, EachDetectorFiresOnRealHarm) {
  const std::string chaos = "chaos --seconds 0 --workers 2 --sabotage ";
  TestCommand corruption(chaos + "corruption");
  TestCommand late_write(chaos + "late-write");
  TestCommand hang(chaos + "hang --patience 2");
  TestCommand leak(chaos + "leak --patience 2");
  for (const auto& [run, key] : {std::pair(&corruption, "corruptions"),
                                 {&late_write, "late_writes"},
                                 {&hang, "hangs"},
                                 {&leak, "leaks"}}) {
    EXPECT_EQ(run->Status(), 1) << key;
    EXPECT_GT(run->Count(key), 0U) << key << ": " << run->Errors();
  }
  const std::string file =
      "/dev/shm/" + AfterMarker(leak.Errors(), "/dev/shm/");
  EXPECT_EQ(unlink(file.c_str()), 0) << leak.Errors();
  EXPECT_THAT(leak.Errors(), HasSubstr("live sessions"));
  EXPECT_THAT(leak.Errors(), HasSubstr("open descriptors"));
}

}  // namespace
}  // namespace kvf::cli
