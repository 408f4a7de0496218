#include "transfer/agent/port/port.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <functional>
#include <optional>

#include "transfer/agent/port/backend_callers.h"
#include "transfer/backends/introduction.h"

namespace kvf {
namespace {

using Pass = std::unique_ptr<Strangers::Pass>;

bool HasEnded(const UniqueFd& socket) {
  pollfd watched = {.fd = socket.get(), .events = POLLRDHUP};
  return poll(&watched, 1, 0) == 1;
}

struct Visitor {
  Visitor(Strangers& strangers, const std::string& host, Time now = {}) {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    near.Reset(ends[0]);
    far.Reset(ends[1]);
    pass = strangers.Admit(near.get(), host, now);
  }

  UniqueFd near;
  UniqueFd far;
  Pass pass;
};

TEST(Strangers, AFloodPushesOutOnlyItsOwn) {
  Strangers strangers(4);
  const Visitor honest(strangers, "honest");
  std::vector<Visitor> flood;
  flood.reserve(20);
  for (int i = 0; i < 20; ++i) flood.emplace_back(strangers, "flood");
  EXPECT_FALSE(HasEnded(honest.far));
  for (int i = 0; i < 20; ++i) EXPECT_EQ(HasEnded(flood[i].far), i < 17) << i;
  EXPECT_EQ(strangers.size(), 4);
  EXPECT_EQ(strangers.dropped(), 17);
}

TEST(Strangers, GoWhenTheirTimeIsUpUnlessTheyHaveProved) {
  Strangers strangers(4);
  const Visitor slow(strangers, "a"),
      later(strangers, "a", Time(std::chrono::seconds(1)));
  Visitor proved(strangers, "a");
  proved.pass = nullptr;
  strangers.DropOverdue(Time(Strangers::kPatience));
  EXPECT_TRUE(HasEnded(slow.far));
  EXPECT_FALSE(HasEnded(later.far) || HasEnded(proved.far));
}

class PortTest : public testing::Test {
 protected:
  bool Until(const std::function<bool()>& done) {
    const Time deadline = Clock::now() + std::chrono::seconds(20);
    pollfd watched = {.fd = port_->wait_fd(), .events = POLLIN};
    while (!done() && Clock::now() < deadline) {
      if (poll(&watched, 1, 1) == 1) port_->Poll();
    }
    return done();
  }

  UniqueFd Call(std::string_view words) {
    const RawAddress to = RawAddress::From(port_->address()).value();
    UniqueFd socket(::socket(AF_INET, SOCK_STREAM, 0));
    EXPECT_EQ(connect(socket.get(), to.get(), to.size), 0);
    send(socket.get(), words.data(), words.size(), MSG_NOSIGNAL);
    return socket;
  }

  // Returns the answer that `secret` gives, or sends `recorded` instead.
  std::string Introduce(const UniqueFd& socket, const char* secret,
                        std::optional<std::string> recorded = {}) {
    std::string heard(10 + introduction::kChallengeBytes, '\0');
    EXPECT_TRUE(Until([&] {
      return recv(socket.get(), heard.data(), heard.size(),
                  MSG_PEEK | MSG_DONTWAIT) == std::ssize(heard);
    }));
    const std::string who(introduction::kIntroductionBytes, 'w');
    std::string answer = recorded.value_or(
        who + Authenticator(secret).Signature(
                  introduction::Statement(heard.substr(10), who),
                  Authenticator::Purpose::kPort));
    send(socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
    return answer;
  }

  std::unique_ptr<Port> port_ =
      Port::Open({"127.0.0.1"}, Authenticator("right")).value();
  std::vector<UniqueFd> admitted_;
  BackendCallers callers_{*port_,
                          [this](UniqueFd& socket, std::string_view) {
                            admitted_.push_back(std::move(socket));
                          },
                          [this] { admitted_.clear(); }};
};

TEST_F(PortTest, AdmitsOnlyAFreshProofOfTheSecret) {
  const UniqueFd right = Call(introduction::kOpening);
  const std::string recorded = Introduce(right, "right");
  ASSERT_TRUE(Until([&] { return admitted_.size() == 1; }));
  const UniqueFd wrong = Call(introduction::kOpening),
                 none = Call(introduction::kOpening),
                 replay = Call(introduction::kOpening),
                 http = Call("GET / HTTP/1.1\r\n\r\n");
  Introduce(wrong, "wrong");
  Introduce(none, "");
  Introduce(replay, "", recorded);
  for (const UniqueFd* socket : {&wrong, &none, &replay, &http})
    EXPECT_TRUE(Until([&] { return HasEnded(*socket); }));
  EXPECT_EQ(admitted_.size(), 1);
  EXPECT_EQ(port_->strangers().dropped(), 4);
}

TEST_F(PortTest, DoesNotCountOneThatOnlyLooksWhetherItIsOpen) {
  UniqueFd look = Call("");
  ASSERT_TRUE(Until([&] { return port_->strangers().size() == 1; }));
  look.Reset();
  ASSERT_TRUE(Until([&] { return port_->strangers().size() == 0; }));
  EXPECT_EQ(port_->strangers().dropped(), 0);
}

TEST_F(PortTest, WakesToDropOneThatNeverAnswers) {
  const UniqueFd silent = Call(introduction::kOpening);
  EXPECT_TRUE(Until([&] { return HasEnded(silent); }));
}

}  // namespace
}  // namespace kvf
