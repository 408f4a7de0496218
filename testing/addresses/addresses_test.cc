// Ranks at addresses other than the first of the interface that joins them.
#include <dlfcn.h>

#include "gmock/gmock.h"
#include "testing/addresses/hosts.h"

namespace kvf::test {
namespace {

class Address : public Hosts {
 protected:
  // Ranks there move caches, and listen nowhere else.
  void ExpectToWorkAt(const std::string& ip) {
    const auto one = Open(1, ip + ":0"), other = Open(2, ip + ":0");
    EXPECT_TRUE(MoveBothWays(*one, *other));
    EXPECT_THAT(
        Listeners(1),
        ::testing::AllOf(
            ::testing::Not(::testing::IsEmpty()),
            ::testing::Each(::testing::StartsWith(Expand(1, ip + ":")))));
  }
  bool HasIpv6() {
    return OnBoth("ip address add 2001:db8::@/64 dev cable nodad");
  }
};
KVF_FOR_EACH_NETWORK_BACKEND(Address);

TEST_P(Address, MayBeTheSecondOfItsNetwork) {
  ASSERT_TRUE(OnBoth("ip address add 192.0.2.1@/24 dev cable"));
  ExpectToWorkAt("192.0.2.1@");
}

TEST_P(Address, MayBeOfASecondNetwork) {
  ASSERT_TRUE(OnBoth("ip address add 198.51.100.@/24 dev cable"));
  ExpectToWorkAt("198.51.100.@");
}

TEST_P(Address, MayHaveALabel) {
  ASSERT_TRUE(OnBoth("ip address add 192.0.2.1@/24 dev cable label cable:1"));
  ExpectToWorkAt("192.0.2.1@");
}

TEST_P(Address, MayBeRoutedToLo) {
  ASSERT_TRUE(
      OnBoth("ip address add 203.0.113.@/32 dev lo && "
             "ip route add 203.0.113.~ via 192.0.2.~"));
  ExpectToWorkAt("203.0.113.@");
}

TEST_P(Address, MayBeRoutedToLoOverSeveralCables) {
  ASSERT_TRUE(Lay("spare", "198.51.100."));
  ASSERT_TRUE(OnBoth("ip address add 203.0.113.@/32 dev lo"));
  if (!OnBoth("ip route add 203.0.113.~ nexthop via 192.0.2.~ "
              "nexthop via 198.51.100.~"))
    GTEST_SKIP() << "this kernel has no multipath routes";
  ExpectToWorkAt("203.0.113.@");
}

TEST_P(Address, MayBeRoutedToAnotherInterface) {
  ASSERT_TRUE(Lay("spare", "198.51.100."));
  ASSERT_TRUE(
      OnBoth("ip address add 203.0.113.@/32 dev spare && "
             "ip route add 203.0.113.~ via 192.0.2.~"));
  ExpectToWorkAt("203.0.113.@");
}

TEST_P(Address, MayBeEitherOfTwoOnIpv6) {
  if (!HasIpv6()) GTEST_SKIP() << "this kernel has no IPv6";
  ASSERT_TRUE(OnBoth("ip address add 2001:db8::1@/64 dev cable nodad"));
  ExpectToWorkAt("[2001:db8::@]");
  ExpectToWorkAt("[2001:db8::1@]");
}

TEST_P(Address, MayBeRoutedToLoOnIpv6) {
  if (!HasIpv6()) GTEST_SKIP() << "this kernel has no IPv6";
  ASSERT_TRUE(
      OnBoth("ip address add 2001:db8:1::@/128 dev lo && "
             "ip route add 2001:db8:1::~ via 2001:db8::~"));
  ExpectToWorkAt("[2001:db8:1::@]");
}

TEST_P(Address, OfEachKindReachesTheOthers) {
  ASSERT_TRUE(Shell(1,
                    "ip address add 203.0.113.1/32 dev lo && "
                    "ip route add 198.51.100.0/24 dev cable"));
  ASSERT_TRUE(Shell(2,
                    "ip address add 198.51.100.2/24 dev cable && "
                    "ip route add 203.0.113.1 via 192.0.2.1"));
  const auto first = Open(2, "192.0.2.2:0"), second = Open(2, "198.51.100.2:0");
  // One process may have ranks at several addresses.
  const auto shared = NewProcess(1);
  const auto routed = Open(1, "203.0.113.1:0", {}, shared),
             plain = Open(1, "192.0.2.1:0", {}, shared);
  for (Rank* here : {routed.get(), plain.get()}) {
    EXPECT_TRUE(MoveBothWays(*here, *first)) << here->address();
    EXPECT_TRUE(MoveBothWays(*here, *second)) << here->address();
  }
}

// Then the plugin cannot take the place of UCX's functions.
class UcxLoadedFirst : public Hosts {
 protected:
  std::shared_ptr<Process> WithUcx(int host) {
    const std::string path = Process().Run([] {
      for (const kvf_backend& backend : kvferry::Backends()) {
        if (std::string(backend.name) == "ucx")
          return std::string(backend.library_path);
      }
      return std::string();
    });
    auto process = NewProcess(host);
    EXPECT_TRUE(process->Run(
        [](const std::string& library) {
          return dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr;
        },
        path));
    return process;
  }
};
KVF_FOR_BACKENDS(UcxLoadedFirst, "ucx");

TEST_P(UcxLoadedFirst, RefusesALaterAddressAndGivesTheCure) {
  ASSERT_TRUE(Shell(1,
                    "ip address add 192.0.2.11/24 dev cable && "
                    "ip address add 203.0.113.1/32 dev lo"));
  for (const char* listen : {"192.0.2.11:0", "203.0.113.1:0"}) {
    EXPECT_TRUE(Refused([&] { Open(1, listen, {}, WithUcx(1)); },
                        KVF_UNSUPPORTED,
                        {"not the first address", "listen on the first"}));
  }
}

TEST_P(UcxLoadedFirst, KeepsToAPortRange) {
  const kvferry::Options range = {{"port_range", "20000-20001"}};
  const auto one = Open(1, "192.0.2.@:7000", range, WithUcx(1)),
             other = Open(2, "192.0.2.@:7000", range, WithUcx(2));
  EXPECT_TRUE(MoveBothWays(*one, *other));
  EXPECT_THAT(Listeners(1),
              ::testing::UnorderedElementsAre(
                  "192.0.2.1:7000", "192.0.2.1:20000", "192.0.2.1:20001"));
}

}  // namespace
}  // namespace kvf::test
