// The plane in a host that profiles itself, or is short of descriptors, and
// with a peer that hangs up.
#include "orchestration/plane/zmq_plane.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <cerrno>
#include <thread>
#include <vector>

#include "transfer/base/time.h"
#include "transfer/base/unique_fd.h"

namespace {
thread_local bool interrupting = false;
thread_local int polls = 0;
}  // namespace

// Takes the place of the C library's poll, for libzmq too.
extern "C" KVF_API int Poll(pollfd* fds, nfds_t count,
                            int milliseconds) asm("poll");
int Poll(pollfd* fds, nfds_t count, int milliseconds) {
  if (interrupting && ++polls % 2 == 1) {
    errno = EINTR;
    return -1;
  }
  const timespec limit = {milliseconds / 1000,
                          milliseconds % 1000 * 1'000'000L};
  return ppoll(fds, count, milliseconds < 0 ? nullptr : &limit, nullptr);
}

namespace kvf {
namespace {

// A plane on a port of its own.
struct Listening {
  explicit Listening(const char* secret = "")
      : port(Port::Open({"127.0.0.1"}, Authenticator(secret)).value()),
        plane(OpenZmqPlane(*port).value()) {}

  bool Poll(Plane::Handler& handler) const {
    const bool called = port->Poll();
    return plane->Poll(handler) || called;
  }

  std::unique_ptr<Port> port;
  std::unique_ptr<Plane> plane;
};

struct Heard final : Plane::Handler {
  void OnCallerMessage(const std::string& from,
                       std::string_view bytes) override {
    route = from;
    messages.emplace_back(bytes);
  }
  void OnDialledMessage(const std::string& /*address*/,
                        std::string_view bytes) override {
    messages.emplace_back(bytes);
  }
  void OnDisconnected(const std::string& /*address*/,
                      const absl::Status& cause) override {
    ++breaks;
    refusal.Update(cause);
  }

  std::string route;
  std::vector<std::string> messages;
  int breaks = 0;
  absl::Status refusal;
};

class InterruptedPlaneTest : public testing::TestWithParam<const char*> {
 protected:
  InterruptedPlaneTest() { interrupting = true; }
  ~InterruptedPlaneTest() override { interrupting = false; }
};

TEST_P(InterruptedPlaneTest, LosesNoMessageAndShiftsNoFrame) {
  const Listening opened(GetParam());
  Plane& plane = *opened.plane;
  const std::string address = opened.port->address().ToString();
  ASSERT_EQ(plane.Dial(address), absl::OkStatus());

  Heard heard;
  std::vector<std::string> sent;
  // ZeroMQ also looks at its mailbox at every hundredth frame.
  for (int i = 0; i < 300; ++i) {
    sent.push_back(std::to_string(i));
    i % 2 == 0 ? plane.SendToDialled(address, sent.back())
               : plane.SendToCaller(heard.route, sent.back());
    const Time deadline = Clock::now() + std::chrono::seconds(20);
    while (heard.messages.size() < sent.size() && Clock::now() < deadline) {
      if (!opened.Poll(heard))
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    ASSERT_EQ(heard.messages, sent);
  }
  EXPECT_EQ(heard.breaks, 0);
  EXPECT_GT(polls, 300) << "libzmq was not interrupted";
}

INSTANTIATE_TEST_SUITE_P(Secret, InterruptedPlaneTest,
                         testing::Values("", "set"));

// What a plane with no secret makes of a server that sends `greeting`, and
// hangs up on whoever speaks.
Heard DialOneThatHangsUp(std::string_view greeting) {
  const UniqueFd listener(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  sockaddr_in local = {.sin_family = AF_INET,
                       .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof local;
  auto* name = reinterpret_cast<sockaddr*>(&local);
  EXPECT_TRUE(bind(listener.get(), name, size) == 0 &&
              listen(listener.get(), 8) == 0 &&
              getsockname(listener.get(), name, &size) == 0);
  const Listening opened;
  Plane* plane = opened.plane.get();
  EXPECT_EQ(
      plane->Dial(HostPort{"127.0.0.1", ntohs(local.sin_port)}.ToString()),
      absl::OkStatus());

  Heard heard;
  std::vector<UniqueFd> callers;
  const Time deadline = Clock::now() + std::chrono::seconds(20);
  while (heard.refusal.ok() && heard.breaks < 40 && Clock::now() < deadline) {
    if (UniqueFd caller(accept(listener.get(), nullptr, nullptr));
        caller.valid()) {
      send(caller.get(), greeting.data(), greeting.size(), MSG_NOSIGNAL);
      callers.push_back(std::move(caller));
    }
    std::erase_if(callers, [](const UniqueFd& caller) {
      char byte = 0;
      return recv(caller.get(), &byte, 1, MSG_DONTWAIT) >= 0;
    });
    plane->Poll(heard);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return heard;
}

TEST(HangUpTest, IsARefusalIfZeroMqKeepsDoingIt) {
  const Heard heard = DialOneThatHangsUp({"\xff\0\0\0\0\0\0\0\1\x7f", 10});
  EXPECT_EQ(CodeOf(heard.refusal), KVF_UNAUTHENTICATED);
}

TEST(HangUpTest, IsNoRefusalFromAProxyWithNoServer) {
  const Heard heard = DialOneThatHangsUp("");
  EXPECT_GE(heard.breaks, 40);
  EXPECT_EQ(heard.refusal, absl::OkStatus());
}

class FewDescriptorsTest : public testing::Test {
#ifdef __SANITIZE_ADDRESS__
  void SetUp() override { GTEST_SKIP() << "UBSan's type checks open pipes"; }
#endif
};

TEST_F(FewDescriptorsTest, OpeningFailsWhereverTheyRunOut) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  int refusals = 0;
  for (rlimit low = {0, usual.rlim_max};; ++low.rlim_cur, ++refusals) {
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
    const auto port = Port::Open({"127.0.0.1"}, Authenticator());
    const absl::Status status =
        port.ok() ? OpenZmqPlane(**port).status() : port.status();
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    if (status.ok()) break;
    ASSERT_EQ(CodeOf(status), KVF_RESOURCE_EXHAUSTED) << status;
  }
  EXPECT_GT(refusals, 8);
}

TEST_F(FewDescriptorsTest, DiallingFailsWhereverTheyRunOut) {
  const Listening opened;
  const std::string address = opened.port->address().ToString();
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  int refusals = 0;
  // At 0, the poll of a single descriptor is invalid too.
  for (rlimit low = {1, usual.rlim_max};; ++low.rlim_cur, ++refusals) {
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
    const absl::Status status = opened.plane->Dial(address);
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    if (status.ok()) break;
    ASSERT_EQ(CodeOf(status), KVF_RESOURCE_EXHAUSTED) << status;
  }
  EXPECT_GT(refusals, 2);
}

}  // namespace
}  // namespace kvf
