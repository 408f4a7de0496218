// The choice of adapters and of UCX's settings, on a made-up sysfs.

#include <gtest/gtest.h>

#include <deque>
#include <filesystem>
#include <fstream>

#include "transfer/backends/devices.h"
#include "transfer/backends/ofi/offers.h"
#include "transfer/backends/ucx/settings.h"

namespace kvf {
namespace {

namespace fs = std::filesystem;

class DevicesTest : public ::testing::Test {
 protected:
  DevicesTest() {
    AddPci("pci0000:10/0000:10:01.0/0000:1a:00.0", 0);  // A GPU beside mlx5_0.
    AddPci("pci0000:90/0000:90:01.0/0000:91:00.0", 1);  // One on mlx5_2's node.
    AddAdapter("mlx5_0", AddPci("pci0000:10/0000:10:01.0/0000:1b:00.0", 0),
               "4: ACTIVE");
    AddAdapter("mlx5_1", AddPci("pci0000:10/0000:10:02.0/0000:1c:00.0", 0),
               "4: ACTIVE");
    AddAdapter("mlx5_2", AddPci("pci0000:a0/0000:a0:01.0/0000:a1:00.0", 1),
               "4: ACTIVE");
    AddAdapter("mlx5_3", AddPci("pci0000:90/0000:90:01.0/0000:92:00.0", 1),
               "1: DOWN");
  }
  ~DevicesTest() override { fs::remove_all(root_); }

  std::string PortsNear(std::string_view device) const {
    std::string names;
    for (const RdmaPort& port : NearestRdmaPorts(Ports(), device, root_))
      names += port.name + " ";
    return names;
  }

  std::string sysfs() const { return root_; }
  std::vector<RdmaPort> Ports() const {
    return ListRdmaPorts(root_, root_ / "dev");
  }
  void Write(const fs::path& path, std::string_view line) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << line << "\n";
  }

 private:
  fs::path AddPci(const fs::path& path, int numa_node) const {
    fs::path folder = root_ / "devices" / path;
    fs::create_directories(folder);
    fs::create_directories(root_ / "bus/pci/devices");
    fs::create_symlink(folder, root_ / "bus/pci/devices" / path.filename());
    std::ofstream(folder / "numa_node") << numa_node << "\n";
    return folder;
  }

  void AddAdapter(const char* name, const fs::path& device,
                  const char* state) const {
    const fs::path folder = root_ / "class/infiniband" / name;
    fs::create_directories(folder / "ports/1");
    fs::create_symlink(device, folder / "device");
    std::ofstream(folder / "ports/1/state") << state << "\n";
    const std::string verbs = std::string("uverbs_") + name;
    Write("class/infiniband_verbs/" + verbs + "/ibdev", name);
    Write("dev/infiniband/" + verbs, "");
  }

  const fs::path root_ =
      fs::path(::testing::TempDir()) / ("sysfs" + std::to_string(getpid()));
};

TEST_F(DevicesTest, ChoosesTheActivePortsNearestToTheGpu) {
  EXPECT_EQ(PortsNear("0000:1a:00.0"), "mlx5_0:1 ");
  EXPECT_EQ(PortsNear("00000000:1A:00.0"), "mlx5_0:1 ");
  EXPECT_EQ(PortsNear("0000:91:00.0"), "mlx5_2:1 ");
}

TEST_F(DevicesTest, ChoosesEveryActivePortWithoutAKnownGpu) {
  EXPECT_EQ(PortsNear(""), "mlx5_0:1 mlx5_1:1 mlx5_2:1 ");
  EXPECT_EQ(PortsNear("0000:ff:00.0"), "mlx5_0:1 mlx5_1:1 mlx5_2:1 ");
}

TEST_F(DevicesTest, ChoosesThePortsOfItsOwnNumaNodeWithoutAGpu) {
  Write("class/infiniband/mlx5_0/device/local_cpulist", "1023");
  Write("class/infiniband/mlx5_2/device/local_cpulist", "0,1-1022");
  EXPECT_EQ(PortsNear(""), "mlx5_2:1 ");
}

TEST_F(DevicesTest, PassesOverANearerAdapterThatCannotBeOpenedAndSaysWhy) {
  fs::remove(sysfs() + "/dev/infiniband/uverbs_mlx5_0");
  EXPECT_EQ(PortsNear("0000:1a:00.0"), "mlx5_1:1 ");
  EXPECT_TRUE(
      Ports()[0].fault.ends_with("uverbs_mlx5_0: No such file or directory"))
      << Ports()[0].fault;
  EXPECT_EQ(Ports()[3].fault, "its state is DOWN");
}

TEST_F(DevicesTest, FindsThePortsInterfacesForRoceAndIpoib) {
  Write("class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/3", "net1");
  Write("class/infiniband/mlx5_1/device/net/ib0/dev_port", "0");
  Write("class/infiniband/mlx5_1/device/net/ib1/dev_port", "1");
  EXPECT_EQ(Ports()[0].interfaces, std::vector<std::string>{"net1"});
  EXPECT_EQ(Ports()[1].interfaces, std::vector<std::string>{"ib0"});
}

// What verbs of libfabric 1.22 offers: names, addresses, and no PCI devices.
class VerbsOffersTest : public DevicesTest {
 protected:
  // With no `ip`, the adapter is offered at a GID.
  const fi_info* Add(const char* adapter, const char* ip = nullptr) {
    fi_info* previous = offers_.empty() ? nullptr : &offers_.back().info;
    Offer& offer = offers_.emplace_back();
    if (previous != nullptr) previous->next = &offer.info;
    offer.device.name = const_cast<char*>(adapter);
    if (ip != nullptr) {
      offer.source = *SocketAddress::FromHost(ip);
      offer.info.addr_format =
          offer.source.ipv6() ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
      offer.info.src_addr = const_cast<sockaddr*>(offer.source.get());
      offer.info.src_addrlen = offer.source.size();
    }
    return &offer.info;
  }

  const fi_info* Best(const char* host, std::string_view gpu = "",
                      std::string_view adapter = "") const {
    return ofi::BestAdapter(&offers_.front().info,
                            *SocketAddress::FromHost(host), gpu, adapter,
                            sysfs());
  }

 private:
  struct Offer {
    SocketAddress source;
    fi_device_attr device{};
    fi_bus_attr bus{};
    fid_nic nic{.device_attr = &device, .bus_attr = &bus};
    fi_fabric_attr fabric{.prov_name = const_cast<char*>("verbs;ofi_rxm")};
    fi_info info{
        .addr_format = FI_SOCKADDR_IB, .fabric_attr = &fabric, .nic = &nic};
  };

  std::deque<Offer> offers_;
};

TEST_F(VerbsOffersTest, TheAdapterNearestToTheGpuWinsThenTheAgentsOwn) {
  const fi_info* first = Add("mlx5_0", "192.0.2.1");
  const fi_info* own = Add("mlx5_1", "192.0.2.2");
  const fi_info* far = Add("mlx5_2", "192.0.2.3");
  EXPECT_EQ(Best("192.0.2.2", "0000:1a:00.0"), first);
  EXPECT_EQ(Best("192.0.2.2", "0000:91:00.0"), far);
  EXPECT_EQ(Best("192.0.2.2"), own);
  EXPECT_EQ(Best("192.0.2.99"), first);
  EXPECT_EQ(Best("192.0.2.2", "0000:1a:00.0", "mlx5_2"), far);
  EXPECT_EQ(Best("192.0.2.2", "", "mlx5_9"), nullptr);
}

TEST_F(VerbsOffersTest, AnAdapterWithNoRoutableAddressHidesNoOther) {
  Add("mlx5_0", "fe80::1");
  Add("mlx5_0");
  const fi_info* ipv6 = Add("mlx5_1", "2001:db8::2");
  EXPECT_EQ(Best("192.0.2.99", "0000:1a:00.0"), ipv6);
  const fi_info* ipv4 = Add("mlx5_2", "192.0.2.3");
  EXPECT_EQ(Best("192.0.2.99", "0000:1a:00.0"), ipv4);
  EXPECT_EQ(Best("2001:db8::99", "0000:91:00.0"), ipv6);
}

TEST(OffersTest, VerbsSleepsUnderRxmButNotUnderRxd) {
  fi_fabric_attr fabric{.prov_name = const_cast<char*>("verbs;ofi_rxm")};
  fi_ep_attr endpoint{.protocol = FI_PROTO_RXM};
  const fi_info info{.ep_attr = &endpoint, .fabric_attr = &fabric};
  EXPECT_TRUE(ofi::MaySleep(info));
  fabric.prov_name = const_cast<char*>("verbs;ofi_rxd");
  endpoint.protocol = FI_PROTO_RXD;
  EXPECT_FALSE(ofi::MaySleep(info));
}

TEST(UcxSettingsTest, YieldToTheOperatorButKeepTheHostsInterface) {
  const std::vector<RdmaPort> ports = {{"mlx5_0:1"}};
  const ucx::Host host = {.interface = "eth0", .rdma_ports = ports};
  EXPECT_EQ(ucx::Settings(host)["NET_DEVICES"], "eth0,mlx5_0:1");
  EXPECT_TRUE(ucx::Settings(host).contains("RNDV_THRESH"));
  EXPECT_FALSE(ucx::Settings(host).contains("RNDV_SCHEME"));

  setenv("UCX_RNDV_THRESH", "1M", 1);
  setenv("UCX_NET_DEVICES", "mlx5_1:1", 1);
  EXPECT_FALSE(ucx::Settings(host).contains("RNDV_THRESH"));
  EXPECT_EQ(ucx::Settings(host)["NET_DEVICES"], "mlx5_1:1,eth0");
  EXPECT_EQ(ucx::Settings({.interface = "lo", .loopback = true})["NET_DEVICES"],
            "lo");
  const ucx::Host rail = {
      .interface = "eth0", .rdma_ports = ports, .is_one_rail = true};
  EXPECT_EQ(ucx::Settings(rail)["NET_DEVICES"], "eth0,mlx5_0:1");
  EXPECT_EQ(ucx::Settings(rail)["SOCKADDR_TLS_PRIORITY"], "tcp");
  unsetenv("UCX_RNDV_THRESH");
  unsetenv("UCX_NET_DEVICES");
}

}  // namespace
}  // namespace kvf
