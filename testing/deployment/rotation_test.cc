// The secret changes under running ranks.
#include <filesystem>
#include <fstream>

#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

namespace fs = std::filesystem;

// A secret file that is replaced as an editor, a deploy tool or the kubelet
// does.
class Mount {
 public:
  enum class Manner : uint8_t { kInPlace, kRename, kLinkSwap };

  explicit Mount(Manner manner) : manner_(manner) {
    fs::create_directories(folder_);
    if (manner == Manner::kLinkSwap)
      fs::create_symlink("..data/secrets", path());
    Put("old\n");
  }
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount() { fs::remove_all(folder_); }

  std::string path() const { return folder_ / "secrets"; }

  void Put(const std::string& text) {
    const fs::path version = folder_ / std::to_string(++versions_);
    fs::create_directory(version);
    std::ofstream(manner_ == Manner::kInPlace ? fs::path(path())
                                              : version / "secrets")
        << text;
    if (manner_ == Manner::kRename) fs::rename(version / "secrets", path());
    if (manner_ != Manner::kLinkSwap) return;
    fs::create_directory_symlink(version, folder_ / "..next");
    fs::rename(folder_ / "..next", folder_ / "..data");
  }

 private:
  const Manner manner_;
  const fs::path folder_ = ::testing::TempDir() + "/mount-" +
                           std::to_string(getpid()) + "-" +
                           std::to_string(FreshSeed());
  int versions_ = 0;
};

class Rotation : public FaultTest {
 protected:
  static kvferry::Options From(const Mount& mount) {
    return Patient({{"secret_file", mount.path()}});
  }
};
INSTANTIATE_TEST_SUITE_P(, Rotation, ::testing::Values("shm", "tcp"));

TEST_P(Rotation, InThreeStepsFailsNothingAndRetiresTheOldSecret) {
  Mount one_mount(Mount::Manner::kLinkSwap),
      other_mount(Mount::Manner::kRename);
  Rank one(PlainCache(), From(one_mount)),
      other(PlainCache(), From(other_mount));
  Rank stale(PlainCache(), Patient({{"secret", "old"}}));
  const Stream throughout =
      Stream::Flood(one, other, PlainRequest("throughout", 32, 8));
  int requests = 0;
  const auto next = [&] {
    return PlainRequest(std::to_string(++requests), 0, 4);
  };
  for (const std::string secrets : {"old\r\nnew\r\n", "new\nold\n", "new"}) {
    SCOPED_TRACE(secrets);
    for (const auto& [mount, rank] :
         {std::pair(&one_mount, &one), std::pair(&other_mount, &other)}) {
      const uint64_t changes = rank->Stats().secret_changes;
      mount->Put(secrets);
      ASSERT_TRUE(Eventually([&] {
        const bool changed = rank->Stats().secret_changes > changes;
        EXPECT_TRUE(Moves(one, other, next()));
        EXPECT_TRUE(Moves(other, one, next()));
        return changed || HasFailure();
      }));
    }
    if (secrets == "old\r\nnew\r\n") {
      Rank newcomer(PlainCache(), Patient({{"secret", "old"}}));
      EXPECT_TRUE(Moves(one, newcomer, next()));
      EXPECT_TRUE(Moves(one, stale, next()));
    }
  }
  throughout.Finish();
  EXPECT_TRUE(Arrives(throughout.receive, other, throughout.request));
  EXPECT_EQ(one.Stats().messages_refused + other.Stats().messages_refused, 0U);

  const Request request = next();
  one.Offer(request);
  Rank intruder(PlainCache(), Patient({{"secret", "old"}})),
      fresh(PlainCache(), Patient({{"secret", "new"}}));
  for (Rank* rank : {&stale, &intruder})
    EXPECT_TRUE(
        Fails(rank->Receive(request, one), KVF_UNAUTHENTICATED, {"secret"}));
  EXPECT_TRUE(Arrives(fresh.Receive(request, one), fresh, request));
}

TEST_P(Rotation, AWaitingReceiveStillHearsOfACancel) {
  Mount senders(Mount::Manner::kRename), receivers(Mount::Manner::kRename);
  senders.Put("old\nnew");
  Rank sender(PlainCache(), From(senders)),
      receiver(PlainCache(), From(receivers));
  const Request request = PlainRequest("waiting", 0, 4);
  const Op receive = receiver.Receive(request, sender);
  ASSERT_TRUE(
      Eventually([&] { return sender.Stats().orphaned_requests == 1; }));
  receivers.Put("new\nold");
  ASSERT_TRUE(Eventually([&] { return receiver.Stats().secret_changes == 1; }));
  sender.Cancel(request.id);
  EXPECT_TRUE(Fails(receive, KVF_CANCELLED));
}

TEST_P(Rotation, ARetiredSecretKeepsNoConnection) {
  if (GetParam() != "tcp") GTEST_SKIP() << "only tcp proves it at the port";
  Mount mount(Mount::Manner::kRename);
  Agent receiver(kMiB, From(mount)), sender(kMiB, Patient({{"secret", "old"}}));
  ASSERT_TRUE(Lands(sender, receiver, {Span(0, kKiB), Span(0, kKiB)}));
  const int64_t connected = receiver.process().Count("fd");
  mount.Put("new");
  EXPECT_TRUE(Eventually([&] {
    return receiver.Stats().secret_changes == 1 &&
           sender.Stats().links_retired > 0 &&
           receiver.process().Count("fd") < connected;
  }));
}

TEST_P(Rotation, AnAgentSignsItsInfoAnewAndIgnoresAFileThatIsEmpty) {
  Mount mount(Mount::Manner::kInPlace);
  Agent receiver(kMiB, From(mount)),
      before(kMiB, Impatient({{"secret", "old"}})),
      after(kMiB, Patient({{"secret", "new"}}));
  const Write write{Span(0, kKiB), Span(0, kKiB)};
  mount.Put("");
  Sleep(1.2);
  ASSERT_TRUE(Lands(before, receiver, write));
  mount.Put("old");
  Sleep(1.2);
  EXPECT_EQ(receiver.Stats().secret_changes, 0U);
  mount.Put("new");
  ASSERT_TRUE(Eventually([&] { return receiver.Stats().secret_changes == 1; }));

  before.Refill();
  EXPECT_TRUE(Fails(before.Start(receiver, write), KVF_PEER_LOST));
  EXPECT_EQ(receiver.Difference(), "");
  Target target = receiver.target();
  target.info = receiver.Run(
      [](LocalAgent& self) { return std::string(self.agent.Info()); });
  EXPECT_TRUE(Succeeds(after.Start(target, write)));
}

}  // namespace
}  // namespace kvf::test
