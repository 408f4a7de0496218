#include "transfer/agent/telemetry/metrics_server.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <future>

namespace kvf {
namespace {

class FakeLoop final : public MetricsServer::Source {
 public:
  absl::Status failure() const override {
    return failed ? Error(KVF_INTERNAL, "it broke") : absl::OkStatus();
  }
  bool draining() const override { return drains; }
  absl::Status AskLoop(
      std::function<void(MetricsServer::Snapshot)> then) override {
    ++questions;
    Task answer = [then] { then([] { return "figures"; }); };
    stuck ? held.set_value(std::move(answer)) : answer();
    return absl::OkStatus();
  }

  using Task = std::function<void()>;
  std::atomic<bool> failed = false;
  std::atomic<bool> drains = false;
  std::atomic<bool> stuck = false;
  std::atomic<int> questions = 0;
  std::promise<Task> held;
};

class MetricsServerTest : public testing::Test {
 protected:
  MetricsServerTest() { server_->Start(loop_); }

  UniqueFd Request(std::string_view path) const {
    UniqueFd client(socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address{
        AF_INET, htons(server_->port()), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&address),
                      sizeof address),
              0);
    const std::string request = absl::StrCat("GET ", path, " HTTP/1.1\r\n\r\n");
    EXPECT_GT(send(client.get(), request.data(), request.size(), 0), 0);
    return client;
  }
  // The status and the body.
  static std::string Read(const UniqueFd& client) {
    std::array<char, 1024> bytes{};
    recv(client.get(), bytes.data(), bytes.size() - 1, MSG_WAITALL);
    const std::string text = bytes.data();
    return text.substr(9, 4) + text.substr(text.find("\r\n\r\n") + 4);
  }
  std::string Get(std::string_view path) const { return Read(Request(path)); }

  FakeLoop loop_;
  std::unique_ptr<MetricsServer> server_ =
      MetricsServer::Open("127.0.0.1:21000-21999").value();
};

TEST_F(MetricsServerTest, ADrainingRankIsLiveButNotReady) {
  EXPECT_EQ(Get("/readyz?verbose"), "200 ready\n");
  loop_.drains = true;
  EXPECT_EQ(Get("/readyz"), "503 draining\n");
  EXPECT_EQ(Get("/livez"), "200 live\n");
  EXPECT_EQ(Get("/metrics"), "200 figures");
  EXPECT_TRUE(Get("/readyzz").starts_with("404"));
}

TEST_F(MetricsServerTest, AFailedLoopIsNeitherAndSaysWhy) {
  loop_.failed = true;
  for (const char* path : {"/readyz", "/livez", "/metrics"})
    EXPECT_EQ(Get(path), "503 it broke\n");
}

TEST_F(MetricsServerTest, ProbesAnswerBesideAScrapeThatWaitsForAStuckLoop) {
  loop_.stuck = true;
  const UniqueFd scrape = Request("/metrics");
  const FakeLoop::Task answer = loop_.held.get_future().get();
  EXPECT_EQ(Get("/readyz"), "200 ready\n");
  EXPECT_EQ(Get("/livez"), "503 the loop did not answer within 2s\n");
  EXPECT_EQ(loop_.questions, 1);

  loop_.stuck = false;
  answer();
  EXPECT_EQ(Read(scrape), "200 figures");
  EXPECT_EQ(Get("/livez"), "200 live\n");
}

TEST_F(MetricsServerTest, StopsWithoutWaitingForTheLoop) {
  loop_.stuck = true;
  const UniqueFd scrape = Request("/metrics");
  const FakeLoop::Task answer = loop_.held.get_future().get();
  server_ = nullptr;
  answer();
  char byte = 0;
  EXPECT_EQ(recv(scrape.get(), &byte, 1, 0), 0);
}

}  // namespace
}  // namespace kvf
