// What kvferry may and may not do to the process that hosts it.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "testing/harness/test.h"

namespace kvf::test {
namespace {

class Host : public BackendTest {
 protected:
  const std::shared_ptr<Process> host_ = std::make_shared<Process>();
};
KVF_FOR_EACH_BACKEND(Host);

Words SignalsAndEnvironment(Process& process) {
  return process.Run([] {
    Words lines;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    for (int number = 1; number < 32; ++number) {
      struct sigaction action{};
      sigaction(number, nullptr, &action);
      lines.push_back(
          "signal " + std::to_string(number) + " handler " +
          std::to_string(reinterpret_cast<uintptr_t>(action.sa_handler)) +
          (sigismember(&blocked, number) != 0 ? " blocked" : ""));
    }
    for (char** entry = environ; *entry != nullptr; ++entry) {
      lines.emplace_back(*entry);
    }
    return lines;
  });
}

TEST_P(Host, KeepsItsSignalHandlersAndEnvironment) {
  host_->Run([] {
    for (const int number : {SIGHUP, SIGINT, SIGSEGV, SIGBUS}) {
      std::signal(number, [](int) { _exit(3); });
    }
  });
  const Words before = SignalsAndEnvironment(*host_);
  {
    Rank hosted(PlainCache(), Options(), host_), other(PlainCache(), Options());
    ASSERT_TRUE(Moves(hosted, other, PlainRequest("out", 0, 8)));
    ASSERT_TRUE(Moves(other, hosted, PlainRequest("in", 0, 8)));
    EXPECT_EQ(SignalsAndEnvironment(*host_), before);
  }
  EXPECT_EQ(SignalsAndEnvironment(*host_), before);
}

TEST_P(Host, ThatCannotPinMemoryIsWarnedOnceAndServed) {
  static int warnings = 0;
  host_->Run([] {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct capabilities[2]{};
    syscall(SYS_capget, &header, capabilities);
    capabilities[0].effective &= ~(1U << CAP_IPC_LOCK);
    syscall(SYS_capset, &header, capabilities);
    const rlimit low{64 * kKiB, 64 * kKiB};
    setrlimit(RLIMIT_MEMLOCK, &low);
    kvf_log_configure(
        KVF_LOG_WARNING,
        [](void*, int32_t, const char* line) {
          warnings += std::string(line).find("`ulimit -l` at 64 KiB") !=
                      std::string::npos;
        },
        nullptr);
  });
  Agent hosted(8 * kMiB, Options(), host_), other(8 * kMiB, Options());
  EXPECT_TRUE(Lands(hosted, other, {Span(0, 4 * kMiB), Span(1, 4 * kMiB)}));
  other.Refill();
  EXPECT_TRUE(Lands(other, hosted, {Span(0, 4 * kMiB), Span(1, 4 * kMiB)}));
  EXPECT_EQ(host_->Run([] {
    kvf_log_configure(KVF_LOG_WARNING, nullptr, nullptr);
    return warnings;
  }),
            1);
}

TEST_P(Host, SpendsNoCpuAndSendsNothingWhenIdle) {
  Rank hosted(PlainCache(), Options({{"peer_timeout", "2s"}}), host_);
  Rank other(PlainCache(), Options());
  ASSERT_TRUE(Moves(hosted, other, PlainRequest("out", 0, 8)));
  ASSERT_TRUE(Moves(other, hosted, PlainRequest("in", 0, 8)));
  ASSERT_TRUE(Settles(hosted));
  EXPECT_TRUE(Eventually([&] {
    const uint64_t sent = hosted.Stats().messages_sent;
    const std::clock_t used = host_->Run([] {
      const std::clock_t start = std::clock();
      Sleep(0.6);
      return std::clock() - start;
    });
    return used < CLOCKS_PER_SEC / 200 && hosted.Stats().messages_sent == sent;
  }));
}

TEST_P(Host, GetsItsThreadsAndDescriptorsBack) {
  Rank other(PlainCache(), Options());
  const auto open_use_close = [&](const std::string& id) {
    Rank hosted(PlainCache(), Options(), host_);
    ASSERT_TRUE(Moves(hosted, other, PlainRequest(id + " out", 0, 8)));
    ASSERT_TRUE(Moves(other, hosted, PlainRequest(id + " in", 0, 8)));
    ReleaseOps(*host_);
  };
  // A plugin stays loaded, and may keep what it first opened.
  open_use_close("first");
  const int64_t threads = host_->Count("task"), fds = host_->Count("fd");
  open_use_close("second");
  open_use_close("third");
  EXPECT_TRUE(Eventually([&] { return host_->Count("task") <= threads; }));
  EXPECT_LE(host_->Count("fd"), fds);
}

TEST_P(Host, NeedsUnder100MiBBeyondItsCacheAndStaging) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's own memory would be counted";
  constexpr uint64_t kStaging = 16 * kMiB, kSize = 10 * kStaging;
  const kvferry::Options options = Options({{"staging_size", "16MiB"}});
  Agent sender(kSize, options), receiver(kSize, options);
  ASSERT_TRUE(Lands(sender, receiver, {Span(0, kSize), Span(0, kSize)}));
  for (const Agent* agent : {&sender, &receiver}) {
    EXPECT_LT(agent->process().Memory("VmHWM"), kSize + kStaging + 100 * kMiB);
  }
}

// It is here, away from the sanitizers' subset, for the gigabytes that it
// needs.
TEST_P(Host, MayUse512MiBChunks) {
  constexpr uint64_t kLength = 513 * kMiB;
  const kvferry::Options options =
      Options({{"chunk_size", "512MiB"}, {"staging_size", "1GiB"}});
  Agent sender(kLength + 9, options), receiver(kLength + 9, options);
  EXPECT_TRUE(Lands(sender, receiver, {Span(1, kLength), Span(5, kLength)}));
  EXPECT_GE(receiver.Stats().staging_allocated_bytes, 512 * kMiB);
}

}  // namespace
}  // namespace kvf::test
