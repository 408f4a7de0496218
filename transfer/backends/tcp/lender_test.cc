#include "transfer/backends/tcp/lender.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <csignal>

namespace kvf::tcp {
namespace {

struct Connection {
  Connection() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
    near.Reset(ends[0]);
    far.Reset(ends[1]);
  }
  std::string Read() const {
    std::string bytes(8 << 20, '\0');
    bytes.resize(
        std::max<ssize_t>(recv(far.get(), bytes.data(), bytes.size(), 0), 0));
    return bytes;
  }

  UniqueFd near, far;
};

class LenderTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!lender_.usable()) GTEST_SKIP() << "vmsplice is not allowed here";
  }
  ssize_t Send(const Connection& connection, const std::string& bytes) {
    return lender_.Send(connection.near.get(), std::as_bytes(std::span(bytes)));
  }

  Lender lender_;
};

TEST_F(LenderTest, WhatAFullSocketRefusesDoesNotReachTheNext) {
  const Connection full, next;
  const std::string flood(8 << 20, 'a'), word = "b";
  const ssize_t sent = Send(full, flood);
  ASSERT_GT(sent, 0);
  ASSERT_LT(sent, flood.size());
  EXPECT_EQ(Send(full, flood), -1);
  EXPECT_EQ(errno, EAGAIN);
  EXPECT_EQ(Send(next, word), 1);
  EXPECT_EQ(next.Read(), word);
  EXPECT_EQ(full.Read(), flood.substr(0, sent));
}

TEST_F(LenderTest, SignalsFailNoSend) {
  const struct sigaction without_restart = {{[](int) {}}};
  const Connection connection;
  for (const int number : {SIGALRM, SIGPROF}) {
    ASSERT_EQ(sigaction(number, &without_restart, nullptr), 0);
    sigevent event = {.sigev_signo = number, .sigev_notify = SIGEV_SIGNAL};
    timer_t timer = nullptr;
    ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    const itimerspec often = {{0, 100'000}, {0, 100'000}};
    timer_settime(timer, 0, &often, nullptr);
    int failures = 0;
    for (int i = 0; i < 20'000; ++i) {
      failures += Send(connection, "b") == 1 && lender_.usable() ? 0 : 1;
      char byte = 0;
      recv(connection.far.get(), &byte, 1, 0);
    }
    timer_delete(timer);
    EXPECT_EQ(failures, 0) << number;
  }
}

TEST_F(LenderTest, AClosedSocketRaisesNoSignal) {
  ASSERT_NE(signal(SIGPIPE, SIG_DFL), SIG_ERR);
  Connection closed;
  closed.far.Reset();
  EXPECT_EQ(Send(closed, "bytes"), -1);
  EXPECT_EQ(errno, EPIPE);
}

}  // namespace
}  // namespace kvf::tcp
