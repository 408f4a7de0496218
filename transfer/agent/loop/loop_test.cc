#include "transfer/agent/loop/loop.h"

#include <sys/eventfd.h>

#include <future>
#include <thread>

#include "gtest/gtest.h"

namespace kvf {
namespace {

using std::chrono::milliseconds;

bool Eventually(const std::function<bool()>& condition) {
  const Time limit = Clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (Clock::now() >= limit) return false;
    std::this_thread::sleep_for(milliseconds(1));
  }
  return true;
}

// Its network is an eventfd, and it has one timer.
class LoopTest : public ::testing::Test, private Loop::Work {
 protected:
  LoopTest() {
    EXPECT_TRUE(loop_.Open().ok() && loop_.Watch(network_.get()).ok());
    ended_ = std::async(std::launch::async, [this] {
      loop_.RunUntil([this] { return closing_; }, kNever);
    });
  }
  ~LoopTest() override {
    mailbox_.Post([this] { closing_ = true; });
  }

  // Tries until the loop is free, so that `body` runs on this thread.
  bool RunsHere(const std::function<void()>& body) {
    return Eventually([&] {
      const auto ran = std::make_shared<bool>(false);
      loop_.Begin([ran, &body, caller = std::this_thread::get_id()] {
        if (std::this_thread::get_id() != caller) return;
        *ran = true;
        body();
      });
      return *ran;
    });
  }

  Mailbox mailbox_;
  Loop loop_{mailbox_, *this};
  UniqueFd network_{eventfd(0, EFD_NONBLOCK)};
  std::atomic<int> messages_ = 0;
  std::atomic<bool> timer_fired_ = false;
  std::atomic<bool> lends_ = true;
  // These are the loop's, so a sanitizer sees any two threads that have it.
  Time timer_ = kNever;
  int chores_ = 0;
  std::atomic<int> chores_done_ = 0;
  bool closing_ = false;
  std::future<void> ended_;

 private:
  bool Step(bool /*thorough*/) override {
    bool moved = mailbox_.RunPosted();
    if (eventfd_t count = 0; eventfd_read(network_.get(), &count) == 0) {
      messages_ += static_cast<int>(count);
      moved = true;
    }
    if (Clock::now() >= timer_) {
      timer_ = kNever;
      timer_fired_ = true;
    }
    if (chores_ == 0) return moved;
    --chores_;
    ++chores_done_;
    return true;
  }
  std::optional<Time> PrepareToSleep(bool /*thorough*/,
                                     Duration /*idle_for*/) override {
    return timer_;
  }
  bool ListInUse(std::vector<int>& descriptors) override {
    descriptors.push_back(network_.get());
    return lends_;
  }
};

TEST_F(LoopTest, ATimerThatACallerSetsFiresOnceItHasLeft) {
  ASSERT_TRUE(RunsHere([this] { timer_ = Clock::now() + milliseconds(20); }));
  EXPECT_TRUE(Eventually([this] { return timer_fired_.load(); }));
}

TEST_F(LoopTest, WorkThatACallerLeavesIsFinished) {
  ASSERT_TRUE(RunsHere([this] { chores_ = 1000; }));
  EXPECT_TRUE(Eventually([this] { return chores_done_ == 1000; }));
}

TEST_F(LoopTest, ACloseThatACallerRunsEndsTheLoop) {
  ASSERT_TRUE(RunsHere([this] { closing_ = true; }));
  EXPECT_EQ(ended_.wait_for(std::chrono::seconds(30)),
            std::future_status::ready);
}

TEST_F(LoopTest, ABusyCallerGivesWayToAClose) {
  const auto has_ended = [this] {
    return ended_.wait_for(Duration::zero()) == std::future_status::ready;
  };
  ASSERT_TRUE(RunsHere([] {}));
  std::this_thread::sleep_for(milliseconds(20));
  int looks = 0;
  const Time limit = Clock::now() + std::chrono::seconds(30);
  loop_.HelpUntil(
      [&] {
        if (++looks == 10) mailbox_.Post([this] { closing_ = true; });
        if (looks > 1) eventfd_write(network_.get(), 1);
        return has_ended();
      },
      limit);
  EXPECT_LT(Clock::now(), limit);
}

TEST_F(LoopTest, AFaultOnACallersThreadIsThrownOnTheLoops) {
  ASSERT_TRUE(RunsHere([this] {
    chores_ = 1;
    throw std::logic_error("broken");
  }));
  loop_.HelpUntil([] { return false; }, kNever);
  EXPECT_THROW(ended_.get(), std::logic_error);
  EXPECT_EQ(chores_done_, 0) << "a step followed the fault";
}

TEST_F(LoopTest, NoMessageOrTaskIsLostAsCallersComeAndGo) {
  constexpr int kCallers = 3, kRounds = 1000;
  std::atomic<int> tasks = 0;
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&] {
      for (int round = 0; round < kRounds; ++round) {
        const int before = messages_;
        loop_.Begin([&] { ++tasks; });
        if (round % 2 == 0) eventfd_write(network_.get(), 1);
        loop_.HelpUntil([&] { return messages_ > before; }, kNever);
        if (round % 2 == 1) eventfd_write(network_.get(), 1);
      }
    });
  }
  callers.clear();
  EXPECT_TRUE(Eventually([&] {
    return tasks == kCallers * kRounds && messages_ == kCallers * kRounds;
  }));
}

class UnlentLoopTest : public LoopTest {
 protected:
  // Whether any of some tasks, begun while the loop sleeps, ran on this thread.
  bool AnyRunsHere() {
    std::atomic<int> here = 0, ran = 0;
    for (int task = 1; task <= 20; ++task) {
      loop_.Begin([&, caller = std::this_thread::get_id()] {
        here += std::this_thread::get_id() == caller ? 1 : 0;
        ++ran;
      });
      EXPECT_TRUE(Eventually([&] { return ran == task; }));
      std::this_thread::sleep_for(milliseconds(2));
    }
    return here > 0;
  }
};

TEST_F(UnlentLoopTest, IfItsWorkSaysSo) {
  EXPECT_TRUE(Eventually([this] { return AnyRunsHere(); }));
  lends_ = false;
  EXPECT_FALSE(AnyRunsHere());
}

TEST_F(UnlentLoopTest, ToACallerWithASmallStack) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  std::vector<std::byte> stack(sysconf(_SC_THREAD_STACK_MIN) + (256 << 10));
  pthread_attr_setstack(&small, stack.data(), stack.size());
  std::function<void()> body = [this] { EXPECT_FALSE(AnyRunsHere()); };
  const auto run = [](void* call) -> void* {
    (*static_cast<std::function<void()>*>(call))();
    return nullptr;
  };
  pthread_t thread{};
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer needs a larger stack";
#endif
  ASSERT_EQ(pthread_create(&thread, &small, run, &body), 0);
  pthread_join(thread, nullptr);
}

}  // namespace
}  // namespace kvf
