// Context parallelism in the shapes that engines use, a process to each rank.
#include "testing/layouts/deployment.h"

namespace kvf::test {
namespace {

const GroupShape kLatent{.element_type = "bfloat16",
                         .element_size = 2,
                         .dim = 72,
                         .axes = "layer block token dim"};
constexpr uint64_t kLatentTokenBytes = 2 * 72 * 2;

class ContextParallel : public BackendTest {
 protected:
  using Counts = std::vector<uint64_t>;

  // Returns how many bytes each prefill rank sent.
  static Counts Move(const Shape& from, const Shape& to, const Job& job = {}) {
    Deployment prefill(from, Options()), decode(to, Options());
    const Parts sends = prefill.Offer(job);
    EXPECT_TRUE(decode.Received(decode.Receive(job, prefill), sends, job.aux));
    Counts bytes;
    for (const Op& send : sends.ops) bytes.push_back(send.Wait().bytes);
    return bytes;
  }

  static Counts InTokens(Counts bytes) {
    for (uint64_t& count : bytes) count /= kLatentTokenBytes;
    return bytes;
  }
};
// No backend sees a layout, so one will do.
INSTANTIATE_TEST_SUITE_P(, ContextParallel, ::testing::Values("shm"));

TEST_P(ContextParallel, Tp2ToFourRanksThatTakeTokensInTurn) {
  Move({.tp = 2},
       {.groups = {{.axes = "layer block kv head token dim"}}, .cp = 4});
}

TEST_P(ContextParallel, ThreeRanksToFourAfterAPrefix) {
  const Counts sent =
      Move({.groups = {kLatent}, .cp = 3}, {.groups = {kLatent}, .cp = 4},
           {.first_tokens = {{"kv", 37}}});
  EXPECT_EQ(InTokens(sent), Counts({21, 21, 21}));
}

TEST_P(ContextParallel, ContiguousShardsToInterleavedStages) {
  const Counts sent = Move(
      {.groups = {kLatent}, .cp = 3, .cp_interleave = KVF_CP_CONTIGUOUS},
      {.groups = {kLatent}, .stages = {1, 1}, .cp = 2, .cp_interleave = 24});
  EXPECT_EQ(InTokens(sent), Counts({48, 32, 20}));
}

TEST_P(ContextParallel, RanksThatHoldNoneOfAShortRequestSucceedWithItsAux) {
  const Counts sent =
      Move({.groups = {kLatent}, .cp = 3, .cp_interleave = 16},
           {.groups = {kLatent}, .cp = 3, .cp_interleave = KVF_CP_CONTIGUOUS},
           {.tokens = 5});
  EXPECT_EQ(InTokens(sent), Counts({5, 0, 0}));
}

TEST_P(ContextParallel, StateAndReplicatedGroupsReachEveryRank) {
  const GroupShape state{.name = "state", .axes = "layer block head dim"};
  const GroupShape window{.name = "window", .cp_replicated = true};
  Move({.groups = {kLatent, state, window}, .cp = 2},
       {.groups = {kLatent, state, window},
        .tp = 2,
        .cp = 2,
        .cp_interleave = 4},
       {.first_tokens = {{"window", 70}}});
}

TEST_P(ContextParallel, ALayerHasLandedOnceTheRanksOwnTokensHave) {
  Deployment prefill({}, Options());
  Deployment decode({.cp = 2, .cp_interleave = 60}, Options());
  const Job job{.sliced = true};
  const Parts sends = prefill.Offer(job);
  const Parts receives = decode.Receive(job, prefill);
  sends.SendSlice({.layer_end = 1, .token_end = 61});
  ASSERT_TRUE(receives.ops[0].WaitLayer(0, kPatience));
  EXPECT_EQ(decode[0].LayerDifference(receives.requests[0], 0), "");
  EXPECT_FALSE(receives.ops[1].WaitLayer(0, 0.05));
  sends.SendSlice({.layer_end = 1, .token_begin = 61});
  sends.SendSlice({.layer_begin = 1, .last = true});
  EXPECT_TRUE(decode.Received(receives, sends, ""));
}

TEST_P(ContextParallel, ASendersSlicesNeedCoverOnlyItsOwnTokens) {
  Deployment prefill({.cp = 2, .cp_interleave = 30}, Options());
  Deployment decode({}, Options());
  const Job job{.sliced = true};
  const Parts sends = prefill.Offer(job);
  const Parts receives = decode.Receive(job, prefill);
  for (const uint64_t run : {3, 0, 2, 1}) {
    sends.ops[run % 2].SendSlice(
        {.token_begin = 30 * run, .token_end = 30 * run + 30});
  }
  sends.SendSlice({.layer_end = 0, .last = true});
  EXPECT_TRUE(decode.Received(receives, sends, ""));
}

TEST_P(ContextParallel,
       OneTokenThatIsMissingOrRepeatedFailsTheRankThatWantsIt) {
  Deployment prefill({.cp = 3}, Options()), decode({.cp = 2}, Options());
  for (const uint64_t resume : {51, 49}) {
    const Job job{.id = std::to_string(resume), .sliced = true};
    const Parts sends = prefill.Offer(job);
    const Parts receives = decode.Receive(job, prefill);
    sends.SendSlice({.token_end = 50});
    sends.SendSlice({.token_begin = resume, .last = true});
    const uint64_t token = std::min<uint64_t>(resume, 50);
    EXPECT_TRUE(Fails(sends.ops[token % 3], KVF_INCOMPLETE));
    EXPECT_TRUE(Fails(receives.ops[token % 2], KVF_INCOMPLETE));
    for (const Op& op : receives.ops) op.Wait();
  }
}

}  // namespace
}  // namespace kvf::test
