#include <sys/socket.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <string>

#include "cli/doctor/machine.h"
#include "cli/doctor/port.h"
#include "cli/process/tcp.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "cli/testing/test_command.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kvferry.hpp"
#include "zmq.hpp"

namespace kvf::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

// The checks are JSON objects, whose keys are sorted.
auto HasCheck(const std::string& check, const std::string& detail,
              const std::string& status = "ok") {
  return ContainsRegex(Cat(R"("check":")", check, R"(","detail":"[^"]*)",
                           detail, R"([^"]*","remedy":")",
                           status == "ok" ? "" : "[^\"]+", R"(","status":")",
                           status));
}

class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

kvferry::Transceiver Rank(const kvferry::Options& options) {
  static uint16_t elements[64];
  const int64_t extents[] = {2, 4, 8};
  const kvf_tensor tensor{sizeof tensor,     elements, 0,
                          "block token dim", 3,        extents};
  const kvf_group group{sizeof group, nullptr, "float16", 2, &tensor, 1};
  return kvferry::Transceiver({sizeof(kvf_cache), &group, 1}, options);
}

std::string Verdict(const std::string& arguments) {
  TestCommand run("doctor --peer " + arguments);
  const std::string verdict = run.Text("verdict");
  EXPECT_EQ(run.Status(), verdict == "ok" ? 0 : 1);
  EXPECT_THAT(run.Text("checks"),
              HasCheck("peer", "", verdict == "ok" ? "ok" : "fault"));
  const std::string step = run.Text("failed_step");
  return step.empty() ? verdict : Cat(verdict, " at ", step);
}

// Of a server that treats its one caller so.
PortFinding Examine(const std::function<void(const Descriptor&)>& serve,
                    double patience = 5) {
  const Descriptor listener = BindTcp("127.0.0.1:0");
  EXPECT_EQ(listen(listener.get(), 1), 0);
  const auto server =
      std::async(std::launch::async, [&] { serve(AcceptTcp(listener)); });
  return ExaminePort(LocalAddress(listener), patience);
}

void Say(const Descriptor& socket, std::string_view text) {
  send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

// Returns whether the caller is still there.
bool Listen(const Descriptor& socket) {
  char request[1024];
  return recv(socket.get(), request, sizeof request, 0) > 0;
}

TEST(Doctor, TestsEachBackendAndNamesWhatItUses) {
  // As on a host where a rank is running with the same variables.
  const kvferry::Transceiver running = Rank({{"backend", "shm"}});
  const Variable listen("KVFERRY_LISTEN", running.Address());
  const Variable metrics("KVFERRY_METRICS_LISTEN", running.Address());
  const Variable trace("KVFERRY_TRACE", TestPath("theirs.json"));
  TestCommand run("doctor");
  const std::string checks = run.Text("checks");
  EXPECT_FALSE(std::filesystem::exists(TestPath("theirs.json")));
  for (const std::string& backend : kvferry::BackendNames()) {
    EXPECT_THAT(checks, HasCheck("plugin " + backend, "libkvferry_" + backend));
    EXPECT_THAT(checks, HasCheck("self-test " + backend,
                                 "12,288,000 bytes[^\"]*over " + backend));
  }
  for (const char* library : {"kvferry", "UCX", "libfabric", "ZeroMQ"})
    EXPECT_THAT(checks, HasCheck(library, "[0-9]\\.[0-9]+[^\"]*lib"));
  EXPECT_THAT(checks, AllOf(HasCheck("NIC lo", "127.0.0.1"), HasSubstr("GPU"),
                            HasSubstr("RDMA"), HasSubstr("locked memory")));
  EXPECT_EQ(run.Status(),
            checks.find("\"fault\"") == std::string::npos ? 0 : 1);
}

TEST(Doctor, ABrokenPluginIsAFaultIfItIsAskedForOrIsTheLast) {
  const Variable path("KVFERRY_PLUGIN_PATH", TestPath("plugins"));
  std::filesystem::create_directory(TestPath("plugins"));
  WriteTestFile("plugins/libkvferry_ucx.so", "not a library");
  TestCommand asked("doctor --backend ucx");
  EXPECT_EQ(asked.Status(), 1);
  EXPECT_THAT(asked.Text("checks"),
              HasCheck("plugin ucx", "cannot load", "fault"));

  for (const std::string& backend : kvferry::BackendNames()) {
    if (backend != "shm")
      WriteTestFile(Cat("plugins/libkvferry_", backend, ".so"),
                    "not a library");
  }
  EXPECT_THAT(
      TestCommand("doctor").Text("checks"),
      AllOf(HasCheck("plugin ucx", "cannot load", "warning"),
            HasCheck("self-test shm", ""), Not(HasSubstr("backend auto"))));

  WriteTestFile("plugins/libkvferry_shm.so", "not a library");
  TestCommand none("doctor");
  EXPECT_EQ(none.Status(), 1);
  EXPECT_THAT(none.Text("checks"), HasCheck("backend auto", "", "fault"));
}

TEST(Doctor, TestsABackendThatWasAddedToAPluginFolder) {
  const std::string shm =
      kvferry::Backends(KVF_BACKENDS_NO_LOAD).at(0).plugin_path;
  const Variable path("KVFERRY_PLUGIN_PATH", TestPath("added"));
  std::filesystem::create_directory(TestPath("added"));
  std::filesystem::copy_file(shm, TestPath("added/libkvferry_by_wing.so"));
  WriteTestFile("added/libkvferry_by_wing.backend",
                "summary = Pigeons\npreference = 1\n"
                "reaches_other_hosts = false\ncan_use_rdma = false");
  EXPECT_THAT(TestCommand("doctor --backend By_Wing").Text("checks"),
              HasCheck("self-test by_wing", "over by_wing"));
}

TEST(Doctor, AGpuThatIsNotThereFailsTheSelfTest) {
  TestCommand run("doctor --backend shm --cuda-device 1000");
  EXPECT_EQ(run.Status(), 1);
  EXPECT_THAT(run.Text("errors"), ContainsRegex("GPU|cuda"));
}

TEST(Doctor, BadUsageIsNotADiagnosis) {
  for (const char* flags :
       {"-o chunk_sise=1M", "--backend ucz", "--peer nonsense"})
    EXPECT_EQ(TestCommand(Cat("doctor ", flags)).Status(), 2) << flags;
}

TEST(DoctorOfAPeer, TellsTheFaultsApart) {
  kvferry::Transceiver peer = Rank({{"backend", "ucx"}, {"secret", "one"}});
  const std::string address = peer.Address();
  EXPECT_EQ(Verdict(address + " -o secret=one"), "ok");
  EXPECT_EQ(Verdict(address + " -o secret=another"), "wrong secret at secret");
  EXPECT_EQ(Verdict(address), "wrong secret at secret");
  EXPECT_EQ(Verdict(address + " -o secret=one --backend shm"),
            "no common backend at backend");
  EXPECT_EQ(Verdict(address + " --backend shm -o require_rdma=on"),
            "failed at start");
  peer.Close();
  EXPECT_EQ(Verdict(address + " -o secret=one -o peer_timeout=0.2s"),
            "unreachable at connect");
}

TEST(DoctorOfAPeer, ShowsEachStepThatPassed) {
  const kvferry::Transceiver peer = Rank({{"backend", "shm"}});
  EXPECT_THAT(
      TestCommand("doctor --backend shm --peer " + peer.Address())
          .Text("checks"),
      AllOf(HasCheck("resolve", peer.Address()),
            HasCheck("connect", peer.Address()), HasCheck("answer", "rank"),
            HasCheck("secret", "neither"), HasCheck("backend", "shm")));
}

TEST(DoctorOfAPeer, KnowsAMetricsPort) {
  const std::string metrics = LocalAddress(BindTcp("127.0.0.1:0"));
  const kvferry::Transceiver peer =
      Rank({{"backend", "shm"}, {"metrics_listen", metrics}});
  TestCommand run("doctor --peer " + metrics);
  EXPECT_EQ(run.Text("failed_step"), "answer");
  EXPECT_THAT(run.Text("checks"),
              AllOf(HasCheck("connect", metrics),
                    HasCheck("peer", "metrics port", "fault"),
                    Not(HasSubstr("firewall"))));
}

TEST(DoctorOfAPeer, KnowsAZeroMqServerThatIsNoRank) {
  zmq::context_t context;
  zmq::socket_t other(context, zmq::socket_type::router);
  other.bind("tcp://127.0.0.1:0");
  EXPECT_EQ(
      Verdict(other.get(zmq::sockopt::last_endpoint).substr(sizeof "tcp:/") +
              " --backend shm -o peer_timeout=0.2s"),
      "unreachable at answer");
}

TEST(Port, TellsServersApart) {
  EXPECT_THAT(Examine([](const Descriptor&) {}).detail, HasSubstr("hangs up"));
  // A proxy may first try its own connection.
  EXPECT_THAT(Examine(Listen).detail, HasSubstr("hangs up"));
  EXPECT_THAT(Examine([](const Descriptor& socket) {
                Say(socket, "SSH-2.0-\x1b[31m\r\n");
              }).detail,
              HasSubstr("another kind of server, not a rank: it says "
                        "'SSH-2.0-?[31m'"));
  EXPECT_THAT(Examine([](const Descriptor& socket) {
                Listen(socket);
                Say(socket, "HTTP/1.1 404 Not Found\r\n\r\n");
              }).detail,
              HasSubstr("HTTP server, not a rank: it says 'HTTP/1.1 404"));
  const auto mute = [](const Descriptor& socket) {
    while (Listen(socket)) continue;
  };
  EXPECT_THAT(Examine(mute, 0.2).detail, HasSubstr("says nothing"));
}

TEST(Port, KnowsARankThatGreetsLateAndInPieces) {
  EXPECT_EQ(Examine([](const Descriptor& socket) {
              Listen(socket);
              Say(socket, "\xFF");
              AwaitInput({}, 0.05);
              Say(socket, std::string(8, '\0') + "\x7F");
            }).kind,
            PortFinding::kRank);
}

TEST(DoctorOfAPeer, KnowsALaterMajorVersion) {
  zmq::context_t context;
  zmq::socket_t later(context, zmq::socket_type::router);
  later.set(zmq::sockopt::linger, 0);
  later.set(zmq::sockopt::rcvtimeo, 60'000);
  later.bind("tcp://127.0.0.1:0");
  TestCommand run(
      "doctor -o peer_timeout=60s --backend shm --peer " +
      later.get(zmq::sockopt::last_endpoint).substr(sizeof "tcp:/"));
  zmq::message_t route;
  ASSERT_TRUE(later.recv(route));
  later.send(route, zmq::send_flags::sndmore);
  // An envelope with only its first field, the version.
  later.send(zmq::str_buffer("\x08\x2a"));
  EXPECT_EQ(run.Text("verdict"), "wrong version");
  EXPECT_THAT(run.Text("errors"),
              AllOf(HasSubstr("version 42"), HasSubstr("version 1")));
}

TEST(Machine, RdmaNeedsAPortThatIsUpAndItsDevice) {
  const auto check = [] {
    return CheckRdma(FindRdmaPorts(TestPath("sys")), TestPath("dev"));
  };
  EXPECT_EQ(check().at(0).status, Finding::kWarning);

  for (const auto& [port, state] :
       {std::pair("1", "4: ACTIVE"), {"2", "1: DOWN"}}) {
    const std::string folder = Cat("sys/class/infiniband/mlx5_0/ports/", port);
    std::filesystem::create_directories(TestPath(folder));
    WriteTestFile(folder + "/state", Cat(state, "\n"));
    WriteTestFile(folder + "/link_layer", "InfiniBand\n");
    WriteTestFile(folder + "/rate", "400 Gb/sec (4X NDR)\n");
  }
  const Findings findings = check();
  ASSERT_EQ(findings.size(), 3);
  EXPECT_EQ(findings[0].check, "RDMA mlx5_0:1");
  EXPECT_EQ(findings[0].detail,
            "ACTIVE, InfiniBand, 400 Gb/sec (4X NDR); skipped, as it cannot be "
            "opened");
  EXPECT_EQ(findings[1].status, Finding::kWarning);
  EXPECT_EQ(findings[2].status, Finding::kFault);

  std::filesystem::create_directories(
      TestPath("sys/class/infiniband_verbs/uverbs0"));
  WriteTestFile("sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_0\n");
  std::filesystem::create_directories(TestPath("dev/infiniband"));
  WriteTestFile("dev/infiniband/uverbs0", "");
  EXPECT_EQ(check().size(), 2);
  EXPECT_EQ(check()[0].status, Finding::kOk);
}

TEST(Machine, TcpIsAFallbackOnlyBesideAPortThatIsUp) {
  const std::vector<std::string> transports = {"shm", "ucx/rc_mlx5", "ofi/tcp"};
  EXPECT_TRUE(CheckFallback({{"mlx5_0:1", false}}, transports).empty());
  const Findings findings = CheckFallback({{"mlx5_0:1", true}}, transports);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].detail, HasSubstr("ofi/tcp"));
}

TEST(Machine, TheTcpBackendIsAFallbackOnlyIfNoLibraryWorks) {
  const std::vector<RdmaPort> ports = {{"mlx5_0:1", true}};
  EXPECT_TRUE(CheckFallback(ports, {"shm", "tcp", "ucx/rc_mlx5"}).empty());
  EXPECT_TRUE(CheckFallback({}, {"shm", "tcp"}).empty());
  const Findings findings = CheckFallback(ports, {"shm", "tcp"});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].detail, HasSubstr("only the tcp backend"));
}

TEST(Machine, TooLittleLockedMemoryIsAFaultOnlyWithRdma) {
  EXPECT_EQ(CheckLockedMemory(kGiB, kGiB, true).status, Finding::kOk);
  EXPECT_EQ(CheckLockedMemory(kMiB, kGiB, false).status, Finding::kWarning);
  const Finding fault = CheckLockedMemory(kMiB, kGiB, true);
  EXPECT_EQ(fault.status, Finding::kFault);
  EXPECT_THAT(fault.remedy, HasSubstr("ulimit -l"));
}

}  // namespace
}  // namespace kvf::cli
