// What only an adapter can show. It runs in guest.sh, between the two ends of
// its cables. Emulation is slow, so the timeouts are long.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

class Verbs : public FaultTest {
 protected:
  static kvferry::Options On(const std::string& devices,
                             kvferry::Options more = {}) {
    more.insert(more.begin(), {{"listen", "192.0.2.1:0"},
                               {"devices", devices},
                               {"insecure", "on"},
                               {"require_rdma", "on"},
                               {"staging_size", "8MiB"}});
    return Patient(more);
  }
  static bool Shell(const char* command) {
    return std::system(command) == 0;  // NOLINT(cert-env33-c)
  }
  static std::shared_ptr<Process> WithoutCapabilities() {
    const auto process = std::make_shared<Process>();
    EXPECT_TRUE(process->Run([] {
      __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
      const std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
      return syscall(SYS_capset, &header, none.data()) == 0;
    }));
    return process;
  }
  static void LimitLockedMemory(Process& process, uint64_t bytes) {
    EXPECT_TRUE(process.Run(
        [](uint64_t most) {
          const rlimit limit{most, RLIM_INFINITY};
          return setrlimit(RLIMIT_MEMLOCK, &limit) == 0;
        },
        bytes));
  }
};
KVF_FOR_EACH_NETWORK_BACKEND(Verbs);

TEST_P(Verbs, ALateChunkSparesTheCacheOnceQuarantineHasDroppedItsBuffer) {
  const kvferry::Options brief = {{"peer_timeout", "6s"},
                                  {"quarantine_ttl", "200ms"},
                                  {"chunk_size", "1MiB"}};
  Rank sender(PlainCache(512), On("rxe0", brief)),
      receiver(PlainCache(512), On("rxe1", brief));
  ASSERT_TRUE(Moves(sender, receiver, PlainRequest("before", 0, 8)));
  const Stream flood =
      Stream::Flood(sender, receiver, PlainRequest("flood", 0, 512));
  ASSERT_TRUE(
      Eventually([&] { return sender.Stats().staging_in_use_bytes > 0; }));
  sender.process().Freeze();
  EXPECT_TRUE(Fails(flood.receive, KVF_PEER_LOST));
  receiver.Fill(flood.request.Renamed("next owner"));
  ASSERT_TRUE(Settles(receiver));
  EXPECT_GT(receiver.Stats().buffers_quarantined, 0U);

  sender.process().Resume();
  EXPECT_FALSE(flood.send.Wait().ok());
  EXPECT_TRUE(Moves(sender, receiver, PlainRequest("after", 0, 8)));
  EXPECT_EQ(receiver.Difference(), "");
}

TEST_P(Verbs, ASessionOutlivesOneOfTwoCablesWhichThenRejoins) {
  const kvferry::Options brief = {{"peer_timeout", "8s"}};
  Rank sender(PlainCache(256), On("rxe0,rxe2", brief)),
      receiver(PlainCache(256), On("rxe1,rxe3", brief));
  int requests = 0;
  const auto both_are_up = [&] {
    EXPECT_TRUE(Moves(sender, receiver,
                      PlainRequest(std::to_string(++requests), 0, 32)));
    return HasFailure() || receiver.Stats().rails_up == 2;
  };
  ASSERT_TRUE(Eventually(both_are_up));
  const Stream flood =
      Stream::Flood(sender, receiver, PlainRequest("flood", 0, 256));
  // Or the flood may have landed by the time that `ip` has started.
  sender.process().Freeze();
  ASSERT_TRUE(Shell("ip link set port3 down"));
  sender.process().Resume();
  flood.Finish();
  EXPECT_TRUE(Arrives(flood.receive, receiver, flood.request));
  EXPECT_TRUE(Succeeds(flood.send));
  EXPECT_GT(receiver.Stats().writes_resumed, 0U);
  ASSERT_TRUE(Shell("ip link set port3 up"));
  EXPECT_TRUE(Eventually(both_are_up));
}

TEST_P(Verbs, TooLittleLockedMemoryIsNamedAtOpen) {
  const auto process = WithoutCapabilities();
  LimitLockedMemory(*process, 64 * kKiB);
  try {
    const Rank rank(PlainCache(), On("rxe0"), process);
    ADD_FAILURE() << "it opened";
  } catch (const kvferry::Error& error) {
    EXPECT_NE(std::string(error.what()).find("ulimit -l"), std::string::npos)
        << error.what();
  }
}

TEST_P(Verbs, TooLittleLockedMemoryForStagingIsNamedAndPasses) {
  const kvferry::Options large = {{"chunk_size", "1MiB"}};
  Rank sender(PlainCache(), On("rxe0", large));
  Rank receiver(PlainCache(), On("rxe1", large), WithoutCapabilities());
  ASSERT_TRUE(Moves(receiver, sender, PlainRequest("before", 0, 64)));
  LimitLockedMemory(receiver.process(), 64 * kKiB);
  const Request request = PlainRequest("during", 0, 64);
  sender.Offer(request);
  EXPECT_TRUE(Fails(receiver.Receive(request, sender), KVF_RESOURCE_EXHAUSTED,
                    {"ulimit -l"}));
  LimitLockedMemory(receiver.process(), RLIM_INFINITY);
  EXPECT_TRUE(Moves(sender, receiver, PlainRequest("after", 0, 64)));
}

TEST_P(Verbs, AFallBackToTcpIsCounted) {
  ASSERT_TRUE(
      Shell("ip link add plain type veth peer name other && "
            "ip address add 203.0.113.1/24 dev plain && "
            "ip link set plain up && ip link set other up && sleep 1.1"));
  const kvferry::Options options = On("plain", {{"require_rdma", "off"}});
  Rank sender(PlainCache(), options), receiver(PlainCache(), options);
  for (const char* id : {"first", "second"})
    EXPECT_TRUE(Moves(sender, receiver, PlainRequest(id, 0, 8)));
  EXPECT_EQ(receiver.Stats().rdma_fallbacks, 1U);
  EXPECT_TRUE(Shell("ip link delete plain"));
}

}  // namespace
}  // namespace kvf::test
