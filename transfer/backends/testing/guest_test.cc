// What a backend does to its host: signals, environment, listening sockets.

#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "transfer/backends/loader.h"
#include "transfer/backends/socket_address.h"
#include "transfer/backends/testing/fixture.h"

namespace kvf::testing {
namespace {

std::vector<SocketAddress> ListeningSockets() {
  std::vector<SocketAddress> found;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    int listening = 0;
    socklen_t size = sizeof listening;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 ||
        listening == 0)
      continue;
    sockaddr_storage bound{};
    size = sizeof bound;
    getsockname(fd, reinterpret_cast<sockaddr*>(&bound), &size);
    if (const auto address = SocketAddress::FromBytes(&bound, size))
      found.push_back(*address);
  }
  return found;
}

std::vector<void (*)(int)> SignalHandlers() {
  std::vector<void (*)(int)> handlers;
  for (int signal = 1; signal < 32; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

std::vector<std::string> Environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable)
    variables.emplace_back(*variable);
  return variables;
}

// From before any plugin is loaded, whichever test loads it.
class Untouched : public ::testing::Environment {
 public:
  void SetUp() override {
    handlers = SignalHandlers(), variables = testing::Environment();
  }

  std::vector<void (*)(int)> handlers;
  std::vector<std::string> variables;
};
const auto* const untouched =
    static_cast<Untouched*>(::testing::AddGlobalTestEnvironment(new Untouched));

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    setenv(name, value, 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { unsetenv(name_); }

 private:
  const char* name_;
};

TEST_P(BackendTest, LeavesSignalHandlersAndEnvironmentAlone) {
  Pair pair(GetParam());
  ASSERT_TRUE(pair.CarriesData(1, 1 << 20));
  EXPECT_EQ(SignalHandlers(), untouched->handlers);
  EXPECT_EQ(Environment(), untouched->variables);
}

TEST(UcxTest, StartsItsThreadsWithSignalsBlocked) {
  const Node node("ucx");
  int others = 0;
  for (const auto& thread :
       std::filesystem::directory_iterator("/proc/self/task")) {
    if (std::stoi(thread.path().filename()) == getpid()) continue;
    ++others;
    std::ifstream status(thread.path() / "status");
    std::string word;
    while (status >> word && word != "SigBlk:") {
    }
    uint64_t blocked = 0;
    status >> std::hex >> blocked;
    EXPECT_NE(blocked & (uint64_t{1} << (SIGTERM - 1)), 0);
  }
  EXPECT_GT(others, 0);
}

TEST_P(NetworkTest, ListensOnlyOnLoopbackWhateverDevicesTheOperatorNames) {
  const ScopedVariable ucx("UCX_NET_DEVICES", "all");
  const ScopedVariable ofi("FI_TCP_IFACE", "absent0");
  Pair pair(GetParam());
  ASSERT_TRUE(pair.CarriesData(1, 1 << 20));
  const std::vector<SocketAddress> sockets = ListeningSockets();
  EXPECT_FALSE(sockets.empty());
  EXPECT_TRUE(std::ranges::all_of(sockets, &SocketAddress::loopback));
}

TEST_P(NetworkTest, WorksOverIpv6) {
  if (!Must(SocketAddress::FromHost("::1")).Interface().ok())
    GTEST_SKIP() << "this host has no IPv6";
  Pair pair(GetParam(), {.host = "::1"});
  EXPECT_TRUE(pair.CarriesData(1, 1 << 20));
  for (const SocketAddress& socket : ListeningSockets())
    EXPECT_TRUE(socket.ipv6() && socket.loopback());

  Node ipv4(GetParam());
  const bool joins_families = ipv4->traits().uses_agents_port;
  EXPECT_EQ(ipv4->Reaches(pair.a->address()), joins_families);
  EXPECT_EQ(pair.a->Reaches(ipv4->address()), joins_families);
}

TEST_P(NetworkTest, WorksOnAnotherLoopbackAddress) {
  Pair pair(GetParam(), {.host = "127.0.0.2"});
  EXPECT_TRUE(pair.CarriesData(1, 1 << 20));
  Node usual(GetParam());
  EXPECT_TRUE(Carries(usual, usual.Connect(pair.a->address()), pair.a));
  EXPECT_TRUE(Carries(pair.a, pair.a.Connect(usual->address()), usual));
}

TEST_P(NetworkTest, RefusesTcpWhenRdmaIsRequired) {
  const absl::Status status =
      OpenBackend(GetParam(), {.require_rdma = true}).status();
  EXPECT_EQ(CodeOf(status), KVF_UNSUPPORTED);
  EXPECT_TRUE(status.message().starts_with("require_rdma")) << status;
}

TEST_P(NetworkTest, RefusesAHostThatIsNoAddress) {
  for (const char* host : {"", "localhost", "0.0.0.0", "::"}) {
    EXPECT_EQ(CodeOf(OpenBackend(GetParam(), {.host = host}).status()),
              KVF_INVALID_ARGUMENT)
        << host;
  }
}

TEST_P(BackendTest, IsDrivenOnAnotherThreadThanItWasOpenedOn) {
  Pair pair(GetParam());
  std::thread([&] { EXPECT_TRUE(pair.CarriesData(1, 1 << 20)); }).join();
}

TEST(LoaderTest, SaysWhereAMissingPluginWasSought) {
  const absl::Status status =
      OpenBackend(BackendDescription{"absent"}, {}).status();
  EXPECT_EQ(CodeOf(status), KVF_UNSUPPORTED);
  EXPECT_TRUE(status.message().starts_with("libkvferry_absent.so is not in "))
      << status;
}

}  // namespace
}  // namespace kvf::testing
