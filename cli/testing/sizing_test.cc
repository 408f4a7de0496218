// The command's plan, and the flags by which a replay can be compared with one.
#include <fstream>
#include <sstream>
#include <string>

#include "cli/support/text.h"
#include "cli/testing/test_command.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kQwen[] = " --model qwen2.5-0.5b --cache-size 16MiB";
// Each request is 131,072,000 bytes, which is 1.048576 Gbit.
constexpr char kLlamaPlan[] =
    "plan --model llama-3.1-8b --tokens 1000 --link 10Gbit/s --link-efficiency "
    "1 --round-trip-ms 0";

std::string Trace() {
  return WriteTestFile("trace.jsonl", R"(
      {"timestamp": 1000, "input_length": 600, "hash_ids": [0, 1]}
      {"timestamp": 1300, "input_length": 700, "hash_ids": [0, 2]}
      {"timestamp": 1100, "input_length": 20, "hash_ids": [3]})");
}

std::string Contents(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

TEST(Plan, GivesTheTimeOfALoneRequest) {
  TestCommand run(
      Cat(kLlamaPlan, " --concurrency 1 --requests 3 --compression-ratio 2"));
  ASSERT_EQ(run.Status(), 0) << run.Errors();
  EXPECT_EQ(run.Count("bytes_per_request"), 131'072'000U);
  EXPECT_NEAR(run.Number("p99_ms"), 104.8576, 1e-3);
  EXPECT_NEAR(run.Number("compressed_p50_ms"), 52.4288, 1e-3);
}

TEST(Plan, FailsOnlyIfCompressionDoesNotMakeTheLoadFit) {
  for (const auto& [rate, verdict] : {std::pair(5, "fits"),
                                      {12, "fits only compressed"},
                                      {20, "overloaded"}}) {
    TestCommand run(Cat(kLlamaPlan, " --requests 200 --rate ", rate));
    EXPECT_EQ(run.Status(), rate == 20 ? 1 : 0);
    EXPECT_EQ(run.Text("verdict"), verdict);
    EXPECT_NEAR(run.Number("link_gbit_per_s_needed"), rate * 1.048576, 1e-6);
    EXPECT_EQ(run.Errors().find("cannot carry") != std::string::npos,
              rate == 20);
  }
}

TEST(Plan, FollowsTheTimesOfATrace) {
  TestCommand run(
      Cat("plan ", Trace(),
          " --model qwen2.5-0.5b --link 10G --time-unit ms --speedup 3"));
  ASSERT_EQ(run.Status(), 0) << run.Errors();
  EXPECT_EQ(run.Count("requests"), 3U);
  EXPECT_NEAR(run.Number("requests_per_s"), 20, 1e-6);
}

TEST(Plan, CountsTheBytesThatAReplayMoves) {
  const std::string load = Trace() +
                           " --prefix-cache --model qwen2.5-0.5b --prefill-tp "
                           "4 --decode-tp 3 --concurrency 2";
  TestCommand replay("replay " + load + " --cache-size 16MiB --backend shm");
  ASSERT_EQ(replay.Status(), 0) << replay.Errors();
  EXPECT_EQ(
      3 * TestCommand("plan " + load + " --link 1G").Count("bytes_per_request"),
      replay.Count("bytes"));
}

TEST(Replay, WaitsForEachRequestsArrival) {
  for (const char* schedule : {" --speedup 2 --time-unit ms", " --rate 13"}) {
    TestCommand run(Cat(
        "replay ", Trace(),
        " --model qwen2.5-0.5b --cache-size 32MiB --backend shm", schedule));
    ASSERT_EQ(run.Status(), 0) << run.Errors();
    EXPECT_EQ(run.Count("batches"), 1U);
    // The last arrives then, so no machine can be sooner.
    EXPECT_GE(run.Number("transfer_seconds"), 0.15);
  }
}

TEST(Replay, CompressibleCachesAreVerifiedAndShrinkAsPlanned) {
  for (const char* type :
       {"bfloat16", "float16", "float32", "fp8", "float8_e5m2"}) {
    const std::string load = Cat(
        Trace(),
        " --prefix-cache --model qwen2.5-0.5b --concurrency 2 --dtype ", type);
    TestCommand run("replay " + load +
                    " --cache-size 32MiB --compressible --backend tcp -o "
                    "compress=on --decode-layout tiled --decode-block-size 24");
    ASSERT_EQ(run.Status(), 0) << run.Errors();
    EXPECT_EQ(run.Count("bytes_verified"), run.Count("bytes"));
    TestCommand plan("plan " + load + " --link 1G");
    EXPECT_NEAR(run.Number("wire_bytes") / 3 /
                    plan.Number("compressed_wire_bytes_per_request"),
                1, 0.06)
        << type;
  }
}

TEST(Html, HasEveryRequestAndReplacesAnEarlierReport) {
  const std::string path = TestPath("report.html");
  const std::string replay =
      Cat("replay ", Trace(), kQwen, " --backend shm --html ", path);
  ASSERT_EQ(TestCommand(replay).Status(), 0);
  EXPECT_THAT(Contents(path), HasSubstr("<title>line 4: 240 KiB in "));
  EXPECT_THAT(Contents(path), HasSubstr("<td>transport</td><td>shm"));
  ASSERT_EQ(TestCommand(replay + " --requests 2").Status(), 0);
  EXPECT_THAT(Contents(path), Not(HasSubstr("line 4")));
}

TEST(Html, IsWrittenWhenRequestsFail) {
  const std::string path = TestPath("failed.html");
  EXPECT_EQ(TestCommand("demo --tokens 400 --requests 2 --backend ofi -o "
                        "timeout=1ms --html " +
                        path)
                .Status(),
            1);
  EXPECT_THAT(Contents(path), HasSubstr("Failed<b>2</b>"));
  EXPECT_THAT(Contents(path), HasSubstr("<td>request 2</td>"));
}

TEST(Html, SparesAnyOtherFile) {
  const std::string trace = Trace();
  const std::string before = Contents(trace);
  TestCommand run(Cat("replay ", trace, kQwen, " --html ", trace));
  EXPECT_EQ(run.Status(), 2);
  EXPECT_THAT(run.Errors(), HasSubstr("not an earlier report"));
  EXPECT_EQ(Contents(trace), before);
}

TEST(Usage, BadLoadsAndNetworksAreNamed) {
  const std::string plan = "plan --model qwen2.5-0.5b --link 1G ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {plan, "give the load"},
      {plan + Trace(), "line 2: the time '1000' has no unit; give --time-unit"},
      {plan + "--rate 0", "from 0.001 to 10,000,000"},
      {plan + "--rate nan", "--rate"},
      {plan + "--rate 1 --concurrency 2", "excludes"},
      {plan + "--rate 1 --decode-pp 25", "24 layers"},
      {plan + "--rate 1 --decode-pp 20 --decode-tp 20",
       "400 ranks, and the fixed limit of a side is 256"},
      {plan + "--rate 1 --chunk-size 2G", "--chunk-size"},
      {"plan --model qwen2.5-0.5b --rate 1 --link 100",
       "--link: '100' is not a speed"},
      {"demo --html " + TestPath("absent/report.html"), "No such file"},
  };
  for (const auto& [arguments, cause] : cases) {
    TestCommand run(arguments);
    EXPECT_EQ(run.Status(), 2) << arguments;
    EXPECT_THAT(run.Errors(), HasSubstr(cause)) << arguments;
  }
}

}  // namespace
}  // namespace kvf::cli
