#include "transfer/agent/config/rail_devices.h"

#include "transfer/agent/config/open_backends.h"
#include "transfer/backends/discovery.h"
#include "transfer/base/status_testing.h"

namespace kvf {
namespace {

using Devices = std::vector<RailDevice>;

SocketAddress Ip(const std::string& text) {
  return SocketAddress::FromHost(text).value();
}

// A management interface, a RoCE adapter, an InfiniBand one with no address,
// and one that the container was not given.
HostDevices Host(const std::string& listen = "192.0.2.1") {
  HostDevices host{
      .listen = Ip(listen),
      .addresses = {{"eth0", Ip("192.0.2.1"), "192.0.2.0/24"},
                    {"roce0", Ip("fe80::1"), "fe80::/64"},
                    {"roce0", Ip("198.51.100.1"), "198.51.100.0/24"}},
      .ports = {
          {.name = "mlx5_0:1", .interfaces = {"roce0"}, .active = true},
          {.name = "mlx5_1:1", .active = true},
          {.name = "mlx5_2:1", .active = true, .fault = "cannot open it"}}};
  host.nearest_ports = {host.ports[0], host.ports[1]};
  return host;
}

TEST(RailDevices, AreNamedByAdapterPortInterfaceOrAddress) {
  for (const std::string name :
       {"mlx5_0", "mlx5_0:1", "roce0", "198.51.100.1"}) {
    const RailDevice device = Host().Named({name, "roce0"}).value().at(0);
    EXPECT_EQ(device.host, "198.51.100.1") << name;
    EXPECT_EQ(device.rdma_port, "mlx5_0:1") << name;
    EXPECT_EQ(Host().Named({name, "roce0"})->size(), 1) << name;
  }
  EXPECT_EQ(Host().Named({"eth0", "mlx5_1"}).value(),
            (Devices{{"eth0", "192.0.2.1", "", "192.0.2.0/24"},
                     {"mlx5_1:1", "192.0.2.1", "mlx5_1:1", ""}}));
}

TEST(RailDevices, ThatCannotBeOpenedAreLeftOutUnlessNoneIsLeft) {
  EXPECT_EQ(Host().Named({"mlx5_2", "eth0"}).value().size(), 1);
  EXPECT_TRUE(
      Fails(Host().Named({"mlx5_2"}), KVF_UNSUPPORTED, "cannot open it"));
}

TEST(RailDevices, RefuseAnUnknownNameAndListTheKnownOnes) {
  EXPECT_TRUE(Fails(Host().Named({"eth0", "eth1"}), KVF_INVALID_ARGUMENT,
                    "eth0, mlx5_0:1, mlx5_1:1, mlx5_2:1, roce0"));
}

TEST(RailDevices, NeverOpenARankThatListensOnLoopback) {
  EXPECT_TRUE(
      Fails(Host("127.0.0.1").Named({"eth0"}), KVF_INVALID_ARGUMENT, "listen"));
  EXPECT_TRUE(HostDevices::Find("127.0.0.1", "").value().Defaults().empty());
}

TEST(RailDevices, ByDefaultAreDialledAtListenUnlessThatIsOnARail) {
  EXPECT_EQ(Host().Defaults(),
            (Devices{{"mlx5_0:1", "192.0.2.1", "mlx5_0:1", "198.51.100.0/24"},
                     {"mlx5_1:1", "192.0.2.1", "mlx5_1:1", ""}}));
  HostDevices host = Host("198.51.100.1");
  host.addresses.push_back({"ib0", Ip("203.0.113.1"), "203.0.113.0/24"});
  host.nearest_ports[1].interfaces = {"ib0"};
  EXPECT_EQ(host.Defaults().at(1).host, "203.0.113.1");
}

TEST(RailDevices, HaveTheNetworkOfTheirMask) {
  EXPECT_EQ(Ip("198.51.100.77").Network(Ip("255.255.255.192")),
            "198.51.100.64/26");
  EXPECT_EQ(Ip("2001:db8:1::9").Network(Ip("ffff:ffff:ffff::")),
            "2001:db8:1::/48");
}

TEST(AutoBackends, PreferLibfabricOnEfa) {
  const auto order = [](const std::string& driver) {
    std::vector<BackendDescription> backends = DiscoverBackends().value();
    PreferForDevices(backends, {.nearest_ports = {{.driver = driver}}});
    return backends.at(0).name + " " + backends.at(1).name + " " +
           backends.at(2).name;
  };
  EXPECT_EQ(order("mlx5_core"), "shm ucx tcp");
  EXPECT_EQ(order("efa"), "shm ofi tcp");
}

TEST(AutoBackends, PreferTcpWithoutRdma) {
  std::vector<BackendDescription> backends = DiscoverBackends().value();
  PreferForDevices(backends, {});
  EXPECT_EQ(backends.at(1).name, "tcp");
}

}  // namespace
}  // namespace kvf
