// The steps of `kvferry doctor --peer` that need a network to fail in. Host 1
// asks about host 2.
#include "gmock/gmock.h"
#include "testing/addresses/hosts.h"

namespace kvf::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;

auto FailsAt(const std::string& step, const std::string& cause) {
  return AllOf(ContainsRegex("fault +peer +the step '" + step +
                             "' failed: [^\n]*" + cause),
               EndsWith("status 1"));
}

class Doctor : public Hosts {
 protected:
  std::string Ask(const std::string& arguments) {
    return Output(1, "cli/kvferry doctor -o secret=shared --backend " +
                         GetParam() + " " + arguments);
  }
};
KVF_FOR_BACKENDS(Doctor, "ofi");

TEST_P(Doctor, NamesANameThatDoesNotResolve) {
  EXPECT_THAT(Ask("--peer nobody.invalid:7000"),
              FailsAt("resolve", "nobody.invalid"));
}

TEST_P(Doctor, TellsNoRouteFromRefusalAndSilence) {
  EXPECT_THAT(Ask("--peer 203.0.113.2:7000"), FailsAt("connect", "no route"));
  EXPECT_THAT(Ask("--peer 192.0.2.2:7000"), FailsAt("connect", "refuses"));
  if (!HasNftables()) GTEST_SKIP() << "this needs nftables";
  ASSERT_TRUE(AllowOnly("1"));
  EXPECT_THAT(Ask("--peer 192.0.2.2:7000"),
              AllOf(FailsAt("connect", "is silent"), HasSubstr("firewall")));
}

TEST_P(Doctor, TriesEachAddressOfAName) {
  if (!OnBoth("ip address add 2001:db8::@/64 dev cable nodad"))
    GTEST_SKIP() << "this kernel has no IPv6";
  // The mount is this host's alone.
  ASSERT_TRUE(Shell(1,
                    "names=$(mktemp -p \"$TEST_TMPDIR\") && printf '192.0.2.2 "
                    "both\\n2001:db8::2 both\\n' >\"$names\" && mount --bind "
                    "\"$names\" /etc/hosts"));
  const auto rank = Open(2, "192.0.2.2:7000");
  EXPECT_THAT(
      Ask("--peer both:7000"),
      AllOf(ContainsRegex("warning +connect +.2001:db8::2.:7000 refuses"),
            ContainsRegex("ok +connect +192.0.2.2:7000"),
            EndsWith("status 0")));
}

TEST_P(Doctor, NamesALibrarysPortsThatAreBlocked) {
  if (!HasNftables()) GTEST_SKIP() << "this needs nftables";
  ASSERT_TRUE(AllowOnly("7000, 20000-20015"));
  const auto rank = Open(2, "192.0.2.2:7000", {{"port_range", "20000-20015"}});
  EXPECT_THAT(Ask("--peer 192.0.2.2:7000 -o peer_timeout=3s"),
              AllOf(ContainsRegex("ok +secret"), FailsAt("backend", ""),
                    HasSubstr("set port_range")));
  EXPECT_THAT(Ask("--peer 192.0.2.2:7000 -o port_range=20000-20015"),
              EndsWith("status 0"));
}

TEST_P(Doctor, RunsBesideARankThatIsBehindAServiceAndFillsItsRange) {
  const auto beside =
                 Open(1, "192.0.2.1:7000", {{"port_range", "20000-20001"}}),
             peer = Open(2, "192.0.2.2:7000");
  const std::string its = "-o listen=0.0.0.0:7000 -o advertise=192.0.2.99:7000";
  EXPECT_THAT(Ask(its + " -o port_range=20000-20001"),
              ContainsRegex("ok +self-test"));
  EXPECT_THAT(Ask(its + " --peer 192.0.2.2:7000"), EndsWith("status 0"));
}

}  // namespace
}  // namespace kvf::test
