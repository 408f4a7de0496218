// Ranks that are opened in a child which was forked without `exec`.
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

std::string OpenAndMove(const kvferry::Options& options) try {
  LocalRank sender(PlainCache(), options, 1),
      receiver(PlainCache(), options, 2);
  Request request = PlainRequest("forked", 0, 8);
  request.timeout = 5 * kPromptly;
  sender.oracle.Fill(request);
  const kvferry::Op send = sender.Send(request);
  const kvferry::Result received =
      Outcome(receiver.Receive(request, {sender.transceiver.Address()}));
  if (!received.ok()) return "failed: " + received.message;
  return "moved" + receiver.oracle.Difference(request);
} catch (const kvferry::Error& error) {
  return std::string(kvf_code_name(error.code())) + ": " + error.what();
}

// Forks `parent`, and returns what OpenAndMove says in its child.
std::string InForkOf(Process& parent, const kvferry::Options& options) {
  return parent.Run(
      [](const kvferry::Options& given) -> std::string {
        std::array<int, 2> ends{};
        if (pipe(ends.data()) != 0) return "no pipe";
        const pid_t child = fork();
        if (child == 0) {
          const std::string said = OpenAndMove(given);
          _exit(write(ends[1], said.data(), said.size()) < 0 ? 1 : 0);
        }
        close(ends[1]);
        std::string said(4096, '\0');
        said.resize(read(ends[0], said.data(), said.size()));
        close(ends[0]);
        waitpid(child, nullptr, 0);
        return said;
      },
      options);
}

class ForkedChild : public FaultTest {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "a sanitizer's locks do not survive a fork";
  }
};
KVF_FOR_EACH_BACKEND(ForkedChild);

TEST_P(ForkedChild, OfAnOpenRankWorksOrIsRefusedByName) {
  Rank parent(PlainCache(), Patient()), other(PlainCache(), Patient());
  ASSERT_TRUE(Moves(parent, other, PlainRequest("before", 0, 8)));
  const std::string said = InForkOf(parent.process(), Patient());
  if (GetParam() == "ucx") {
    EXPECT_TRUE(said.starts_with("UNSUPPORTED")) << said;
    EXPECT_NE(said.find("fork"), std::string::npos) << said;
  } else {
    EXPECT_EQ(said, "moved");
  }
  EXPECT_EQ(InForkOf(parent.process(), {{"backend", "auto"}}), "moved");

  Rank later(PlainCache(), Patient());
  EXPECT_TRUE(Moves(parent, other, PlainRequest("after", 0, 8)));
  EXPECT_TRUE(Moves(later, parent, PlainRequest("new", 0, 8)));
}

TEST_P(ForkedChild, OfAClosedRankWorks) {
  Rank parent(PlainCache(), Patient()), other(PlainCache(), Patient());
  ASSERT_TRUE(Moves(parent, other, PlainRequest("before", 0, 8)));
  parent.Close();
  EXPECT_EQ(InForkOf(parent.process(), Patient()), "moved");
}

}  // namespace
}  // namespace kvf::test
