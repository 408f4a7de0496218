#include "transfer/base/cpus.h"

#include <gtest/gtest.h>

#include <fstream>

namespace kvf {
namespace {

TEST(UsableCpus, AreThoseAllowedOrFewerUnderAQuota) {
  const std::string file = testing::TempDir() + "/cpu.max";
  const size_t allowed = UsableCpus(file);
  for (const auto& [quota, cpus] : {std::pair("max 100000\n", allowed),
                                    std::pair("9999900000 100000\n", allowed),
                                    std::pair("150000 100000\n", size_t{1}),
                                    std::pair("50000 100000\n", size_t{1})}) {
    std::ofstream(file) << quota;
    EXPECT_EQ(UsableCpus(file), cpus) << quota;
  }
}

}  // namespace
}  // namespace kvf
