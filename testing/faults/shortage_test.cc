// A process that runs short of descriptors, memory or threads says so, stays
// alive and quiet, and works again as soon as the shortage has passed.
//
// `./dev test shortage` runs the sweeps in fine steps.
#include "testing/faults/shortage.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <optional>

#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

using Of = Shortage::Of;

constexpr size_t kMostOutput = 8 * kKiB;
// The timeout of a request that is made during a shortage, in seconds.
constexpr double kBriefly = 0.5;

struct Steps {
  Of what;
  std::vector<int64_t> quick;
  int64_t fine_step;
  int64_t fine_end;
};

std::vector<Shortage> Sweep(const std::vector<Steps>& kinds) {
  const bool fine = std::getenv("FINE_SWEEP") != nullptr;
  std::vector<Shortage> sweep;
  for (const Steps& kind : kinds) {
    for (const int64_t spare : kind.quick) sweep.push_back({kind.what, spare});
    for (int64_t spare = 0; fine && spare <= kind.fine_end;
         spare += kind.fine_step) {
      if (std::ranges::count(kind.quick, spare) == 0)
        sweep.push_back({kind.what, spare});
    }
  }
  return sweep;
}

// Goes on after a child's death, so that one run shows every failing step.
void ForEach(const std::vector<Shortage>& sweep,
             const std::function<void(Shortage)>& step) {
  for (const Shortage& shortage : sweep) {
    SCOPED_TRACE(::testing::Message() << shortage);
    EXPECT_NO_THROW(step(shortage));
  }
}

void ExpectNamed(const kvferry::Result& result, const Process& process,
                 const Shortage& shortage) {
  if (result.ok()) return;
  EXPECT_STREQ(kvf_code_name(result.code), "RESOURCE_EXHAUSTED")
      << result.message;
  for (const std::string& word :
       Words{shortage.limit(), "process " + std::to_string(process.pid())}) {
    EXPECT_NE(result.message.find(word), std::string::npos)
        << '"' << word << "\" is not in: " << result.message;
  }
}

AssertionResult Rests(Process& process) {
  const auto busy_share = [] {
    constexpr double kWindow = 0.1;
    const std::clock_t start = std::clock();
    Sleep(kWindow);
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / kWindow;
  };
  double share = 0;
  for (int tries = 0; tries < 10; ++tries) {
    share = process.Run(busy_share);
    if (share < 0.05) return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "it uses " << share << " of a core";
}

void ExpectQuiet(Process& process) {
  const std::string output = CapturedOutput(process);
  EXPECT_LT(output.size(), kMostOutput) << output.substr(0, 600);
}

class Shortages : public FaultTest {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "a sanitizer cannot bear these shortages";
  }

  // No timer of Patient's fires, so nothing here is cured by waiting.
  static void ExpectBothWays(Rank& one, Rank& other, const std::string& id) {
    Request out = PlainRequest(id + " out", 0, 32);
    Request back = PlainRequest(id + " back", 0, 32);
    out.timeout = back.timeout = 5 * kPromptly;
    EXPECT_TRUE(Moves(one, other, out));
    EXPECT_TRUE(Moves(other, one, back));
  }

  static void MakeRequest(Shortage shortage, bool sender_is_short, bool warm) {
    SCOPED_TRACE(sender_is_short ? "the sender" : "the receiver");
    Rank sender(PlainCache(), Patient()), receiver(PlainCache(), Patient());
    Process& process = (sender_is_short ? sender : receiver).process();
    CaptureOutput(process);
    if (warm) {
      ASSERT_TRUE(Moves(sender, receiver, PlainRequest("warm", 0, 1)));
    }
    Request request = PlainRequest("during", 0, 64);
    request.timeout = kBriefly;
    sender.Fill(request);

    Impose(process, shortage);
    const Op send = sender.Send(request);
    const Op receive = receiver.Receive(request, sender);
    EXPECT_TRUE(Rests(process));
    const kvferry::Result sent = send.Wait(), received = receive.Wait();
    Lift(process);

    ExpectNamed(sender_is_short ? sent : received, process, shortage);
    if (received.ok()) {
      EXPECT_EQ(receiver.Difference(request), "");
    }
    ExpectBothWays(sender, receiver, "after");
    ExpectQuiet(process);
  }
};
KVF_FOR_EACH_BACKEND(Shortages);

TEST_P(Shortages, AtOpenAreNamedAndLeaveNoTrace) {
  const std::vector<Shortage> sweep = Sweep(
      {{Of::kDescriptors, {0, 9, 20}, 1, 56},
       {Of::kAddressSpace, {12 << 10, 30 << 10, 60 << 10}, 1500, 480 << 10},
       {Of::kThreads, {0, 1, 2, 4}, 1, 9}});
  Rank other(PlainCache(), Patient());
  int refused = 0;
  ForEach(sweep, [&](Shortage shortage) {
    const auto process = std::make_shared<Process>();
    CaptureOutput(*process);
    Impose(*process, shortage);
    std::optional<Rank> rank;
    try {
      rank.emplace(PlainCache(32), Patient(), process);
    } catch (const kvferry::Error& error) {
      ExpectNamed({error.code(), error.what()}, *process, shortage);
      ++refused;
    }
    Lift(*process);
    if (!rank) rank.emplace(PlainCache(32), Patient(), process);
    ExpectBothWays(*rank, other, std::to_string(process->pid()));
    ExpectQuiet(*process);
  });
  EXPECT_GT(refused, 0);
}

TEST_P(Shortages, AtOpenNeverMakeAutoGoWithoutABackend) {
  Rank other(PlainCache(), Patient());
  const kvferry::Options automatic = Patient({{"backend", "auto"}});
  ForEach(Sweep({{Of::kDescriptors, {22, 30}, 2, 80}}), [&](Shortage shortage) {
    const auto process = std::make_shared<Process>();
    Impose(*process, shortage);
    std::optional<Rank> rank;
    try {
      rank.emplace(PlainCache(32), automatic, process);
    } catch (const kvferry::Error& error) {
      return ExpectNamed({error.code(), error.what()}, *process, shortage);
    }
    Lift(*process);
    ExpectBothWays(*rank, other, std::to_string(process->pid()));
  });
}

TEST_P(Shortages, AtTheFirstRequestAreNamedAndPass) {
  ForEach(Sweep({{Of::kDescriptors, {0, 3}, 1, 24},
                 {Of::kAddressSpace, {256}, 700, 24 << 10},
                 {Of::kThreads, {0}, 1, 0}}),
          [](Shortage shortage) {
            for (const bool sender_is_short : {true, false})
              MakeRequest(shortage, sender_is_short, /*warm=*/false);
          });
}

TEST_P(Shortages, BetweenConnectedRanksAreNamedAndPass) {
  ForEach(Sweep({{Of::kDescriptors, {0}, 1, 8},
                 {Of::kAddressSpace, {0}, 200, 4 << 10},
                 {Of::kThreads, {0}, 1, 0}}),
          [](Shortage shortage) {
            for (const bool sender_is_short : {true, false})
              MakeRequest(shortage, sender_is_short, /*warm=*/true);
          });
}

// An agent has no session plane, so here the backend's own listeners are hit.
TEST_P(Shortages, OfAnAgentThatIsDialledSpareItsOtherPeersAndPass) {
  ForEach(Sweep({{Of::kDescriptors, {0, 1}, 1, 20}}), [](Shortage shortage) {
    Agent known(kMiB, Patient()), stranger(kMiB, Patient());
    Agent receiver(kMiB, Patient());
    CaptureOutput(receiver.process());
    const Write write = {Span(0, 4 * kKiB), Span(0, 4 * kKiB)};
    ASSERT_TRUE(Lands(known, receiver, write));

    Impose(receiver.process(), shortage);
    Write brief = write;
    brief.timeout = kBriefly;
    const Op during = stranger.Start(receiver, brief);
    EXPECT_TRUE(Rests(receiver.process()));
    during.Wait();
    EXPECT_TRUE(Lands(known, receiver, write));
    Lift(receiver.process());

    EXPECT_TRUE(Lands(stranger, receiver, write));
    ExpectQuiet(receiver.process());
  });
}

TEST_P(Shortages, OfHeapOnTheLoopEndItsWorkAtOnceAndSpareTheProcess) {
  const auto process = std::make_shared<Process>();
  CaptureOutput(*process);
  Rank other(PlainCache(), Patient());
  int requests = 0;
  int stopped = 0;
  const auto make_request = [&](Shortage shortage, bool sends) {
    Rank rank(PlainCache(), Patient(), process);
    Rank &sender = sends ? rank : other, &receiver = sends ? other : rank;
    const Request request = PlainRequest(std::to_string(++requests), 0, 8);
    sender.Fill(request);
    const Op theirs =
        sends ? other.Receive(request, rank) : other.Send(request);
    Impose(*process, shortage);
    kvferry::Result ours;
    try {
      ours = (sends ? rank.Send(request) : rank.Receive(request, other)).Wait();
    } catch (const kvferry::Error& error) {
      ours = {error.code(), error.what()};
    }
    if (!ours.ok()) {
      EXPECT_EQ(ours.code, KVF_RESOURCE_EXHAUSTED) << ours.message;
      ++stopped;
    }
    rank.Close();
    Lift(*process);
    theirs.Cancel();
    if (sends ? theirs.Wait().ok() : ours.ok()) {
      EXPECT_EQ(receiver.Difference(request), "");
    }
  };
  ForEach(Sweep({{Of::kLoopAllocations, {0, 20, 50, 90, 140}, 1, 400}}),
          [&](Shortage shortage) {
            for (const bool sends : {true, false})
              make_request(shortage, sends);
          });
  EXPECT_GT(stopped, 0);
  Rank after(PlainCache(), Patient(), process);
  ExpectBothWays(after, other, "after");
}

class SharedMemory : public Shortages {};
INSTANTIATE_TEST_SUITE_P(, SharedMemory, ::testing::Values("shm"));

TEST_P(SharedMemory, OneFailedMappingIsNamedAndPasses) {
  ForEach(Sweep({{Of::kSharedMappings, {0, 1, 2, 3}, 1, 12}}),
          [](Shortage shortage) {
            for (const bool sender_is_short : {true, false})
              MakeRequest(shortage, sender_is_short, /*warm=*/false);
          });
}

TEST_P(SharedMemory, LinesWaitForALogThreadThatCannotStartYet) {
  static std::atomic<int> lines = 0;
  Rank rank(PlainCache(), Patient());
  Process& process = rank.process();
  process.Run([] {
    kvf_log_configure(
        KVF_LOG_WARNING,
        [](void*, int32_t, const char* line) {
          lines += std::string(line).find("unheard") != std::string::npos;
        },
        nullptr);
  });
  Request request = PlainRequest("unheard", 0, 1);
  request.timeout = 0.01;
  Impose(process, {Of::kThreads, 0});
  EXPECT_TRUE(Fails(rank.Offer(request), KVF_DEADLINE_EXCEEDED));
  Lift(process);
  rank.Close();
  EXPECT_TRUE(Eventually(
      [&] { return process.Run([] { return lines.load(); }) == 1; }));
}

TEST_P(SharedMemory, ANameThatNoThreadCanLookUpFailsOnlyThatRequest) {
  Rank sender(PlainCache(), Patient()), receiver(PlainCache(), Patient());
  const Addresses named = {
      "localhost" + sender.address().substr(sender.address().rfind(':'))};
  Impose(receiver.process(), {Of::kThreads, 0});
  EXPECT_TRUE(Fails(receiver.Receive(PlainRequest("during", 0, 1), named),
                    KVF_RESOURCE_EXHAUSTED, {"ulimit -u"}));
  Lift(receiver.process());
  const Request after = PlainRequest("after", 0, 1);
  sender.Offer(after);
  EXPECT_TRUE(Arrives(receiver.Receive(after, named), receiver, after));
}

}  // namespace
}  // namespace kvf::test
