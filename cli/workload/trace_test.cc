#include "cli/workload/trace.h"

#include <filesystem>
#include <string>
#include <vector>

#include "cli/support/text.h"
#include "cli/workload/reader_testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "zlib.h"

namespace kvf::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<uint64_t> Lengths(std::string_view trace,
                              const TraceOptions& options = {}) {
  std::vector<uint64_t> lengths;
  for (const TraceRequest& request : ParseTrace(trace, options).requests) {
    lengths.push_back(request.tokens);
  }
  return lengths;
}

std::vector<uint64_t> Prefixes(std::string_view trace, uint64_t block = 0) {
  std::vector<uint64_t> prefixes;
  for (const TraceRequest& request :
       ParseTrace(trace, {.prefix_cache = true, .hash_block_tokens = block})
           .requests) {
    prefixes.push_back(request.prefix_tokens);
  }
  return prefixes;
}

// A request with `hashes` blocks, of which the first `shared` are in all.
std::string Hashed(uint64_t tokens, int hashes, int shared, int own) {
  std::vector<std::string> ids(hashes);
  for (int i = 0; i < hashes; ++i)
    ids[i] = Cat(i < shared ? i : own * 1000 + i);
  return Cat(R"({"input_length": )", tokens, R"(, "hash_ids": [)",
             Join(ids, ","), "]}\n");
}

TEST(Trace, ReadsTheSameHoweverItWasSaved) {
  const std::string csv = "TIMESTAMP,ContextTokens,Out\n1,374,4\n2,1200,9\n";
  const std::vector<std::string> traces = {
      csv,
      "\ufeff" + csv,
      Utf16(csv, false),
      Utf16(csv, true),
      Utf16(csv, false).substr(2),
      Utf16(csv, true).substr(2),
      "Caf\xe9\n" + csv + "\x1a",
      R"({"input_length": 1, "input_length": 374} {"input_length": 1200})",
      "Prompt tokens\n\n" + csv,
      "# input_tokens, from the gateway\n" + csv,
      "Input tokens\nMay 2024\n" + csv,
      "Prompt tokens,by hour\n" + csv,
      "#,ContextTokens\n# input_tokens\n1,374\n2,1200\n",
      "May\n```\n{\"input_length\": 374}\n{\"input_length\": 1200}\n```",
      "ContextTokens,prompt\n374,\"a:\n```\n{x}\n```\"\n1200,\"b:\n```\"\n",
      "ContextTokens,Note\n374,5\" disk\n1200, \"a,b\"\n",
      "Timestamp,Model,Request tokens,Total tokens\n1,a,374,380\n2,b,1200,1300",
      "arrived_at,num_prefill_tokens,num_decode_tokens\n0.0,374,4\n0.5,1200,9",
      "prompt_tokens,ContextTokens\n1,374\n2,1200\n",
      "sep=,\nMy trace\n\n" + csv,
      "TIMESTAMP,ContextTokens,Out\r\n1,374,4\r\n2,1200,9",
      "TIMESTAMP,ContextTokens,Out\r1,374,4\r2,1200,9\r",
      "timestamp;CONTEXTTOKENS;out\n\n1;374,0;4\n;;\n2;1\u00a0200;9\n;;\n",
      "Out\tContext Tokens\n4\t 374 \n# note\nOut\tContext Tokens\n9\t1.2e3\n",
      "\"input_length\",\"note\"\n\"374\",\"a,\n\"\"b\"\"\"\n\"1,200\",c\n",
      "ContextTokens;\n374;\n1200;\n",
      "```csv\nContextTokens,Out\n374,\n1200,\n```\n",
      R"({"t": NaN, "input_length": 374, "hash_ids": ["1",],} {"input_length": 1200})",
      "{\"input_length\": 374}\n{\"input_length\": 1200}\n",
      "\ufeff{\"Input_Length\": 374.0}\r\n\r\n{\"input_length\": \"1200\"}",
      R"([{"input_length": 374, "x": "}\""}, {
          "input_length": 1200}])",
  };
  for (const std::string& trace : traces) {
    EXPECT_THAT(Lengths(trace), ElementsAre(374, 1200)) << trace;
  }
}

TEST(Trace, NamesTheLineOfABadRow) {
  for (const char* row : {"3,many,4", "3,-5,4", "3,1.5,4", "3,1.200,4", "3,,4",
                          "3,99999999999,4", "3,nan,4", "3,37", "3,1,200,4",
                          "Total,374,4", "#N/A,374,4", "3,\"374,4"}) {
    const std::string trace =
        std::string("TIMESTAMP,ContextTokens,Out\r\n1,374,4\r\n\r\n") + row;
    EXPECT_THAT(Refusal([&] { ParseTrace(trace); }), HasSubstr("line 4: "))
        << row;
  }
  for (const char* row :
       {R"({"input_length": 5)", R"({"output_length": 5})", "text", "[1]",
        R"({"input_length": null})", R"({"input_length": [5]})",
        R"({"input_length": 5, "hash_ids": [0.5]})"}) {
    const std::string trace = std::string("{\"input_length\": 1}\n\n") + row +
                              "\n{\"input_length\": 1}\n";
    EXPECT_THAT(Refusal([&] { Prefixes(trace); }), HasSubstr("line 3: "))
        << row;
  }
}

TEST(Trace, RefusesFilesThatAreNoTrace) {
  const auto refusal = [](std::string_view trace) {
    return Refusal([&] { ParseTrace(trace); });
  };
  EXPECT_THAT(refusal(" \n"), HasSubstr("empty"));
  EXPECT_THAT(refusal("ContextTokens\n"), HasSubstr("no requests"));
  EXPECT_THAT(refusal("a,b\n1,2\n"), HasSubstr("ContextTokens"));
  EXPECT_THAT(refusal({"\x1f\x8b\x08\0\0", 5}), HasSubstr("not text"));
  EXPECT_THAT(refusal("ContextTokens;b\n1,200;2\n"), HasSubstr("thousands"));
}

TEST(Trace, NeitherAddsNorDropsARowInSilence) {
  EXPECT_THAT(
      Refusal([] { ParseTrace("id,ContextTokens\n1,100\nTotal:,100"); }),
      HasSubstr("line 3: "));
  EXPECT_THAT(ParseTrace("id,ContextTokens\n#1,100\n# a note\n2,5").notes,
              ElementsAre(HasSubstr("left out: 1")));
}

TEST(Trace, SurvivesDeepNesting) {
  const std::string deep =
      std::string(500'000, '[') + std::string(500'000, ']');
  EXPECT_THAT(Lengths(Cat(R"({"input_length": 3, "x": )", deep, "}")),
              ElementsAre(3));
}

TEST(Trace, StopsAtTheLimit) {
  EXPECT_THAT(Lengths("ContextTokens\n1\n2\nbad\n", {2}), ElementsAre(1, 2));
  EXPECT_THAT(Lengths("{\"input_length\":1}\nbad\n", {1}), ElementsAre(1));
}

TEST(Trace, LeavesOutBurstGptsFailedRequests) {
  const std::string csv = "Timestamp,Request tokens\n1,30\n2,0\n3,12\n";
  EXPECT_THAT(Lengths(csv), ElementsAre(30, 12));
  EXPECT_THAT(ParseTrace(csv).notes, ElementsAre(HasSubstr("failed")));
  EXPECT_THAT(Lengths("ContextTokens\n30\n0\n"), ElementsAre(30, 0));
}

TEST(Trace, TakesTheLengthFromTheColumnThatIsNamed) {
  const TraceOptions options{.length_column = "isl"};
  EXPECT_THAT(Lengths("ContextTokens;ISL\n1;7\n", options), ElementsAre(7));
  EXPECT_THAT(Lengths(R"({"input_length": 1, "isl": 7})", options),
              ElementsAre(7));
  EXPECT_THAT(Refusal([&] { Lengths("ContextTokens\n1\n", options); }),
              HasSubstr("no 'isl'"));
  const std::string two = "prompt_tokens,input_tokens\n1,2\n";
  EXPECT_THAT(Refusal([&] { Lengths(two); }), HasSubstr("--length-column"));
  EXPECT_THAT(Lengths(two, {.length_column = "input_tokens"}), ElementsAre(2));
}

TEST(Trace, ReadsGzipAndNamesADamagedOne) {
  const std::string path = testing::TempDir() + "trace.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzputs(file, "ContextTokens\n374\n1200\n");
  gzclose(file);
  EXPECT_EQ(LoadTrace(path).requests.at(1).tokens, 1200U);
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 9);
  EXPECT_THAT(Refusal([&] { LoadTrace(path); }),
              HasSubstr("gzip data is damaged"));
  std::filesystem::resize_file(path, 3'000'000'000);
  EXPECT_THAT(Refusal([&] { LoadTrace(path); }),
              HasSubstr("3,000,000,000 bytes, and the limit is 2,147,483,648"));
  std::filesystem::remove(path);
}

TEST(Prefixes, EndAtTheFirstNewBlock) {
  EXPECT_THAT(Prefixes(R"(
      {"input_length": 1100, "hash_ids": [0, 1, 2]}
      {"input_length": 1500, "hash_ids": [0, 7, 2]}
      {"input_length": 1100, "hash_ids": ["0", 1.0, 2]}
      {"input_length": 1100, "hash_ids": [1, 2, 0]})"),
              ElementsAre(0, 512, 1100, 0));
  EXPECT_THAT(Refusal([] { Prefixes("ContextTokens\n1"); }),
              HasSubstr("hash_ids"));
}

TEST(Prefixes, FollowTheTracesOwnBlockSize) {
  for (const uint64_t block : {1, 16, 24, 64, 512, 2048}) {
    const uint64_t tokens = 40 * block + block / 2;
    // With a hash for the last block that is not full, and without.
    for (const int hashes : {block == 1 ? 40 : 41, 40}) {
      EXPECT_THAT(
          Prefixes(Hashed(tokens, hashes, 3, 1) + Hashed(40 * block, 40, 3, 2)),
          ElementsAre(0, 3 * block));
    }
  }
}

TEST(Prefixes, TakeStringsAndNumbersOfAnySize) {
  EXPECT_THAT(Prefixes(R"(
      {"input_length": 48, "hash_ids": ["9f3a", 340282366920938463463374607431768211455, -1]}
      {"input_length": 48, "hash_ids": ["9f3a", 340282366920938463463374607431768211454, -1]})"),
              ElementsAre(0, 16));
}

TEST(Prefixes, TakeTheBlockSizeFromAColumnOrTheFlag) {
  const std::string csv =
      "num_prefill_tokens,block_hash_ids,block_size\n"
      "50,\"[1, 2, 3, 4]\",20\n50,\"['1', '2', '9']\",20\n";
  EXPECT_THAT(Prefixes(csv), ElementsAre(0, 40));
  EXPECT_THAT(Prefixes(csv, 7), ElementsAre(0, 14));
}

TEST(Prefixes, WarnOfABlockSizeThatTheHashesBelie) {
  const std::string trace = Hashed(320, 20, 3, 1) + Hashed(320, 20, 3, 2);
  const auto notes = [&](uint64_t block) {
    return ParseTrace(trace, {.prefix_cache = true, .hash_block_tokens = block})
        .notes;
  };
  EXPECT_THAT(notes(512), ElementsAre(HasSubstr("overstated")));
  EXPECT_THAT(notes(16), ElementsAre());
}

TEST(Prefixes, TakeNoGapForAHash) {
  const std::string header = "ContextTokens,hash_ids\n";
  EXPECT_THAT(Prefixes(header + "64,1|2|3|4\n64,1|2|5|6"), ElementsAre(0, 32));
  for (const char* cell : {"nan", "None", "[0 1 ... 8 9]"})
    EXPECT_THAT(Refusal([&] { Prefixes(Cat(header, "640,", cell)); }),
                HasSubstr("not a block's hash"));
}

TEST(Prefixes, ComeOnlyFromRequestsThatAreEarlierInTheNewOrder) {
  const TraceOptions options{.prefix_cache = true};
  Trace trace =
      ParseTrace(Hashed(1024, 2, 1, 1) + Hashed(1024, 2, 1, 2), options);
  std::swap(trace.requests[0], trace.requests[1]);
  FindPrefixesAgain(trace, options);
  EXPECT_EQ(trace.requests[0].prefix_tokens, 0U);
  EXPECT_EQ(trace.requests[1].prefix_tokens, 512U);
}

TEST(Prefixes, AskForABlockSizeThatCannotBeTold) {
  // The first fits both 8 and 16, and the second fits no size.
  for (const std::string& trace :
       {Hashed(20, 2, 1, 1) + Hashed(20, 2, 1, 2),
        Hashed(64, 4, 1, 1) + Hashed(64, 16, 1, 2)}) {
    EXPECT_THAT(Refusal([&] { Prefixes(trace); }),
                HasSubstr("--hash-block-size"));
    EXPECT_THAT(Prefixes(trace, 8), ElementsAre(0, 8));
  }
}

TEST(Prefixes, SayWhenTheyAssumeMooncakesBlock) {
  const Trace trace = ParseTrace(Hashed(9000, 2, 2, 1) + Hashed(1100, 3, 2, 2),
                                 {.prefix_cache = true});
  EXPECT_EQ(trace.requests[1].prefix_tokens, 1024U);
  EXPECT_THAT(trace.notes.at(0), HasSubstr("assumed"));
}

}  // namespace
}  // namespace kvf::cli
