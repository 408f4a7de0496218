#include "transfer/agent/config/secret_file.h"

#include <cstdlib>
#include <fstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transfer/agent/config/options.h"

namespace kvf {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(SecretFile, ReadsTheSameHoweverItWasSaved) {
  for (const char* text :
       {"new\nold", "new\nold\n", "new\r\nold\r\n", "new\rold\r",
        "\xef\xbb\xbfnew\r\nold", "\n new \t\n\n\nold\n\n",
        "new\n\xef\xbb\xbfold\nnew\n"})
    EXPECT_EQ(ParseSecrets(text).value(), (Secrets{"new", "old"})) << text;
  EXPECT_EQ(ParseSecrets("# two words\n").value(), Secrets{"# two words"});
}

TEST(SecretFile, NamesItsFaultAndQuotesNoSecret) {
  for (const auto& [text, words] :
       std::vector<std::pair<std::string, std::string>>{
           {" \r\n", "no secret"},
           {std::string("\xff\xfeh\0u\0sh", 8), "UTF-16"},
           {"hush\n2\n3\n4\n5\n6\n7\n8\n9",
            "9 secrets, and the fixed limit is 8"},
           {"hush" + std::string(16 << 10, 'x'), "limit of 16384"}}) {
    const absl::Status status = ParseSecrets(text).status();
    EXPECT_THAT(status.message(), HasSubstr(words));
    EXPECT_THAT(status.message(), Not(HasSubstr("hush")));
  }
  EXPECT_THAT(ReadSecretFile("/absent").status().message(),
              HasSubstr("'/absent': cannot read"));
  EXPECT_THAT(ReadSecretFile("/dev/zero").status().message(),
              HasSubstr("limit"));
  EXPECT_THAT(ReadSecretFile("/").status().message(), HasSubstr("directory"));
}

TEST(SecretFile, InACallOutranksASecretInTheEnvironment) {
  const std::string path = ::testing::TempDir() + "/secrets";
  std::ofstream(path) << "filed\n";
  setenv("KVFERRY_SECRET", "inherited", 1);
  const auto parsed =
      ParseOptions(std::array{kvf_option{"secret_file", path.c_str()}});
  unsetenv("KVFERRY_SECRET");
  EXPECT_EQ(SettleOptions(parsed.value(), 0).value().secrets, Secrets{"filed"});
  EXPECT_THAT(SettleOptions({.secrets = {"one"}, .secret_file = path}, 0)
                  .status()
                  .message(),
              HasSubstr("both set"));
  EXPECT_THAT(SettleOptions({.encrypt = Choice::kOn}, 0).status().message(),
              HasSubstr("needs the option secret"));
}

}  // namespace
}  // namespace kvf
