// Options, and the sizes, durations, addresses and text in them.

#include "transfer/agent/config/options.h"

#include <cstdlib>

#include "transfer/agent/config/address.h"
#include "transfer/agent/config/units.h"
#include "transfer/base/status_testing.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr uint64_t kMiB = 1 << 20;

absl::StatusOr<Options> Settled(const std::vector<kvf_option>& given,
                                uint64_t bytes_per_token = 0) {
  KVF_ASSIGN_OR_RETURN(const Options options, ParseOptions(given));
  return SettleOptions(options, bytes_per_token);
}

template <typename Result>
testing::AssertionResult Refuses(const Result& result,
                                 std::string_view words = "") {
  return Fails(result, KVF_INVALID_ARGUMENT, words);
}

TEST(Sizes, TakeAnyUsualSpelling) {
  for (const char* text : {"512MiB", "512 mb", " 512M ", "0.5G", "536870912",
                           "524_288 KiB", "512 megabytes", "5.12e2m"})
    EXPECT_EQ(ParseSize(text).value_or(0), 512 * kMiB) << text;
}

TEST(Sizes, RefuseWhatIsNotOne) {
  for (const char* text : {"", "MiB", "-1", "1,5G", "1.2.3", "5 s", "1M 1K",
                           "nan", "inf", "1e99", "0x10"})
    EXPECT_TRUE(Refuses(ParseSize(text))) << text;
}

TEST(Durations, TakeAnyUsualSpelling) {
  for (const char* text :
       {"90", "90s", "1m30s", "1 min 30 sec", "1.5 minutes", "90000ms"})
    EXPECT_EQ(ParseDuration(text).value(), seconds(90)) << text;
  EXPECT_EQ(ParseDuration("0.5").value(), milliseconds(500));
  EXPECT_EQ(ParseDuration("1e30 days").value(), kLongestDuration);
}

TEST(Durations, RefuseWhatIsNotOne) {
  for (const char* text : {"", "s", "-5s", "1 2", "5MiB", "nan", "1:30"})
    EXPECT_TRUE(Refuses(ParseDuration(text))) << text;
}

TEST(Options, CopyThreadsAreAutoOrACount) {
  EXPECT_EQ(Settled({}).value().copy_threads, std::nullopt);
  EXPECT_EQ(Settled({{"copy_threads", "0"}}).value().copy_threads, 0U);
  EXPECT_EQ(Settled({{"copy_threads", " Auto"}}).value().copy_threads,
            std::nullopt);
  EXPECT_TRUE(Refuses(Settled({{"copy_threads", "65"}}), "auto, or"));
}

TEST(Options, CudaCopyIsAWordOrTheShortestSpanForTheEngines) {
  const auto shortest = [](const char* value) {
    return Settled({{"cuda_copy", value}}).value().cuda_copy;
  };
  EXPECT_EQ(shortest(" Auto"), std::nullopt);
  EXPECT_EQ(shortest("Engines"), 1U);
  EXPECT_EQ(shortest("kernel "), UINT64_MAX);
  EXPECT_EQ(shortest("32KiB"), 32768U);
  EXPECT_TRUE(Refuses(Settled({{"cuda_copy", "dma"}}), "kernel, engines"));
}

TEST(Options, CudaIpcNeedsADevice) {
  EXPECT_TRUE(Refuses(Settled({{"cuda_ipc", "on"}}), "cuda_device"));
  EXPECT_TRUE(
      Settled({{"cuda_ipc", "on"}, {"cuda_device", "0"}}).value().cuda_ipc);
}

TEST(Options, HaveTheDocumentedDefaults) {
  const Options options = Settled({}).value();
  EXPECT_EQ(options.timeout, seconds(60));
  EXPECT_EQ(options.peer_timeout, seconds(5));
  EXPECT_EQ(options.quarantine_ttl, seconds(120));
  EXPECT_EQ(options.chunk_size, kMiB);
  EXPECT_EQ(options.staging_size, 256 * kMiB);
  EXPECT_EQ(options.quarantine_size, options.staging_size);
}

TEST(Options, SuggestANameThatIsCloseToAnUnknownOne) {
  for (const auto& [typed, meant] :
       {std::pair("chunksize", "chunk_size"),
        {"TIMEOUT", "timeout"},
        {"peer-timeout", "peer_timeout"},
        {"KVFERRY_LISTEN", "listen"},
        {"device", "devices"},
        {"tarce", "trace"},
        {"secret_fle", "secret_file"},
        {"compression", "compress"},
        {"staging", "staging_size"},
        {"quarantine", "quarantine_ttl' or 'quarantine_size"}}) {
    EXPECT_TRUE(Refuses(Settled({{typed, "1"}}),
                        absl::StrCat("; did you mean '", meant, "'?")));
  }
}

TEST(Options, AreListedWhenNoneIsCloseToAnUnknownOne) {
  const std::string long_name(100'000, 'x');
  for (const char* typed : {"nics", "lease", "secure", "port_number", "c", "",
                            "\xff\xfe", long_name.c_str()}) {
    EXPECT_TRUE(Refuses(Settled({{typed, "1"}}),
                        "; the options are backend, devices, listen, "));
  }
}

TEST(Options, GiveTheFigureAndTheLimit) {
  EXPECT_TRUE(Refuses(Settled({{"chunk_size", "2G"}}),
                      "2147483648 bytes, and the most is 1073741824"));
  EXPECT_TRUE(Refuses(Settled({{"chunk_size", "0.125K"}}),
                      "128 bytes, and the least is 256"));
  const std::string name(300, 'a');
  EXPECT_TRUE(Refuses(Settled({{"instance", name.c_str()}}),
                      "300 bytes, and the fixed limit is 256"));
  std::string devices;
  for (int i = 0; i < 99; ++i) absl::StrAppend(&devices, "eth", i, ",");
  EXPECT_TRUE(Refuses(Settled({{"devices", devices.c_str()}}),
                      "99 devices, and the fixed limit is "));
}

TEST(Options, NameThemselvesAndTheValueWhenItIsBad) {
  for (const kvf_option option :
       {kvf_option{"backend", " , "}, kvf_option{"chunk_size", "255"},
        kvf_option{"timeout", "0"}, kvf_option{"checksum", "maybe"},
        kvf_option{"max_in_flight_ops", "257"}}) {
    EXPECT_TRUE(Refuses(Settled({option}),
                        absl::StrCat(option.name, "='", option.value, "'")));
  }
  EXPECT_TRUE(Refuses(Settled({{"secret", nullptr}}), "null"));
}

TEST(Options, TakeAnInstanceAsLongAsAnId) {
  const std::string name(256, 'a');
  EXPECT_EQ(Settled({{"instance", name.c_str()}}).value().instance, name);
  EXPECT_TRUE(Refuses(Settled({{"instance", (name + "a").c_str()}}), "256"));
}

TEST(Options, KeepTheOrderOfBackendsWithoutRepeats) {
  EXPECT_EQ(Settled({{"backend", "UCX, shm,ucx"}}).value().backends,
            (std::vector<std::string>{"ucx", "shm"}));
}

TEST(Options, ComeFromTheEnvironmentUnlessGiven) {
  setenv("KVFERRY_TIMEOUT", "7s", 1);
  EXPECT_EQ(Settled({}).value().timeout, seconds(7));
  setenv("KVFERRY_TIMEOUT", "soon", 1);
  EXPECT_TRUE(Refuses(Settled({}), "KVFERRY_TIMEOUT='soon'"));
  EXPECT_EQ(Settled({{"timeout", "3"}}).value().timeout, seconds(3));
  unsetenv("KVFERRY_TIMEOUT");
}

TEST(Options, SizeStagingForTheWindowOrForTheTokensInFlight) {
  EXPECT_EQ(Settled({{"chunk_size", "512MiB"}}).value().staging_size,
            4096 * kMiB);
  const kvf_option tokens{"max_tokens_in_flight", "1024"};
  EXPECT_EQ(Settled({tokens}, 128 << 10).value().staging_size, 256 * kMiB);
  EXPECT_EQ(Settled({tokens}, 1).value().staging_size, 2 * kMiB);
  EXPECT_TRUE(Refuses(Settled({tokens}), "token axis"));
  EXPECT_TRUE(Refuses(Settled({{"staging_size", "1.9M"}}), "two chunks"));
}

TEST(Addresses, TakeNamesAndBothFamilies) {
  for (const auto& [text, normal] :
       {std::pair("tcp://127.0.0.1:5555", "127.0.0.1:5555"),
        std::pair("[::1]:80", "[::1]:80"), std::pair("::1", "[::1]:0"),
        std::pair(" localhost ", "localhost:0")})
    EXPECT_EQ(ParseHostPort(text).value().ToString(), normal);
  for (const char* text : {"", ":80", "a:", "a:65536", "a:-1", "a:b", "a b:1",
                           "a;b:1", "ipc://a", "[::1:80"})
    EXPECT_TRUE(Refuses(ParseHostPort(text))) << text;
}

// These are numeric, and nothing is bound.
TEST(Addresses, LeaveLoopbackOnlyWithASecretOrWhenToldTo) {
  EXPECT_EQ(ResolveOwnAddresses({}).value().backend_host, "127.0.0.1");
  Options options{.listen = "0.0.0.0:5555"};
  EXPECT_TRUE(Refuses(ResolveOwnAddresses(options), "secret"));
  options.insecure = true;
  EXPECT_TRUE(Refuses(ResolveOwnAddresses(options), "advertise"));
  options.advertise = "127.0.0.2";
  options.insecure = false;
  options.secrets = {"key"};
  EXPECT_EQ(ResolveOwnAddresses(options).value().backend_host, "127.0.0.2");
}

TEST(Text, KeepsUtf8AndEscapesWhatCouldForgeALogLine) {
  EXPECT_EQ(Printable("caf\u00e9 \U0001f680"), "caf\u00e9 \U0001f680");
  EXPECT_EQ(Printable("a\n\x1b[2J"), "a\\x0a\\x1b[2J");
  EXPECT_EQ(Printable("\u2028"), "\\xe2\\x80\\xa8");
  EXPECT_EQ(Printable("\xc0\x8a\xe2\x82"), "\\xc0\\x8a\\xe2\\x82");
  EXPECT_EQ(Printable("\u00e9\u00e9\u00e9", 3), "\u00e9\u00e9...");
}

}  // namespace
}  // namespace kvf
