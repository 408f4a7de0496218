#include "common/process/archive.h"

#include <cstdint>

#include "gtest/gtest.h"

namespace kvf::process {
namespace {

struct Plain {
  uint8_t bytes[3];
  bool operator==(const Plain&) const = default;
};

struct Nested {
  std::string name;
  std::vector<std::pair<std::string, double>> figures;
  std::optional<Plain> plain;
  int* pointer = nullptr;
  bool operator==(const Nested&) const = default;
};

TEST(Archive, CarriesEveryMemberOfAStruct) {
  int pointee = 0;
  const std::vector<Nested> sent = {
      {std::string("a\0b", 3), {{"speed", 1.5}}, Plain{{1, 2, 3}}, &pointee},
      {}};
  EXPECT_EQ(Decode<std::vector<Nested>>(Encode(sent)), sent);
}

TEST(Archive, RefusesAMessageThatIsShortLongOrHasAFalseCount) {
  using Words = std::vector<std::string>;
  const std::string whole = Encode(Words{"one", "two"});
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_THROW(Decode<Words>(whole.substr(0, length)), std::runtime_error);
  EXPECT_THROW(Decode<Words>(whole + "x"), std::runtime_error);
  EXPECT_THROW(Decode<Words>(Encode(uint64_t{1} << 50)), std::runtime_error);
}

}  // namespace
}  // namespace kvf::process
